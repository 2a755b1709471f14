# Terraform's state stays in .stackctl/ on this machine, until you give it a shared home. CI needs one.
# backend "s3" {
#   bucket = "A-BUCKET-OF-YOURS"
#   key    = "stackctl/stack.tfstate"
#   region = "eu-central-1"
# }

variable "account_id" {
  type        = string
  description = "The 12 digits of the AWS account, which `aws sts get-caller-identity` shows. Credentials for another are refused."
}

variable "administrator_arns" {
  type        = list(string)
  description = "The IAM roles and users that administer the cluster: yours, and CI's. `aws iam get-role --role-name NAME --query Role.Arn` shows a role's ARN."
}

variable "management_cidrs" {
  type        = list(string)
  description = "The networks that may reach the API: your office, VPN and CI. `curl https://checkip.amazonaws.com` shows this machine's address; add /32."
}

# Billed by the hour: the control plane, each node, the NAT gateway and each load balancer.
# Billed by size: disks, logs, and the traffic through the gateway.
cluster "eks" {
  cluster_name       = "production"
  region             = "eu-central-1"
  account_id         = var.account_id
  administrator_arns = var.administrator_arns
  management_cidrs   = var.management_cidrs

  # "PerZone" outlasts the loss of a zone, at three times the cost. `subnet_ids` uses your own VPC.
  nat_gateways = "Single"

  worker_pool "general" {
    instance_type = "t3.medium"
    count         = 2
    maximum_count = 4

    # An apply rolls the nodes, a third at a time, when Amazon has a newer image.
    image_version      = "latest"
    upgrade_percentage = 33
  }

  # The default storage class. A volume outlives its claim and the cluster, and is billed until you delete it.
  component "aws-ebs-csi-driver" {}
  component "cluster-autoscaler" {}
  component "metrics-server" {}

  # For Ingresses and for Services of type LoadBalancer.
  # component "aws-load-balancer-controller" {}
}
