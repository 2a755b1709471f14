component "velero" {
  provider = "openebs"

  # lokoctl had no such setting.
  repository_password = "the-repository-secret"

  openebs {
    credentials = file("google-key.json")
    provider    = "gcp"

    backup_storage_location {
      name     = "default"
      provider = "gcp"
      bucket   = "example-backups"
      region   = "europe-west1"
    }

    volume_snapshot_location {
      bucket = "example-snapshots"
      region = "europe-west1"
      prefix = "example"
    }
  }
}
