component "cilium" {
  pod_cidr   = "10.2.0.0/16"
  encryption = true
}
