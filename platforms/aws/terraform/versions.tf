terraform {
  required_version = ">= 1.10"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "6.46.0"
    }
    tls = {
      source  = "hashicorp/tls"
      version = "4.3.0"
    }
  }
}

provider "aws" {
  region                   = var.region
  profile                  = var.profile
  allowed_account_ids      = var.account_id == null ? null : [var.account_id]
  shared_credentials_files = var.credentials_file == null ? null : [var.credentials_file]

  default_tags {
    tags = var.tags
  }
}
