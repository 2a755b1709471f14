cluster "bare-metal" {
  cluster_name         = "testbed"
  kubernetes_version   = var.kubernetes_version
  containerd_version   = var.containerd_version
  include              = [component_set.web]
  network              = "bridge"
  api_endpoint         = var.virtual_ip == null ? "10.77.0.11" : null
  virtual_ip           = var.virtual_ip
  skip_hosts           = var.skip_hosts
  ssh_user             = "admin"
  ssh_config_file      = "${var.testbed}/ssh_config"
  release_folder       = var.release_url == null ? "${var.testbed}/releases" : null
  release_url          = var.release_url
  certificate_lifetime = var.certificate_lifetime
  oidc_issuer_url      = var.oidc_issuer_url
  kubeadm_patches      = local.kubeadm_patches

  controller "cp" {
    for_each = { for number in var.controllers : number => 22200 + number }
    address  = "127.0.0.1"
    ssh_port = each.value
  }

  worker_pool "general" {
    labels = var.labels
    taints = var.taints
    host "node" {
      for_each = { for number in var.workers : number => 22200 + number }
      address  = "127.0.0.1"
      ssh_port = each.value
    }
  }
}
