description = "An Ingress controller that runs the Envoy proxy on each node."
namespace   = "projectcontour"
include     = ["ingress-controller", "service-monitor", "tolerations", "node-affinity"]
depends_on  = settings.service_monitor ? ["prometheus-operator"] : []
after       = ["metallb"]

chart {
  repository = "https://projectcontour.github.io/helm-charts/"
  name       = "contour"
  version    = "0.7.0"
}

setting "default_ingress_class" {
  type        = bool
  description = "Serve the Ingresses that name no class. Its own class is the component's name."
  default     = true
}

setting "scrape_interval" {
  type        = string
  description = "How often Prometheus scrapes it, with `service_monitor`. Prometheus's own interval if left out."
  format      = "duration"
  default     = null
}

legacy "enable_monitoring" { renamed_to = "service_monitor" }
legacy "envoy.metrics_scrape_interval" { renamed_to = "scrape_interval" }

legacy "toleration" {
  repeated   = true
  renamed_to = "tolerations"
}
