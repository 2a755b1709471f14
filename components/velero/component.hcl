description = "Backs up the cluster's objects and volumes to a bucket, and restores them."
namespace   = "velero"
include     = ["service-monitor", "aws-role", "tolerations"]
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
  default             = cluster.platform == "aks" ? "azure" : "aws"
  default_description = "`azure` on aks, else `aws`"
}

setting "bucket" {
  type        = string
  description = "The bucket or Azure container, which must exist."
}

setting "prefix" {
  type        = string
  description = "A folder in the bucket. Clusters that share a bucket need one each."
  default     = null
}

setting "credentials" {
  type        = string
  description = "The text of the provider's credentials file. Leave it out to use a role."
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

setting "volume_backup" {
  type                = string
  description         = "How volumes are saved: as the cloud's disk snapshots, as files copied to the bucket, or as files only where a pod's annotation asks for it."
  allowed             = ["Snapshot", "Files", "AnnotatedFiles"]
  default             = contains(["bare-metal", "packet"], cluster.platform) || settings.s3_url != null ? "Files" : "Snapshot"
  default_description = "`Files` on bare-metal and packet or with `s3_url`, else `Snapshot`"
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

derived "bucket_config" {
  value = {
    for key, value in {
      aws   = { region = settings.region, s3Url = settings.s3_url, s3ForcePathStyle = settings.s3_url == null ? null : "true" }
      azure = { storageAccount = settings.storage_account, resourceGroup = settings.resource_group }
      gcp   = {}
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
  condition     = !contains(["aws", "eks", "packet", "bare-metal"], cluster.platform) || settings.role_arn != null || settings.credentials != null
  error_message = "${component.name} has no credentials for its bucket, and pods get none from their node"
  help          = "set `role_arn` on eks, or else `credentials`"
  severity      = "warning"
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
legacy "azure.volume_snapshot_location.resource_group" { ignored = "snapshots stay beside their disks, unless `values` sets `configuration.volumeSnapshotLocation`" }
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
