component "headlamp" {
  ingress_host = "headlamp.example.com"
}
