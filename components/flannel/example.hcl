component "flannel" {
  pod_cidr = "10.2.0.0/16"
}
