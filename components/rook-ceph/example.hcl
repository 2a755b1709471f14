component "rook" {}

component "rook-ceph" {
  device_filter         = "^nvme[1-9]"
  default_storage_class = true
}
