component "prometheus-operator" {
  prometheus_retention = "30d"
  grafana_ingress_host = "grafana.example.com"
}
