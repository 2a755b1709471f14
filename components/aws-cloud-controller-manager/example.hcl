component "aws-cloud-controller-manager" {
  kubernetes_version = "1.34"
}
