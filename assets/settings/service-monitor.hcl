setting "service_monitor" {
  type        = bool
  description = "Have Prometheus scrape it. Needs the `prometheus-operator` component."
  default     = false
}
