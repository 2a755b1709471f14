component "traefik" {
  replicas = 3
}
