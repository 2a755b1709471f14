component_set "shop" {
  component "database" {
    source     = "app"
    controller = "StatefulSet"
    namespace  = "shop"
    version    = "17.5"
    protect    = cluster.name == "production"
    depends_on = [component.aws-ebs-csi-driver]

    container "postgres" {
      image      = "postgres:17.5"
      env        = { POSTGRES_USER = "shop", PGDATA = "/data/postgres" }
      secret_env = { POSTGRES_PASSWORD = { secret = "database", key = "password" } }
      resources  = { requests = { cpu = "250m", memory = "512Mi" } }

      port "postgres" { container_port = 5432 }
      probe "readiness" { command = ["pg_isready", "--username", "shop"] }

      mount "data" {
        path         = "/data"
        volume_claim = "data"
      }
    }

    service "database" { headless = true }
    volume_claim "data" { size = local.environments[cluster.name].database_size }

    secret "database" {
      data = { password = cluster.name == "production" ? var.production_database_password : var.staging_database_password }
    }
  }

  component "shop" {
    source     = "app"
    namespace  = "shop"
    version    = local.environments[cluster.name].shop_version
    replicas   = local.environments[cluster.name].replicas
    depends_on = [component.contour, component.cert-manager]

    requires "database" { version = ">= 16, < 18" }

    container "web" {
      image      = "registry.example.com/shop:${local.environments[cluster.name].shop_version}"
      env        = { PGHOST = "database", PGUSER = "shop" }
      secret_env = { PGPASSWORD = { secret = "database", key = "password" } }
      resources  = { requests = { cpu = "100m", memory = "256Mi" }, limits = { memory = "512Mi" } }

      port "http" { container_port = 8080 }
      probe "readiness" { path = "/healthz" }
    }

    service "shop" {}

    ingress "shop" {
      host           = "shop.${cluster.name}.${var.domain}"
      cluster_issuer = "letsencrypt-production"
    }
  }

  component "expire-carts" {
    source     = "app"
    controller = "CronJob"
    namespace  = "shop"
    schedule   = "30 2 * * *"

    requires "shop" { version = ">= 2.7" }

    container "expire" {
      image      = "registry.example.com/shop:${local.environments[cluster.name].shop_version}"
      args       = ["expire-carts", "--older-than", "30d"]
      env        = { PGHOST = "database", PGUSER = "shop" }
      secret_env = { PGPASSWORD = { secret = "database", key = "password" } }
    }
  }
}
