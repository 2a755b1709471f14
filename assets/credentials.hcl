# Where each provider can find credentials. If a cluster needs the provider and none of these is
# there, stackctl says so before Terraform starts. Only their presence is checked.

provider "hashicorp/aws" {
  backend  = "s3"
  cloud    = "AWS"
  settings = ["aws_creds_path", "credentials_file", "profile"]
  files    = [".aws/credentials", ".aws/config"]
  variables = [
    "AWS_ACCESS_KEY_ID",
    "AWS_CONFIG_FILE",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_EC2_METADATA_DISABLED=false",
    "AWS_PROFILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
  ]
  help = "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; to use the role of an EC2 instance, set AWS_EC2_METADATA_DISABLED=false"
}

provider "hashicorp/azurerm" {
  cloud = "Azure"
  files = [".azure/azureProfile.json"]
  variables = [
    "ARM_CLIENT_ID",
    "ARM_CLIENT_ID_FILE_PATH",
    "ARM_USE_AKS_WORKLOAD_IDENTITY",
    "ARM_USE_MSI",
    "AZURE_CONFIG_DIR",
  ]
  help = "run `az login`, or set ARM_CLIENT_ID, ARM_CLIENT_SECRET and ARM_TENANT_ID"
}

provider "equinix/equinix" {
  cloud     = "Equinix Metal"
  settings  = ["auth_token"]
  variables = ["METAL_AUTH_TOKEN", "PACKET_AUTH_TOKEN"]
  help      = "set `auth_token`, or METAL_AUTH_TOKEN"
}

# Programs that a platform's kubeconfig runs to log in.
login_programs = { eks = "aws" }
