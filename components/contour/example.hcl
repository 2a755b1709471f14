component "contour" {
  service_type = "NodePort"
}
