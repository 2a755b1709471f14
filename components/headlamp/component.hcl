description = "A web interface to the cluster, in which users act with their own rights."
namespace   = "headlamp"
aliases     = ["web-ui"]
include     = ["ingress-client"]
after       = ["cert-manager", "contour", "traefik", "dex"]

chart {
  repository = "https://kubernetes-sigs.github.io/headlamp/"
  name       = "headlamp"
  version    = "0.45.0"
}

setting "ingress_host" {
  type        = string
  description = "Publishes it at this host name. Without one, reach it with `kubectl port-forward`."
  default     = null
}

setting "oidc_issuer_url" {
  type        = string
  description = "The OpenID Connect provider that the API server trusts. Without one, users paste a token."
  default     = null
}

setting "oidc_client_id" {
  type        = string
  description = "Its client ID there."
  default     = null
}

setting "oidc_client_secret" {
  type        = string
  description = "That client's secret."
  sensitive   = true
  default     = null
}

check {
  condition     = (settings.oidc_issuer_url == null) == (settings.oidc_client_id == null) && (settings.oidc_client_secret == null || settings.oidc_client_id != null)
  error_message = "signing in needs both `oidc_issuer_url` and `oidc_client_id`"
  help          = "set both, or no `oidc_` setting at all"
}

legacy "ingress.host" { renamed_to = "ingress_host" }
legacy "ingress.class" { renamed_to = "ingress_class" }
legacy "ingress.certmanager_cluster_issuer" { renamed_to = "cluster_issuer" }
legacy "oidc.issuer_url" { renamed_to = "oidc_issuer_url" }
legacy "oidc.client_id" { renamed_to = "oidc_client_id" }
legacy "oidc.client_secret" { renamed_to = "oidc_client_secret" }
