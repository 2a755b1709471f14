cluster "aws" {
  cluster_name     = "production"
  controller_count = 3
  dns_zone         = "example.com"
  management_cidrs = ["192.0.2.0/24"] # your own networks
  # Or: [file("~/.ssh/id_ed25519.pub")]
  ssh_pubkeys = ["ssh-ed25519 AAAA... you@example.com"]

  worker_pool "general" {
    count = 3
  }

  worker_pool "storage" {
    instance_type = "m7g.large"
    disk_size     = 200
    labels        = { workload = "storage" }
    taints        = { workload = "storage:NoSchedule" }
  }
}
