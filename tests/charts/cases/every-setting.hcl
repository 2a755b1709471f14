# Every entry in one cluster, with the settings that its example leaves out.

locals {
  nodes       = { "example.com/pool" = "system" }
  affinity    = [{ key = "example.com/pool", operator = "In", values = ["system"] }]
  tolerations = [{ key = "example.com/pool", operator = "Exists", effect = "NoExecute", toleration_seconds = 30 }]
  role        = "arn:aws:iam::123456789012:role/example"
}

component "aws-cloud-controller-manager" {}

component "aws-ebs-csi-driver" {
  role_arn         = local.role
  volume_type      = "st1"
  volume_expansion = false
  tolerations      = local.tolerations
  node_affinity    = local.affinity
}

component "aws-load-balancer-controller" {
  role_arn              = local.role
  region                = "eu-central-1"
  vpc_id                = "vpc-0123456789abcdef0"
  scheme                = "internal"
  target_type           = "ip"
  default_ingress_class = true
  service_monitor       = true
  # Without it, the chart makes a new certificate at each render.
  use_cert_manager = true
}

component "azure-disk-storage" {
  resource_group        = "example-disks"
  disk_type             = "PremiumV2_LRS"
  default_storage_class = false
  reclaim_policy        = "Delete"
}

component "calico" {
  pod_cidr                = "10.2.0.0/16"
  mtu                     = 9001
  ip_autodetection_method = "cidr=10.0.0.0/16,10.1.0.0/16"
}

component "cert-manager" {
  email           = "ops@example.com"
  service_monitor = true
}

component "cilium" {
  pod_cidr = "10.2.0.0/16"
  mtu      = 9001
  hubble   = true
}

component "cluster-autoscaler" {
  kubernetes_version = "1.34"
  service_monitor    = true
}

component "contour" {
  service_annotations = { "example.com/internal" = "true" }
  service_monitor     = true
  scrape_interval     = "10s"
  tolerations         = local.tolerations
  node_affinity       = local.affinity
}

component "dex" {
  ingress_host                = "dex.example.com"
  service_monitor             = true
  google_service_account_file = "google-key.json"

  connector "google" {
    client_id      = "007"
    client_secret  = "a $ecret: with {{ braces }}"
    admin_email    = "admin@example.com"
    hosted_domains = ["example.com"]
  }

  connector "corporate" {
    type          = "oidc"
    issuer        = "https://login.example.com"
    client_id     = "dex"
    client_secret = "the-corporate-secret"
    extra_config  = { insecureEnableGroups = true }
  }

  client "headlamp" {
    secret        = "the-headlamp-secret"
    redirect_uris = ["https://headlamp.example.com/oidc-callback"]
  }
}

component "external-dns" {
  provider        = "cloudflare"
  zone_id         = "0123456789abcdef"
  sources         = ["ingress", "service"]
  policy          = "sync"
  secret_env      = { CF_API_TOKEN = "the-cloudflare-token" }
  service_monitor = true
}

component "flannel" {
  pod_cidr = "10.2.0.0/16"
  mtu      = 9001
}

component "flatcar-linux-update-operator" {
  node_selector = local.nodes
}

component "headlamp" {
  ingress_host       = "headlamp.example.com"
  oidc_issuer_url    = "https://dex.example.com"
  oidc_client_id     = "headlamp"
  oidc_client_secret = "the-headlamp-secret"
}

component "inspektor-gadget" {
  node_selector = local.nodes
  tolerations   = local.tolerations
}

component "metallb" {
  address_pools            = { public = ["192.0.2.16/28"], private = ["198.51.100.10-198.51.100.20"] }
  controller_node_selector = local.nodes
  speaker_node_selector    = local.nodes
  controller_tolerations   = local.tolerations
  speaker_tolerations      = local.tolerations
  service_monitor          = true

  peer "router" {
    address   = "192.0.2.1"
    peer_asn  = 64501
    local_asn = 64500
    multihop  = true
    password  = "the-session-password"
  }
}

component "metrics-server" {
  verify_kubelet_certificates = false
  service_monitor             = true
}

component "node-problem-detector" {
  custom_monitors = [jsonencode({ plugin = "kmsg", source = "example", rules = [] })]
  service_monitor = true
}

component "openebs" {}

component "prometheus-operator" {
  storage_class             = "ebs-sc"
  scrape                    = ["etcd", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet"]
  node_selector             = local.nodes
  tolerations               = local.tolerations
  prometheus_ingress_host   = "prometheus.example.com"
  prometheus_public         = true
  alertmanager_external_url = "https://alerts.example.com"
  alertmanager_config       = yamlencode({ route = { receiver = "nobody" }, receivers = [{ name = "nobody" }] })
  grafana_ingress_host      = "grafana.example.com"
  grafana_admin_password    = "the-grafana-password"
  grafana_secret_env        = { GF_SMTP_PASSWORD = "the-mail-password" }
}

component "rook" {
  tolerations     = local.tolerations
  service_monitor = true
}

component "ceph-csi-drivers" {
  node_affinity = local.affinity
}

component "rook-ceph" {
  monitor_count   = 1
  replica_count   = 1
  device_filter   = "^sd[b-d]"
  metadata_device = "nvme0n1"
  toolbox         = true
  resources       = { osd = { limits = { memory = "8Gi" } } }
  tolerations     = local.tolerations
  node_affinity   = local.affinity
  service_monitor = true
}

component "traefik" {
  service_type    = "NodePort"
  node_selector   = local.nodes
  tolerations     = local.tolerations
  service_monitor = true
}

component "velero" {
  bucket          = "example-backups"
  prefix          = "production"
  region          = "home"
  s3_url          = "https://s3.example.com"
  credentials     = "[default]\naws_access_key_id=example\naws_secret_access_key=the-bucket-secret\n"

  repository_password = "the-repository-secret"

  tolerations     = local.tolerations
  service_monitor = true
}
