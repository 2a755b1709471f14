component "cluster-autoscaler" {
  region   = "eu-central-1"
  role_arn = "arn:aws:iam::123456789012:role/cluster-autoscaler"
}
