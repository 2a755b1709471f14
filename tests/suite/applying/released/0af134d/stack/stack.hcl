stack { name = "released" }

variable "round" { default = 2 }

variable "token" {
  default   = "not-a-real-token"
  sensitive = true
}

cluster "self-managed" {
  kubeconfig = "kubeconfig"

  component "plain" {
    source    = "manifests"
    namespace = "released"
    files     = ["plain.yaml.tera"]
    values    = { round = tostring(var.round), token = var.token }
  }

  component "overlay" {
    source    = "kustomize"
    namespace = "released"
    path      = "overlay"
    patches   = [{ target = { name = "overlay", kind = "ConfigMap" }, merge = { data = { round = tostring(var.round) } } }]
  }

  component "app" {
    source    = "app"
    namespace = "released"
    wait      = false

    container "main" {
      image      = "example.test/app:${var.round}"
      secret_env = { TOKEN = { secret = "app", key = "token" } }
      port "http" { container_port = 8080 }
    }

    service "app" {}
    config_map "app" { data = { round = tostring(var.round) } }
    secret "app" { data = { token = var.token } }
  }

  component "numbers" {
    source       = "helm"
    namespace    = "released"
    chart        = "./charts/numbers"
    values_files = ["numbers.yaml"]
    values       = { round = tostring(var.round), inline = 10000000, huge = 9007199254740993, ratio = 0.5 }
    patches      = [{ target = { kind = "ConfigMap" }, merge = { data = { patched = "yes" } } }]
  }

  component "password" {
    source    = "helm"
    namespace = "released"
    chart     = "./charts/password"
    values    = { round = tostring(var.round), token = var.token }
  }
}
