# The same cluster as bare-metal.hcl, with workers that Terraform switches on and off.
cluster "./terraform-platform" {
  cluster_name         = "testbed"
  kubernetes_version   = var.kubernetes_version
  include              = [component_set.web]
  network              = "bridge"
  ssh_config_file      = "${var.testbed}/ssh_config"
  release_folder       = "${var.testbed}/releases"
  certificate_lifetime = var.certificate_lifetime
  oidc_issuer_url      = var.oidc_issuer_url
  kubeadm_patches      = local.kubeadm_patches
  testbed              = var.testbed

  worker_pool "general" { numbers = var.workers }
}
