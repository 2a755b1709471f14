component "httpbin" {
  ingress_host = "httpbin.example.com"
}
