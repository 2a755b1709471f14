module "network" {
  source = "./modules/aws-network"

  cluster_name    = var.cluster_name
  cidr            = var.host_cidr
  private_subnets = true
}

resource "aws_eks_cluster" "cluster" {
  name     = var.cluster_name
  version  = var.kubernetes_version
  role_arn = aws_iam_role.service["eks"].arn

  access_config {
    authentication_mode                         = "API"
    bootstrap_cluster_creator_admin_permissions = true
  }

  kubernetes_network_config {
    service_ipv4_cidr = var.service_cidr
  }

  vpc_config {
    subnet_ids = module.network.private_subnet_ids
    # Nodes use the private endpoint, so `management_cidrs` need not hold their addresses.
    endpoint_private_access = true
    endpoint_public_access  = true
    public_access_cidrs     = var.management_cidrs
  }

  lifecycle {
    # It counts only at creation, so it is never a reason to replace the cluster.
    ignore_changes = [access_config[0].bootstrap_cluster_creator_admin_permissions]
  }

  # Without its rights, EKS cannot remove what it made when the cluster is destroyed.
  depends_on = [aws_iam_role_policy_attachment.control_plane]
}

resource "aws_eks_access_entry" "administrator" {
  for_each = var.administrator_arns

  cluster_name  = aws_eks_cluster.cluster.name
  principal_arn = each.value
}

resource "aws_eks_access_policy_association" "administrator" {
  for_each = aws_eks_access_entry.administrator

  cluster_name  = each.value.cluster_name
  principal_arn = each.value.principal_arn
  policy_arn    = "arn:${local.partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"

  access_scope {
    type = "cluster"
  }
}
