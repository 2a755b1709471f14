resource "terraform_data" "own" { input = terraform_data.cluster.id }
