cluster "packet" {
  cluster_name       = "metal"
  project_id         = "00000000-0000-0000-0000-000000000000"
  facility           = "am6"
  dns_zone           = "example.com"
  management_cidrs   = ["192.0.2.0/24"] # your own networks
  node_private_cidrs = ["10.80.0.0/25"]
  ssh_pubkeys        = ["ssh-ed25519 AAAA... you@example.com"]

  worker_pool "general" {
    count = 2
  }
}
