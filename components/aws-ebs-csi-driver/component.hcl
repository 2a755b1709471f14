description = "Backs volume claims with encrypted Amazon EBS volumes, through the storage class `ebs-sc`."
namespace   = "kube-system"
include     = ["aws-role", "reclaim-policy", "tolerations", "node-affinity"]

chart {
  repository = "https://kubernetes-sigs.github.io/aws-ebs-csi-driver"
  name       = "aws-ebs-csi-driver"
  version    = "2.64.0"
}

setting "default_storage_class" {
  type        = bool
  description = "Serve the claims that name no class."
  default     = true
}

setting "volume_type" {
  type        = string
  description = "The kind of EBS volume."
  allowed     = ["gp3", "gp2", "st1", "sc1"]
  default     = "gp3"
}

setting "volume_expansion" {
  type        = bool
  description = "Let claims grow."
  default     = true
}

derived "region" {
  value = try(cluster.settings.region, null)
}

check {
  condition     = !contains(["aks", "packet"], cluster.platform)
  error_message = "EBS volumes attach only to EC2 instances, and ${cluster.platform} has none"
  help          = "use openebs or rook-ceph, or on aks its own storage classes"
}

check {
  condition     = cluster.platform != "eks" || settings.role_arn != null
  error_message = "${component.name} has no `role_arn`, and the nodes' own role may not make volumes"
  help          = "set role_arn = cluster.outputs.aws_ebs_csi_driver_role_arn"
  severity      = "warning"
}

check {
  condition     = cluster.platform != "aws" || try(cluster.settings.enable_csi, false)
  error_message = "the hosts of this cluster may not make EBS volumes"
  help          = "set `enable_csi = true` on the cluster"
  severity      = "warning"
}

legacy "enable_default_storage_class" { renamed_to = "default_storage_class" }
legacy "enable_volume_resizing" { renamed_to = "volume_expansion" }
legacy "enable_volume_scheduling" { ignored = "a volume is always made in its pod's zone" }
legacy "enable_volume_snapshot" { ignored = "the driver takes snapshots wherever the snapshot controller and its CRDs are installed" }

legacy "tolerations" {
  repeated = true
  value    = old
}
