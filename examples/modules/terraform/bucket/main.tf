variable "name" {
  type = string
}

# It stands for a cloud's bucket, so that the example needs no account.
resource "terraform_data" "bucket" {
  input = var.name
}

output "url" {
  description = "Where the bucket is."
  value       = "s3://${terraform_data.bucket.output}"
}
