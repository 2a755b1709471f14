component "login" {
  source    = "secret"
  namespace = "shop"
  data      = { user = "shop" }
  generate  = { password = { length = 32 } }
}
