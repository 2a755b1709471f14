component "metrics-server" {}
