terraform {
  required_version = ">= 1.10"

  # stackctl installs these providers itself, and no registry is asked. Naming the host gives
  # them one address under OpenTofu and Terraform, so that either can read the other's state.
  required_providers {
    local = {
      source  = "registry.terraform.io/hashicorp/local"
      version = "2.9.0"
    }
    tls = {
      source  = "registry.terraform.io/hashicorp/tls"
      version = "4.3.0"
    }
  }
}
