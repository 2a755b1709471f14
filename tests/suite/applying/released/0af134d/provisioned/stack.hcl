backend "local" {}

cluster "./platform" {
  terraform_files = ["own.tf"]
  size            = 3
}
