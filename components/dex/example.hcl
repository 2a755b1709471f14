component "dex" {
  ingress_host = "dex.example.com"

  connector "github" {
    client_id     = "0123456789abcdef"
    client_secret = "pass-this-in-a-sensitive-variable"
    organizations = { example = ["platform"] }
  }

  client "kubelogin" {
    redirect_uris = ["http://localhost:8000"]
  }
}
