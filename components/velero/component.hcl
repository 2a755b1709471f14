description = "Backs up the cluster's objects and volumes to a bucket, and restores them."
namespace   = "velero"
include     = ["service-monitor", "aws-role", "cloud-identity", "tolerations"]
depends_on  = settings.service_monitor ? ["prometheus-operator"] : []

chart {
  repository = "https://vmware-tanzu.github.io/helm-charts"
  name       = "velero"
  version    = "12.1.0"
}

setting "provider" {
  type                = string
  description         = "Whose bucket it is. `aws` serves for any S3-compatible store."
  allowed             = ["aws", "azure", "gcp"]
  default             = lookup({ azure = "azure", google = "gcp" }, coalesce(cluster.capabilities.cloud, "none"), "aws")
  default_description = "that of the cluster's cloud, else `aws`"
}

setting "bucket" {
  type        = string
  description = "The bucket or Azure container, which must exist."
}

setting "prefix" {
  type        = string
  description = "A folder in the bucket, which keeps the clusters that share it apart. `\"\"` is its top."
  default     = cluster.name
  recorded    = true

  default_description = "the cluster's name"
  unrecorded_default  = null
}

setting "credentials" {
  type        = string
  description = "The text of the provider's credentials file. Leave it out to use an identity."
  sensitive   = true
  default     = null
}

setting "region" {
  type                = string
  description         = "For aws: the region of the bucket and the volumes."
  default             = try(cluster.settings.region, null)
  default_description = "the cluster's `region`"
}

setting "s3_url" {
  type        = string
  description = "For aws: the address of an S3-compatible store."
  default     = null
}

setting "storage_account" {
  type        = string
  description = "For azure: the storage account that holds the container."
  default     = null
}

setting "resource_group" {
  type        = string
  description = "For azure: that account's resource group."
  default     = null
}

setting "snapshot_resource_group" {
  type                = string
  description         = "For azure: the resource group for disk snapshots. In the nodes' group, Azure would delete them with the cluster."
  default             = settings.resource_group
  default_description = "`resource_group`"
}

setting "volume_backup" {
  type                = string
  description         = "How volumes are saved: as the cloud's disk snapshots, as files copied to the bucket, or as files only where a pod's annotation asks for it."
  allowed             = ["Snapshot", "Files", "AnnotatedFiles"]
  default             = !cluster.capabilities.disks || !contains(["aws", "azure", "google"], coalesce(cluster.capabilities.cloud, "aws")) || settings.s3_url != null ? "Files" : "Snapshot"
  default_description = "`Files` where the platform has no disks of those three clouds or with `s3_url`, else `Snapshot`"
}

setting "repository_password" {
  type        = string
  description = "Encrypts the volumes that are saved as files. Keep it outside the cluster: no restore works without it. It cannot change once there are backups."
  sensitive   = true
  default     = null
}

block "schedule" {
  description  = "A backup that repeats."
  label_format = "name"

  setting "cron" {
    type        = string
    description = "When it runs, such as `0 3 * * *`."
  }

  setting "retention" {
    type        = string
    description = "How long each backup is kept."
    format      = "duration"
    default     = "720h"
  }

  setting "namespaces" {
    type        = list(string)
    description = "The namespaces to save."
    default     = ["*"]
  }
}

derived "service_account_name" {
  value = "${strcontains(component.release_name, "velero") ? component.release_name : "${component.release_name}-velero"}-server"
}

derived "has_identity" {
  value = settings.identity_cloud == { aws = "aws", azure = "azure", gcp = "google" }[settings.provider] && settings.role_arn == null && nonsensitive(settings.credentials == null) && settings.s3_url == null
}

derived "takes_snapshots" {
  value = settings.volume_backup == "Snapshot"
}

# Terraform gets this before the component's record is read, so it cannot go by a recorded prefix.
derived "reachable_prefix" {
  value = contains(written, "prefix") ? trim(settings.prefix, "/") : ""
}

derived "ec2" {
  value = "${settings.arn_prefix}:ec2:*:*"
}

