component "aws-ebs-csi-driver" {
  reclaim_policy = "Delete"
}
