variable "site" {}
variable "repository" {}

cluster "self-managed" {
  component "chart" {
    source     = "helm"
    repository = var.site
    chart      = "db"
    version    = "1.x"
  }

  component "file" {
    source = "manifests"
    files  = ["${var.site}/file.yaml"]
  }

  component "base" {
    source = "kustomize"
    path   = "git::${var.repository}?ref=stable"
  }
}
