component "rook" {}

component "ceph-csi-drivers" {
  tolerations = [{ operator = "Exists" }]
}
