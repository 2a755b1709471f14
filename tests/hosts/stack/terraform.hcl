# The same cluster as bare-metal.hcl, on the platform of examples/own-platform.
locals {
  host_key = file("${var.testbed}/rootfs/etc/ssh/ssh_host_ed25519_key.pub")
}

cluster "./switched-hosts" {
  cluster_name         = "testbed"
  kubernetes_version   = var.kubernetes_version
  containerd_version   = var.containerd_version
  include              = [component_set.web]
  network              = "bridge"
  api_endpoint         = "10.77.0.11:6443"
  ssh_config_file      = "${var.testbed}/ssh_config"
  release_folder       = "${var.testbed}/releases"
  certificate_lifetime = var.certificate_lifetime
  oidc_issuer_url      = var.oidc_issuer_url
  kubeadm_patches      = local.kubeadm_patches
  # The emulator outlives the command, and Terraform would wait for its output to end.
  power_on  = ["sh", "-c", "testbed up \"$0\" \"$1\" >/dev/null 2>&1", var.testbed]
  power_off = ["testbed", "unplug", var.testbed]

  controller "cp-1" {
    address  = "127.0.0.1"
    ssh_port = 22201
    host_key = local.host_key
  }

  worker_pool "general" {
    labels = { tier = "web" }
    host "node" {
      for_each = { for number in var.workers : number => 22200 + number }
      address  = "127.0.0.1"
      ssh_port = each.value
      host_key = local.host_key
      outlet   = each.key
    }
  }
}
