description = "An Ingress controller and reverse proxy in one Deployment."
namespace   = "traefik"
include     = ["ingress-controller", "service-monitor", "node-selector", "tolerations"]
depends_on  = settings.service_monitor ? ["prometheus-operator"] : []
after       = ["metallb"]

chart {
  repository = "https://traefik.github.io/charts"
  name       = "traefik"
  version    = "41.3.0"
}

setting "replicas" {
  type        = number
  description = "How many proxies run."
  format      = "integer"
  minimum     = 1
  default     = 2
}

setting "default_ingress_class" {
  type                = bool
  description         = "Serve the Ingresses that name no class. Its own class is the component's name."
  default             = !can(cluster.components["contour"])
  default_description = "`true`, unless the cluster has `contour`"
}
