component "web" {
  source = "app"

  container "nginx" {
    image = "nginx:1.27"
    port "http" { container_port = 80 }
  }

  service "web" {}
}
