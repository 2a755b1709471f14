# Terraform's state stays in .stackctl/ on this machine, until you give it a shared home. CI needs one.
# backend "s3" {
#   bucket = "A-BUCKET-OF-YOURS"
#   key    = "stackctl/stack.tfstate"
#   region = "eu-central-1"
# }

variable "account_id" {
  type        = string
  description = "The 12 digits of the AWS account, which `aws sts get-caller-identity` shows. Credentials for another are refused."
}

variable "ssh_public_key" {
  type        = string
  description = "The text of your SSH public key, as in ~/.ssh/id_ed25519.pub. stackctl logs in to the hosts with its private half."
}

variable "management_cidrs" {
  type        = list(string)
  description = "The networks that may reach the API and SSH: your office, VPN and CI. `curl https://checkip.amazonaws.com` shows this machine's address; add /32."
}

# Billed by the hour: each host, its public address, and the API's two load balancers. Billed by size: disks.
cluster "aws" {
  cluster_name     = "production"
  region           = "eu-central-1"
  account_id       = var.account_id
  ssh_pubkeys      = [var.ssh_public_key]
  management_cidrs = var.management_cidrs

  # Three keep the API up when one fails, at three times the cost.
  controller_count = 1

  worker_pool "general" {
    instance_type = "t3.medium"
    count         = 2
  }

  # The default storage class. A volume outlives its claim and the cluster, and is billed until you delete it.
  enable_csi = true
  component "aws-ebs-csi-driver" {}

  component "metrics-server" {}
}
