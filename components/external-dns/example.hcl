component "external-dns" {
  domains  = ["example.com"]
  role_arn = "arn:aws:iam::123456789012:role/external-dns"
}
