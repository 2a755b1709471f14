stack { name = "released" }

variable "round" { default = 1 }
variable "step" { default = "first" }

cluster "self-managed" {
  kubeconfig = "kubeconfig"

  component "plain" {
    source    = "manifests"
    namespace = "released"
    files     = ["plain.yaml.tera"]
    values    = { round = tostring(var.round) }
  }

  component "ignoring" {
    source        = "helm"
    namespace     = "released"
    chart         = "./charts/ignoring"
    values        = { round = tostring(var.round) }
    ignore_fields = [{ kind = "Deployment", path = "spec.replicas" }]
  }

  component "asking" {
    source    = "helm"
    namespace = "released"
    chart     = "./charts/asking"
  }

  component "killed" {
    source    = "helm"
    namespace = "released"
    chart     = "./charts/killed"
    values    = { step = var.step }
  }
}
