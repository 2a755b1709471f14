variable "domain" {
  type    = string
  default = "example.com"
}

variable "staging_database_password" {
  type      = string
  sensitive = true
}

variable "production_database_password" {
  type      = string
  sensitive = true
}
