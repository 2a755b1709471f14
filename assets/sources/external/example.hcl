component "cert-manager" {
  source = "external"
  api    = "cert-manager.io/v1"
}

component "database-password" {
  source    = "external"
  kind      = "Secret"
  namespace = "shop"
}
