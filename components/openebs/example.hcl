component "openebs" {
  base_path = "/mnt/volumes"
}
