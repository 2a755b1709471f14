description = "Makes AWS's application load balancers for Ingresses of the class `alb`, and its network load balancers for Services."
namespace   = "kube-system"
include     = ["service-monitor", "aws-role", "cloud-identity"]
depends_on  = concat(settings.service_monitor ? ["prometheus-operator"] : [], settings.use_cert_manager ? ["cert-manager"] : [])
# Its webhook must answer before any Service can be made, and it must outlast them to delete their load balancers.
foundation = true

chart {
  repository = "https://aws.github.io/eks-charts"
  name       = "aws-load-balancer-controller"
  version    = "3.5.0"
}

setting "scheme" {
  type        = string
  description = "Where a load balancer can be reached from, unless its Service or Ingress has an annotation that says so."
  allowed     = ["internet-facing", "internal"]
  default     = "internet-facing"
}

setting "target_type" {
  type                = string
  description         = "Whether traffic goes straight to pods, which needs EKS's pod network, or to the nodes' ports."
  allowed             = ["ip", "instance"]
  default             = cluster.capabilities.routable_pods ? "ip" : "instance"
  default_description = "`ip` on eks, else `instance`"
}

setting "default_ingress_class" {
  type        = bool
  description = "Serve the Ingresses that name no class. Each gets a load balancer, which is billed by the hour."
  default     = false
}

setting "use_cert_manager" {
  type        = bool
  description = "Have `cert-manager` issue its webhook's certificate. Otherwise the chart makes one that lasts ten years."
  default     = false
}

setting "region" {
  type                = string
  description         = "The AWS region."
  default             = try(cluster.settings.region, null)
  default_description = "the cluster's `region`"
}

setting "vpc_id" {
  type                = string
  description         = "The nodes' VPC."
  default             = try(cluster.outputs.vpc_id, null)
  default_description = "the cluster's"
}

# The controller puts this tag on all that it makes.
derived "conditions" {
  value = {
    tags_it   = { StringEquals = { "aws:RequestTag/elbv2.k8s.aws/cluster" = cluster.name } }
    its_own   = { StringEquals = { "aws:ResourceTag/elbv2.k8s.aws/cluster" = cluster.name } }
    the_nodes = { Null = { "aws:ResourceTag/kubernetes.io/cluster/${cluster.name}" = "false" } }
  }
}

derived "statements" {
  value = [
    {
      Action = concat(
        [
          for what in ["AccountAttributes", "Addresses", "AvailabilityZones", "Instances", "InternetGateways", "IpamPools", "NetworkInterfaces", "RouteTables", "SecurityGroups", "Subnets", "Tags", "VpcPeeringConnections", "Vpcs"] :
          "ec2:Describe${what}"
        ],
        ["ec2:GetSecurityGroupsForVpc", "elasticloadbalancing:Describe*"],
        ["acm:DescribeCertificate", "acm:ListCertificates", "iam:GetServerCertificate", "iam:ListServerCertificates"],
        ["cognito-idp:DescribeUserPoolClient", "wafv2:GetWebACL", "wafv2:GetWebACLForResource"],
      )
    },
    {
      Action    = ["iam:CreateServiceLinkedRole"]
      Condition = { StringEquals = { "iam:AWSServiceName" = "elasticloadbalancing.amazonaws.com" } }
    },
    { Action = ["ec2:CreateSecurityGroup", "wafv2:AssociateWebACL", "wafv2:DisassociateWebACL", "elasticloadbalancing:SetWebAcl"] },
    {
      Action    = ["ec2:CreateTags"]
      Condition = { StringEquals = merge(settings.conditions.tags_it.StringEquals, { "ec2:CreateAction" = "CreateSecurityGroup" }) }
    },
    {
      Action    = ["elasticloadbalancing:CreateLoadBalancer", "elasticloadbalancing:CreateTargetGroup"]
      Condition = settings.conditions.tags_it
    },
    {
      Action    = ["elasticloadbalancing:AddTags"]
      Condition = { StringEquals = merge(settings.conditions.tags_it.StringEquals, { "elasticloadbalancing:CreateAction" = ["CreateLoadBalancer", "CreateTargetGroup"] }) }
    },
    {
      Action = concat(
        [for verb in ["CreateTags", "DeleteSecurityGroup", "DeleteTags"] : "ec2:${verb}"],
        [
          for verb in ["AddTags", "DeleteLoadBalancer", "DeleteTargetGroup", "ModifyCapacityReservation", "ModifyIpPools", "ModifyListenerAttributes", "ModifyLoadBalancerAttributes", "ModifyTargetGroup", "ModifyTargetGroupAttributes", "RemoveTags", "SetIpAddressType", "SetSecurityGroups", "SetSubnets"] :
          "elasticloadbalancing:${verb}"
        ],
      )
      Condition = settings.conditions.its_own
    },
    { Action = ["ec2:AuthorizeSecurityGroupIngress", "ec2:RevokeSecurityGroupIngress"], Condition = settings.conditions.its_own },
    { Action = ["ec2:AuthorizeSecurityGroupIngress", "ec2:RevokeSecurityGroupIngress"], Condition = settings.conditions.the_nodes },
    # A new rule is a resource of its own, with no tags to go by; its group is checked as well.
    { Action = ["ec2:AuthorizeSecurityGroupIngress"], Resource = "${settings.arn_prefix}:ec2:*:*:security-group-rule/*" },
    # Listeners and rules are not limited by tags in the controller's own policy either, and a
    # TargetGroupBinding fills a target group that somebody else made.
    {
      Action = [
        for verb in ["AddListenerCertificates", "CreateListener", "CreateRule", "DeleteListener", "DeleteRule", "DeregisterTargets", "ModifyListener", "ModifyRule", "RegisterTargets", "RemoveListenerCertificates", "SetRulePriorities"] :
        "elasticloadbalancing:${verb}"
      ]
    },
    {
      Action   = ["elasticloadbalancing:AddTags", "elasticloadbalancing:RemoveTags"]
      Resource = [for kind in ["listener", "listener-rule"] : "${settings.arn_prefix}:elasticloadbalancing:*:*:${kind}/*"]
    },
  ]
}

derived "service_account_identity" {
  value = settings.identity_cloud != "aws" || settings.role_arn != null ? null : {
    name = component.release_name
    policy = jsonencode({
      Version   = "2012-10-17"
      Statement = [for statement in settings.statements : merge({ Effect = "Allow", Resource = "*" }, statement)]
    })
  }
}

check {
  condition     = coalesce(cluster.capabilities.cloud, "aws") == "aws"
  error_message = "AWS's load balancers serve nodes on EC2, and ${cluster.platform} has none"
  help          = "use contour or traefik"
}

check {
  condition     = !cluster.capabilities.cloud_controller
  error_message = "${component.name} gets no identity on the ${cluster.platform} platform, whose cloud controller makes load balancers for Services already"
  help          = "give it credentials through `values`, or use the eks platform"
  severity      = "warning"
}
