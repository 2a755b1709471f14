# The settings of lokoctl's components, spelt as lokoctl spelt them.

component "aws-ebs-csi-driver" {
  enable_default_storage_class = false
  enable_volume_scheduling     = true
  enable_volume_resizing       = false
  enable_volume_snapshot       = true
  reclaim_policy               = "Delete"

  tolerations {
    operator = "Exists"
  }

  node_affinity {
    key      = "example.com/storage"
    operator = "Exists"
  }
}

component "cert-manager" {
  email     = "ops@example.com"
  namespace = "cert-manager"
}

component "cluster-autoscaler" {
  cluster_name               = "example"
  provider                   = "packet"
  apiserver                  = "example.example.com"
  worker_pool                = "general"
  min_workers                = 1
  max_workers                = 4
  scale_down_unneeded_time   = "5m"
  scale_down_delay_after_add = "6m"
  scale_down_unready_time    = "7m"

  packet {
    project_id     = "00000000-0000-0000-0000-000000000000"
    facility       = "ams1"
    worker_type    = "c3.small.x86"
    worker_channel = "stable"
  }
}

component "contour" {
  enable_monitoring = true
  service_type      = "ClusterIP"

  envoy {
    metrics_scrape_interval = "15s"
  }

  node_affinity {
    key      = "example.com/pool"
    operator = "In"
    values   = ["edge"]
  }

  node_affinity {
    key      = "example.com/public"
    operator = "Exists"
  }

  toleration {
    key                = "example.com/pool"
    operator           = "Equal"
    value              = "edge"
    effect             = "NoExecute"
    toleration_seconds = 60
  }
}

component "dex" {
  ingress_host               = "dex.example.com"
  issuer_host                = "https://dex.example.com"
  certmanager_cluster_issuer = "letsencrypt-staging"
  gsuite_json_config_path    = "google-key.json"

  connector "github" {
    id   = "github"
    name = "GitHub"

    config {
      client_id       = "github-client"
      client_secret   = "the-github-secret"
      redirect_uri    = "https://dex.example.com/callback"
      team_name_field = "slug"

      org {
        name  = "example"
        teams = ["platform"]
      }

      org {
        name  = "example-labs"
        teams = []
      }
    }
  }

  connector "oidc" {
    id   = "corporate"
    name = "Corporate"

    config {
      client_id     = "corporate-client"
      client_secret = "the-corporate-secret"
      redirect_uri  = "https://dex.example.com/callback"
      issuer        = "https://login.example.com"
    }
  }

  connector "google" {
    id   = "google"
    name = "Google"

    config {
      client_id      = "google-client"
      client_secret  = "the-google-secret"
      redirect_uri   = "https://dex.example.com/callback"
      admin_email    = "admin@example.com"
      hosted_domains = ["example.com"]
    }
  }

  static_client {
    id            = "clusterauth"
    name          = "Cluster"
    secret        = "the-cluster-secret"
    redirect_uris = ["https://web.example.com/oidc-callback"]
  }
}

component "external-dns" {
  owner_id = "example"
  metrics  = true

  aws {
    zone_id               = "Z0000000EXAMPLE"
    zone_type             = "private"
    aws_access_key_id     = "the-key-id"
    aws_secret_access_key = "the-key-secret"
  }
}

component "inspektor-gadget" {
  enable_traceloop = true
}

component "metallb" {
  address_pools             = { default = ["192.0.2.16/28"] }
  controller_node_selectors = { "example.com/pool" = "system" }
  speaker_node_selectors    = { "example.com/pool" = "edge" }

  controller_toleration {
    operator = "Exists"
  }

  speaker_toleration {
    key    = "example.com/pool"
    value  = "edge"
    effect = "NoSchedule"
  }
}

component "openebs-operator" {
  ndm_selector_label = "example.com/storage"
  ndm_selector_value = "true"
}

component "openebs-storage-class" {
  storage-class "single" {
    replica_count  = 1
    default        = true
    disks          = ["blockdevice-0"]
    reclaim_policy = "Delete"
  }
}

