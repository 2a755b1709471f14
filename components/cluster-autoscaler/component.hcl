description = "Adds nodes to an EKS worker pool when pods don't fit, and removes idle ones."
namespace   = "kube-system"
include     = ["service-monitor", "aws-role", "cloud-identity", "kubernetes-release"]
depends_on  = settings.service_monitor ? ["prometheus-operator"] : []

chart {
  repository = "https://kubernetes.github.io/autoscaler"
  name       = "cluster-autoscaler"
  version    = "9.59.0"
}

setting "cluster_name" {
  type                = string
  description         = "It scales the Auto Scaling groups that are tagged `k8s.io/cluster-autoscaler/<this name>`, as EKS tags its own."
  default             = cluster.name
  default_description = "the cluster's name"
}

setting "region" {
  type                = string
  description         = "The AWS region of those groups."
  default             = try(cluster.settings.region, null)
  default_description = "the cluster's `region`"
}

setting "scale_down_unneeded_time" {
  type        = string
  description = "How long a node is idle before it is removed."
  format      = "duration"
  default     = "10m"
}

setting "scale_down_unready_time" {
  type        = string
  description = "The same, for a node that is not ready."
  format      = "duration"
  default     = "20m"
}

setting "scale_down_delay_after_add" {
  type        = string
  description = "How long no node is removed after one was added."
  format      = "duration"
  default     = "10m"
}

derived "image_tag" {
  value = try("v${settings.kubernetes_minor}.0", null)
}

derived "service_account_identity" {
  value = settings.identity_cloud != "aws" || settings.role_arn != null ? null : {
    name = component.release_name
    policy = jsonencode({
      Version = "2012-10-17"
      Statement = [
        {
          Effect = "Allow"
          Action = concat(
            [for what in ["AutoScalingGroups", "AutoScalingInstances", "LaunchConfigurations", "ScalingActivities", "Tags"] : "autoscaling:Describe${what}"],
            ["ec2:DescribeImages", "ec2:DescribeInstanceTypes", "ec2:DescribeLaunchTemplateVersions"],
            ["ec2:GetInstanceTypesFromInstanceRequirements", "eks:DescribeNodegroup"],
          )
          Resource = "*"
        },
        {
          Effect    = "Allow"
          Action    = ["autoscaling:SetDesiredCapacity", "autoscaling:TerminateInstanceInAutoScalingGroup"]
          Resource  = "*"
          Condition = { StringEquals = { "aws:ResourceTag/k8s.io/cluster-autoscaler/${settings.cluster_name}" = "owned" } }
        },
      ]
    })
  }
}

check {
  condition     = cluster.provides != "hosts"
  error_message = "cluster-autoscaler cannot add nodes on ${cluster.platform}, where stackctl joins each host over SSH"
  help          = "use the eks platform, whose worker pools scale by themselves"
}

check {
  condition     = !contains(cluster.capabilities.add_ons, "cluster-autoscaler")
  error_message = "the platform `${cluster.platform}` has a cluster autoscaler of its own, and undoes the changes of another"
  help          = "remove this component, and turn on the worker pool's own scaling"
}

legacy "provider" { ignored = "it scales AWS Auto Scaling groups; another cloud is chosen with `cloudProvider` in `values`" }
legacy "apiserver" { ignored = "new nodes find the API server by themselves" }
legacy "worker_pool" { ignored = "every pool with room to grow is scaled" }
legacy "min_workers" { ignored = "each worker pool has its own bounds, up to its `maximum_count`" }
legacy "max_workers" { ignored = "each worker pool has its own bounds, up to its `maximum_count`" }
legacy "packet.project_id" { ignored = "Equinix Metal hosts are not scaled" }
legacy "packet.facility" { ignored = "Equinix Metal hosts are not scaled" }
legacy "packet.worker_type" { ignored = "Equinix Metal hosts are not scaled" }
legacy "packet.worker_channel" { ignored = "Equinix Metal hosts are not scaled" }
