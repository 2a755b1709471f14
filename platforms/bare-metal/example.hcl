cluster "bare-metal" {
  cluster_name = "rack"
  ssh_user     = "admin" # root, or sudo with no password

  controller "cp-1" { address = "192.0.2.11" }

  worker_pool "general" {
    labels = { tier = "web" }
    host "node-1" { address = "192.0.2.21" }
  }

  component "metrics-server" {}
}
