component "cert-manager" {
  email = "ops@example.com"
}
