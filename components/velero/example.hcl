component "velero" {
  bucket   = "example-backups"
  region   = "eu-central-1"
  role_arn = "arn:aws:iam::123456789012:role/velero"

  schedule "nightly" {
    cron = "0 3 * * *"
  }
}
