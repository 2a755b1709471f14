cluster "self-managed" {
  cluster_name = "office"
  kubeconfig   = "~/.kube/office"
  context      = "admin@office"

  component "httpbin" {}
}
