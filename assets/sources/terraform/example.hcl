component "bucket" {
  source    = "terraform"
  path      = "example"
  variables = { name = "shop-${cluster.name}" }
}