component "prometheus-operator" {
  disable_webhooks  = true
  storage_class     = "single"
  prometheus_public = true

  monitor {
    etcd       = false
    kube_proxy = false
  }

  coredns {
    selector = { "k8s-app" = "coredns" }
  }

  grafana {
    admin_password = "the-grafana-password"
    secret_env     = { GF_SMTP_PASSWORD = "the-mail-password" }

    ingress {
      host                       = "grafana.example.com"
      class                      = "contour"
      certmanager_cluster_issuer = "letsencrypt-staging"
    }
  }

  operator {
    node_selector = { "example.com/pool" = "system" }

    tolerations {
      operator = "Exists"
    }

    admission_webhook_tolerations {
      operator = "Exists"
    }
  }

  prometheus {
    metrics_retention              = "14d"
    storage_size                   = "100Gi"
    external_labels                = { cluster = "example" }
    external_url                   = "https://prometheus.example.com/"
    node_selector                  = { "example.com/pool" = "monitoring" }
    watch_labeled_service_monitors = false
    watch_labeled_prometheus_rules = false

    ingress {
      host                       = "prometheus.example.com"
      class                      = "contour"
      certmanager_cluster_issuer = "letsencrypt-staging"
    }

    tolerations {
      key      = "example.com/monitoring"
      operator = "Exists"
    }
  }

  alertmanager {
    config        = "route: {receiver: nobody}\nreceivers: [{name: nobody}]\n"
    retention     = "360h"
    storage_size  = "5Gi"
    external_url  = "https://alerts.example.com"
    node_selector = { "example.com/pool" = "alerting" }

    tolerations {
      key      = "example.com/alerting"
      operator = "Exists"
    }
  }
}

component "rook" {
  enable_monitoring          = true
  node_selector              = { "example.com/storage" = "true" }
  agent_toleration_key       = "example.com/storage"
  agent_toleration_effect    = "NoSchedule"
  discover_toleration_key    = "example.com/storage"
  discover_toleration_effect = "NoSchedule"
  csi_plugin_node_selector   = { "example.com/storage" = "true" }

  toleration {
    operator = "Exists"
  }

  csi_plugin_toleration {
    operator = "Exists"
  }
}

component "rook-ceph" {
  monitor_count   = 3
  enable_toolbox  = true
  device_filter   = ".*"
  metadata_device = "md127"

  storage_class {
    enable         = false
    default        = false
    reclaim_policy = "Delete"
  }

  node_affinity {
    key      = "example.com/storage"
    operator = "Exists"
  }

  toleration {
    operator = "Exists"
  }

  resources {
    osd {
      requests {
        cpu    = "2"
        memory = "4Gi"
      }
      limits {
        memory = "8Gi"
      }
    }

    mds {
      requests {
        cpu = "1"
      }
    }

    mgr_sidecar {
      requests {
        cpu = "50m"
      }
    }
  }
}

component "velero" {
  provider = "azure"

  metrics {
    enabled         = true
    service_monitor = true
  }

  azure {
    subscription_id = "00000000-0000-0000-0000-000000000001"
    tenant_id       = "00000000-0000-0000-0000-000000000002"
    client_id       = "00000000-0000-0000-0000-000000000003"
    client_secret   = "the-azure-secret"
    resource_group  = "disks"

    backup_storage_location {
      name            = "default"
      resource_group  = "backups"
      storage_account = "examplebackups"
      bucket          = "velero"
    }

    volume_snapshot_location {
      name           = "default"
      resource_group = "snapshots"
      api_timeout    = "5m"
    }
  }
}

component "web-ui" {
  ingress {
    host                       = "web.example.com"
    class                      = "contour"
    certmanager_cluster_issuer = "letsencrypt-staging"
  }

  oidc {
    client_id     = "clusterauth"
    client_secret = "the-cluster-secret"
    issuer_url    = "https://dex.example.com"
  }
}
