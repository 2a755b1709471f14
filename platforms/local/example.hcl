cluster "local" {
  cluster_name = "sandbox"
}
