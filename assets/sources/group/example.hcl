component "httpbin" {}
component "metrics-server" {}

component "basics" {
  source     = "group"
  depends_on = [component.httpbin, component.metrics-server]
}
