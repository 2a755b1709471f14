description = "An HTTP service that echoes requests, for trying out a cluster and its ingress."
namespace   = "httpbin"
version     = "2.25.0"
include     = ["ingress-client"]
after       = ["cert-manager", "contour", "traefik"]

setting "replicas" {
  type        = number
  description = "How many pods."
  format      = "integer"
  minimum     = 0
  default     = 1
}

setting "ingress_host" {
  type        = string
  description = "Publishes it at this host name. Without one, reach it with `kubectl port-forward`."
  default     = null
}

legacy "certmanager_cluster_issuer" { renamed_to = "cluster_issuer" }
