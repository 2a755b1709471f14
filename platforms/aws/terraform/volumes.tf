# The volume driver's rights. Its controller has them through the role of the host that it runs on.

locals {
  ec2_arn_prefix = "arn:${data.aws_partition.current.partition}:ec2:*:*"

  # The driver puts this tag on all that it makes, and the role cannot add it to anything else.
  not_the_drivers = { Null = { "ec2:ResourceTag/ebs.csi.aws.com/cluster" = "true" } }
}

resource "aws_iam_role_policy_attachment" "volumes" {
  for_each = toset(local.volume_roles)

  role       = aws_iam_role.host[each.key].name
  policy_arn = "arn:${data.aws_partition.current.partition}:iam::aws:policy/service-role/AmazonEBSCSIDriverPolicy"

  depends_on = [aws_iam_role_policy.volume_limits]
}

# Amazon's policy allows a snapshot of any disk in the account, a controller's with etcd on it too. Its
# successor would also refuse to attach the volumes that users made by hand, so this narrows the old one.
resource "aws_iam_role_policy" "volume_limits" {
  for_each = toset(local.volume_roles)

  name = "volume-limits"
  role = aws_iam_role.host[each.key].name
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = concat(
      [
        {
          Sid       = "OnlyTheDriversVolumes"
          Effect    = "Deny"
          Action    = ["ec2:CopyVolumes", "ec2:CreateSnapshot", "ec2:DeleteTags", "ec2:ModifyVolume"]
          Resource  = "${local.ec2_arn_prefix}:volume/vol-*"
          Condition = local.not_the_drivers
        },
        {
          Sid       = "OnlyTheDriversSnapshots"
          Effect    = "Deny"
          Action    = ["ec2:CreateVolume", "ec2:DeleteTags", "ec2:EnableFastSnapshotRestores"]
          Resource  = "${local.ec2_arn_prefix}:snapshot/snap-*"
          Condition = local.not_the_drivers
        },
        {
          Sid      = "NotAnotherClusters"
          Effect   = "Deny"
          Action   = [for verb in ["CopyVolumes", "CreateSnapshot", "CreateVolume", "DeleteSnapshot", "DeleteTags", "DeleteVolume", "LockSnapshot", "ModifyVolume"] : "ec2:${verb}"]
          Resource = ["${local.ec2_arn_prefix}:volume/vol-*", "${local.ec2_arn_prefix}:snapshot/snap-*"]
          Condition = {
            Null            = { "ec2:ResourceTag/ebs.csi.aws.com/cluster-name" = "false" }
            StringNotEquals = { "ec2:ResourceTag/ebs.csi.aws.com/cluster-name" = var.cluster_name }
          }
        },
        {
          Sid       = "OnlyOurHosts"
          Effect    = "Deny"
          Action    = ["ec2:AttachVolume", "ec2:DetachVolume"]
          Resource  = "${local.ec2_arn_prefix}:instance/*"
          Condition = { StringNotEquals = { "ec2:ResourceTag/${local.cluster_tag_key}" = "owned" } }
        },
        # The disk of a stopped host can be taken off it, and put on another.
        {
          Sid       = "NotAControllersDisk"
          Effect    = "Deny"
          Action    = ["ec2:AttachVolume", "ec2:DetachVolume"]
          Resource  = "${local.ec2_arn_prefix}:volume/vol-*"
          Condition = { StringLike = { "ec2:ResourceTag/Name" = "${var.cluster_name}-controller-?" } }
        },
      ],
      [
        for key in var.disk_encryption_key[*] : {
          Sid       = "OurKeyThroughEBS"
          Effect    = "Allow"
          Action    = ["kms:CreateGrant", "kms:Decrypt", "kms:DescribeKey", "kms:GenerateDataKeyWithoutPlaintext", "kms:ReEncrypt*"]
          Resource  = key
          Condition = { StringLike = { "kms:ViaService" = "ec2.*" } }
        }
      ],
    )
  })
}
