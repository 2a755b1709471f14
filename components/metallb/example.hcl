component "metallb" {
  address_pools = {
    default = ["192.0.2.16/28"]
  }
}
