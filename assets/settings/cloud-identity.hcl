# For a component that calls its cloud. It says what it needs in `derived "service_account_identity"`.

setting "cloud_identity" {
  type        = bool
  description = "On eks, aks and gke, it gets an identity with the permissions that its settings call for, unless it has credentials. `false` leaves that to you."
  default     = try(cluster.settings.cloud_identities, true)

  default_description = "the cluster's `cloud_identities`"
}

derived "identity_cloud" {
  value = settings.cloud_identity ? try(cluster.settings.identity_cloud, "none") : "none"
}

derived "arn_prefix" {
  value = "arn:${try(cluster.settings.partition, "aws")}"
}

# What a policy needs to make volumes with the cluster's key.
derived "disk_key_statements" {
  value = [
    for key in compact([try(cluster.settings.disk_encryption_key, null)]) : {
      Effect    = "Allow"
      Action    = ["kms:CreateGrant", "kms:Decrypt", "kms:DescribeKey", "kms:GenerateDataKeyWithoutPlaintext", "kms:ReEncrypt*"]
      Resource  = key
      Condition = { StringLike = { "kms:ViaService" = "ec2.*" } }
    } if settings.identity_cloud == "aws"
  ]
}
