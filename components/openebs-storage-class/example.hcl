component "openebs" {}

component "openebs-storage-class" {
  storage_class "scratch" {
    reclaim_policy = "Delete"
    default        = true
  }
}
