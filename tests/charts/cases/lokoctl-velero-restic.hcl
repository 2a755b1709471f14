component "velero" {
  provider = "restic"

  # lokoctl had no such setting.
  repository_password = "the-repository-secret"

  restic {
    credentials               = "[default]\naws_access_key_id=example\naws_secret_access_key=the-bucket-secret\n"
    require_volume_annotation = true

    backup_storage_location {
      name     = "default"
      provider = "aws"
      bucket   = "example-backups"
      region   = "eu-central-1"
    }

    tolerations {
      operator = "Exists"
    }
  }
}