derived "aws_statements" {
  value = concat(
    [
      { Effect = "Allow", Action = ["s3:ListBucket"], Resource = "${settings.arn_prefix}:s3:::${settings.bucket}" },
      {
        Effect   = "Allow"
        Action   = [for verb in ["AbortMultipartUpload", "DeleteObject", "GetObject", "ListMultipartUploadParts", "PutObject", "PutObjectTagging"] : "s3:${verb}"]
        Resource = "${settings.arn_prefix}:s3:::${join("/", compact([settings.bucket, settings.reachable_prefix]))}/*"
      },
    ],
    [
      for statement in concat(settings.disk_key_statements, [
        { Effect = "Allow", Action = ["ec2:DescribeSnapshots", "ec2:DescribeVolumes"], Resource = "*" },
        { Effect = "Allow", Action = ["ec2:CreateSnapshot"], Resource = "${settings.ec2}:snapshot/*" },
        { Effect = "Allow", Action = ["ec2:CreateVolume"], Resource = "${settings.ec2}:volume/*" },
        {
          Effect    = "Allow"
          Action    = ["ec2:CreateSnapshot"]
          Resource  = "${settings.ec2}:volume/*"
          Condition = { StringEquals = { "ec2:ResourceTag/ebs.csi.aws.com/cluster" = "true" } }
        },
        {
          Effect    = "Allow"
          Action    = ["ec2:CreateVolume", "ec2:DeleteSnapshot"]
          Resource  = "${settings.ec2}:snapshot/*"
          Condition = { Null = { "ec2:ResourceTag/velero.io/backup" = "false" } }
        },
        {
          Effect    = "Allow"
          Action    = ["ec2:CreateTags"]
          Resource  = ["${settings.ec2}:volume/*", "${settings.ec2}:snapshot/*"]
          Condition = { StringEquals = { "ec2:CreateAction" = ["CreateSnapshot", "CreateVolume"] } }
        },
      ]) : statement if settings.takes_snapshots
    ],
  )
}

# Velero looks for disks in one resource group.
derived "azure_disk_group" {
  value = try(coalesce(cluster.settings.disk_resource_group, cluster.settings.node_resource_group), "-")
}

derived "azure_account" {
  value = "resourceGroups/${coalesce(settings.resource_group, "-")}/providers/Microsoft.Storage/storageAccounts/${coalesce(settings.storage_account, "-")}"
}

derived "azure_roles" {
  value = concat(
    [
      { name = "Reader", scope = settings.azure_account },
      { name = "Storage Blob Delegator", scope = settings.azure_account },
      { name = "Storage Blob Data Contributor", scope = "${settings.azure_account}/blobServices/default/containers/${settings.bucket}" },
    ],
    [
      for role in [
        {
          actions = [for verb in ["read", "write", "beginGetAccess/action", "endGetAccess/action"] : "Microsoft.Compute/disks/${verb}"]
          scope   = "resourceGroups/${settings.azure_disk_group}"
        },
        {
          actions = [for verb in ["read", "write", "delete"] : "Microsoft.Compute/snapshots/${verb}"]
          scope   = "resourceGroups/${coalesce(settings.snapshot_resource_group, "-")}"
        },
      ] : role if settings.takes_snapshots
    ],
  )
}

derived "service_account_identity" {
  value = !settings.has_identity ? null : merge({ name = settings.service_account_name }, {
    aws   = { policy = jsonencode({ Version = "2012-10-17", Statement = settings.aws_statements }) }
    azure = { roles = settings.azure_roles }
    gcp = {
      bucket_roles = zipmap([settings.bucket], ["roles/storage.objectAdmin"])
      signs_urls   = true
      permissions = [
        for permission in concat(
          ["projects.get", "zones.get"],
          [for verb in ["create", "createSnapshot", "get", "setLabels"] : "disks.${verb}"],
          [for verb in ["create", "delete", "get", "setLabels", "useReadOnly"] : "snapshots.${verb}"],
        ) : "compute.${permission}" if settings.takes_snapshots
      ]
    }
  }[settings.provider])
}

# What Terraform made of it. On EKS the pods need to know nothing, so nothing waits for Terraform.
derived "granted_identity" {
  value = settings.has_identity && settings.provider != "aws" ? try(cluster.outputs.service_account_identities["${component.namespace}/${settings.service_account_name}"], null) : null
}

derived "all_service_account_annotations" {
  value = merge(settings.service_account_annotations, try(settings.granted_identity.annotations, {}))
}

derived "uses_azure_identity" {
  value = settings.provider == "azure" && settings.granted_identity != null
}

# With an identity, Azure's file holds no secret, and only says where the disks are.
derived "credentials_file" {
  value = !settings.uses_azure_identity ? settings.credentials : join("", [
    "AZURE_SUBSCRIPTION_ID=${settings.granted_identity.subscription_id}\n",
    "AZURE_RESOURCE_GROUP=${settings.azure_disk_group}\n",
    "AZURE_CLOUD_NAME=AzurePublicCloud\n",
  ])
}

