# A platform of one's own: a folder of HCL and Terraform. docs/guides/extending.md explains it.

cluster "./switched-hosts" {
  cluster_name = "rack"
  api_endpoint = "192.0.2.10:6443"
  power_on     = ["powerman", "--on"]
  power_off    = ["powerman", "--off"]

  controller "cp-1" {
    address = "192.0.2.10"
  }

  worker_pool "general" {
    host "node-1" {
      address = "192.0.2.21"
      outlet  = "a1"
    }
  }

  # The catalog goes by the platform's capabilities. It has no load balancers, so Traefik takes the hosts' ports.
  component "traefik" {}
}
