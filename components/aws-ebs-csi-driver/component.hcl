description = "Backs volume claims with encrypted Amazon EBS volumes, through the storage class `ebs-sc`."
namespace   = "kube-system"
include     = ["aws-role", "cloud-identity", "reclaim-policy", "tolerations", "node-affinity"]

# Only a pod in the host's network gets the host's role, and the chart has no value for that.
patches = [
  for spec in [{ hostNetwork = true }] :
  { target = { kind = "Deployment", name = "ebs-csi-controller" }, merge = { spec = { template = { spec = spec } } } } if settings.uses_host_role
]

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

derived "uses_host_role" {
  value = try(cluster.settings.enable_csi, false)
}

# Two on one host would want the same port.
derived "controller_replicas" {
  value = min(2, try(cluster.settings.controller_count, 2))
}

derived "controller_tolerations" {
  value = concat(settings.pod_tolerations, [for key in ["node-role.kubernetes.io/control-plane"] : { key = key, operator = "Exists" } if settings.uses_host_role])
}

derived "disk_encryption_key" {
  value = try(cluster.settings.disk_encryption_key, null)
}

# The driver puts this tag on all that it makes.
derived "its_own" {
  value = { StringEquals = { "ec2:ResourceTag/ebs.csi.aws.com/cluster" = "true" } }
}

derived "ec2" {
  value = "${settings.arn_prefix}:ec2:*:*"
}

derived "service_account_identity" {
  value = settings.identity_cloud != "aws" || settings.role_arn != null ? null : {
    name = "ebs-csi-controller-sa"
    policy = jsonencode({
      Version = "2012-10-17"
      Statement = concat(settings.disk_key_statements, [
        {
          Effect   = "Allow"
          Action   = [for what in ["AvailabilityZones", "Instances", "InstanceTypes", "Snapshots", "Volumes", "VolumesModifications", "VolumeStatus"] : "ec2:Describe${what}"]
          Resource = "*"
        },
        {
          Effect    = "Allow"
          Action    = ["ec2:CopyVolumes", "ec2:CreateVolume"]
          Resource  = "${settings.ec2}:volume/*"
          Condition = { StringEquals = { "aws:RequestTag/ebs.csi.aws.com/cluster" = "true" } }
        },
        {
          Effect    = "Allow"
          Action    = ["ec2:CreateSnapshot"]
          Resource  = "${settings.ec2}:snapshot/*"
          Condition = { StringEquals = { "aws:RequestTag/ebs.csi.aws.com/cluster" = "true" } }
        },
        {
          Effect    = "Allow"
          Action    = ["ec2:CreateTags"]
          Resource  = ["${settings.ec2}:volume/*", "${settings.ec2}:snapshot/*"]
          Condition = { StringEquals = { "ec2:CreateAction" = ["CopyVolumes", "CreateSnapshot", "CreateVolume"] } }
        },
        {
          Effect    = "Allow"
          Action    = [for verb in ["AttachVolume", "CopyVolumes", "CreateSnapshot", "DeleteVolume", "DetachVolume", "ModifyVolume"] : "ec2:${verb}"]
          Resource  = "${settings.ec2}:volume/*"
          Condition = settings.its_own
        },
        {
          Effect    = "Allow"
          Action    = ["ec2:CreateVolume", "ec2:DeleteSnapshot", "ec2:EnableFastSnapshotRestores"]
          Resource  = "${settings.ec2}:snapshot/*"
          Condition = settings.its_own
        },
        {
          Effect    = "Allow"
          Action    = ["ec2:AttachVolume", "ec2:DetachVolume"]
          Resource  = "${settings.ec2}:instance/*"
          Condition = { StringEquals = { "ec2:ResourceTag/eks:cluster-name" = cluster.name } }
        },
      ])
    })
  }
}

derived "region" {
  value = try(cluster.settings.region, null)
}

check {
  condition     = contains(["aws", "none"], coalesce(cluster.capabilities.cloud, "none"))
  error_message = "EBS volumes attach only to EC2 instances, and ${cluster.platform} has none"
  help          = "use openebs or rook-ceph, or on aks and gke their own storage classes"
}

check {
  condition     = try(cluster.settings.enable_csi, true)
  error_message = "the hosts of this cluster may not make EBS volumes"
  help          = "set `enable_csi = true` on the cluster"
  severity      = "warning"
}

check {
  condition     = !settings.uses_host_role || length(settings.node_affinity) == 0
  error_message = "with `enable_csi` the driver's controller runs on the controllers, which alone have its rights"
  help          = "remove `node_affinity`"
  setting       = "node_affinity"
}

legacy "enable_default_storage_class" { renamed_to = "default_storage_class" }
legacy "enable_volume_resizing" { renamed_to = "volume_expansion" }
legacy "enable_volume_scheduling" { ignored = "a volume is always made in its pod's zone" }
legacy "enable_volume_snapshot" { ignored = "the driver takes snapshots wherever the snapshot controller and its CRDs are installed" }

legacy "tolerations" {
  repeated = true
  value    = old
}