# Many S3-compatible stores refuse the checksums that the AWS plugin sends unless it is told not to.
derived "bucket_config" {
  value = {
    for key, value in {
      aws   = { region = settings.region, s3Url = settings.s3_url, s3ForcePathStyle = settings.s3_url == null ? null : "true", checksumAlgorithm = settings.s3_url == null ? null : "" }
      azure = { storageAccount = settings.storage_account, resourceGroup = settings.resource_group, useAAD = settings.uses_azure_identity ? "true" : null }
      gcp   = { serviceAccount = try(settings.granted_identity.id, null) }
    }[settings.provider] : key => value if value != null
  }
}

check {
  condition     = settings.provider != "azure" || (settings.storage_account != null && settings.resource_group != null)
  error_message = "an Azure container is found by `storage_account` and `resource_group`"
  help          = "set both"
}

check {
  condition     = settings.provider != "aws" || settings.region != null || (settings.s3_url == null && settings.volume_backup != "Snapshot")
  error_message = "velero needs `region` for disk snapshots and for an S3-compatible store"
  help          = "set it, as in region = \"eu-central-1\""
}

check {
  condition     = coalesce(cluster.capabilities.cloud, "azure") == "azure" || settings.has_identity || !settings.cloud_identity || settings.role_arn != null || settings.credentials != null
  error_message = "${component.name} has no credentials for its bucket, and pods get none from their node"
  help          = "set `credentials`"
  severity      = "warning"
}

check {
  condition     = settings.takes_snapshots || nonsensitive(settings.repository_password != null)
  error_message = "without `repository_password`, Velero encrypts the files of volumes with a key that everybody knows"
  help          = "set it to a secret of yours. If this Velero has saved files already, set \"static-passw0rd\", with which they are encrypted, and apply with --adopt"
}

legacy "provider" {
  when    = contains(["openebs", "restic"], old)
  ignored = "`provider` now names the bucket's cloud, and `volume_backup` says how volumes are saved"
}

legacy "metrics.enabled" { ignored = "metrics are always served" }
legacy "metrics.service_monitor" { renamed_to = "service_monitor" }

legacy "azure" {
  renamed_to = "credentials"
  value = join("", [
    for key in ["subscription_id", "tenant_id", "client_id", "client_secret", "resource_group"] :
    "AZURE_${upper(key)}=${old[key]}\n" if can(old[key])
  ])
}
legacy "azure.backup_storage_location.bucket" { renamed_to = "bucket" }
legacy "azure.backup_storage_location.storage_account" { renamed_to = "storage_account" }
legacy "azure.backup_storage_location.resource_group" { renamed_to = "resource_group" }
legacy "azure.backup_storage_location.name" { ignored = "the location is named `default`" }
legacy "azure.volume_snapshot_location.name" { ignored = "the location is named `default`" }
legacy "azure.volume_snapshot_location.resource_group" { renamed_to = "snapshot_resource_group" }
legacy "azure.volume_snapshot_location.api_timeout" { ignored = "the plugin's own applies, unless `values` sets `configuration.volumeSnapshotLocation`" }

legacy "restic.credentials" { renamed_to = "credentials" }
legacy "restic.tolerations" {
  repeated   = true
  renamed_to = "tolerations"
}
legacy "restic" {
  sets = {
    provider      = try(old.backup_storage_location.provider, null)
    bucket        = try(old.backup_storage_location.bucket, null)
    region        = try(old.backup_storage_location.region, null)
    volume_backup = try(old.require_volume_annotation, false) ? "AnnotatedFiles" : "Files"
  }
  warning = "`backup_storage_location.name` is always `default`, and Velero now writes with Kopia in place of Restic"
}

legacy "openebs.credentials" { renamed_to = "credentials" }
legacy "openebs.volume_snapshot_location" { ignored = "cStor's snapshots are gone, so volumes are copied as files to the backup's bucket" }
legacy "openebs" {
  sets = {
    provider      = try(old.backup_storage_location.provider, old.provider, null)
    bucket        = try(old.backup_storage_location.bucket, null)
    region        = try(old.backup_storage_location.region, null)
    volume_backup = "Files"
  }
  warning = "`backup_storage_location.name` is always `default`"
}
