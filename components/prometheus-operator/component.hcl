description = "Prometheus, Alertmanager and Grafana, with dashboards and alerts for the cluster."
namespace   = "monitoring"
include     = ["ingress-client", "node-selector", "tolerations"]
aliases     = ["kube-prometheus-stack"]
timeout     = "10m"

chart {
  repository = "https://prometheus-community.github.io/helm-charts"
  name       = "kube-prometheus-stack"
  version    = "88.5.3"
}

setting "persistent" {
  type        = bool
  description = "Keep metrics and silences on volumes, which need a storage class. If false, they are lost with the pod."
  default     = true
}

setting "storage_class" {
  type        = string
  description = "The class of those volumes. The cluster's default if left out."
  default     = null
}

setting "scrape" {
  type                = set(string)
  description         = "The parts of Kubernetes to scrape besides the API server. Clouds hide their control plane, and kubeadm serves its metrics on loopback only."
  allowed             = ["etcd", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet"]
  default             = contains(cluster.capabilities.add_ons, "kube-proxy-metrics") ? ["kubelet", "kube-proxy"] : ["kubelet"]
  default_description = "`kubelet`, and on eks `kube-proxy`"
}

setting "coredns_selector" {
  type        = map(string)
  description = "The labels of the CoreDNS pods."
  default     = { k8s-app = "kube-dns" }
}

setting "admission_webhooks" {
  type        = bool
  description = "Refuse malformed alerting rules when they are applied."
  default     = true
}

setting "prometheus_retention" {
  type        = string
  description = "How long metrics are kept, such as `30d`."
  default     = "10d"
}

setting "prometheus_storage_size" {
  type        = string
  description = "The size of Prometheus's volume."
  default     = "50Gi"
}

setting "prometheus_external_labels" {
  type                = map(string)
  description         = "Labels added to the alerts and series that leave the cluster."
  default             = { cluster = cluster.name }
  default_description = "`cluster`, with the cluster's name"
}

setting "prometheus_ingress_host" {
  type        = string
  description = "Publishes Prometheus, which has no login, at this host name."
  default     = null
}

setting "prometheus_public" {
  type        = bool
  description = "Publish Prometheus though stackctl gives it no login: anybody may read it, or your ingress controller asks for one."
  default     = false
}

check {
  condition     = settings.prometheus_ingress_host == null || settings.prometheus_public
  error_message = "`prometheus_ingress_host` would publish Prometheus with no login"
  help          = "set `prometheus_public = true` if that is meant, or if your ingress controller asks for a login; else use Grafana, which has one"
  setting       = "prometheus_ingress_host"
}

setting "prometheus_external_url" {
  type                = string
  description         = "The address in Prometheus's links to itself."
  default             = settings.prometheus_ingress_host == null ? null : "https://${settings.prometheus_ingress_host}"
  default_description = "its Ingress's"
}

setting "prometheus_node_selector" {
  type                = map(string)
  description         = "The labels of the nodes that may run Prometheus."
  default             = settings.node_selector
  default_description = "`node_selector`"
}

setting "prometheus_tolerations" {
  type                = list(object({ key = optional(string), operator = optional(string), value = optional(string), effect = optional(string), toleration_seconds = optional(number) }))
  description         = "The taints that Prometheus tolerates."
  default             = settings.tolerations
  default_description = "`tolerations`"
}

setting "alertmanager_config" {
  type        = string
  description = "Alertmanager's whole configuration, as YAML. Without one, alerts go nowhere."
  sensitive   = true
  default     = null
}

setting "alertmanager_retention" {
  type        = string
  description = "How long Alertmanager remembers notifications and expired silences."
  format      = "duration"
  default     = "120h"
}

setting "alertmanager_storage_size" {
  type        = string
  description = "The size of Alertmanager's volume."
  default     = "2Gi"
}

setting "alertmanager_external_url" {
  type        = string
  description = "The address in Alertmanager's links to itself."
  default     = null
}

setting "alertmanager_node_selector" {
  type                = map(string)
  description         = "The labels of the nodes that may run Alertmanager."
  default             = settings.node_selector
  default_description = "`node_selector`"
}

setting "alertmanager_tolerations" {
  type                = list(object({ key = optional(string), operator = optional(string), value = optional(string), effect = optional(string), toleration_seconds = optional(number) }))
  description         = "The taints that Alertmanager tolerates."
  default             = settings.tolerations
  default_description = "`tolerations`"
}

setting "grafana_admin_password" {
  type        = string
  description = "The password of Grafana's `admin`. If left out, the cluster makes one up."
  sensitive   = true
  default     = null
}

setting "grafana_ingress_host" {
  type        = string
  description = "Publishes Grafana at this host name."
  default     = null
}

setting "grafana_secret_env" {
  type        = map(string)
  description = "Environment variables for Grafana, kept in a Secret."
  sensitive   = true
  default     = {}
}

derived "server_tolerations" {
  value = {
    for server, tolerations in { prometheus = settings.prometheus_tolerations, alertmanager = settings.alertmanager_tolerations } : server => [
      for toleration in tolerations :
      { for key, value in toleration : replace(key, "toleration_seconds", "tolerationSeconds") => value if value != null }
    ]
  }
}

derived "grafana_checksum" {
  value = sha256(jsonencode([settings.grafana_admin_password, settings.grafana_secret_env]))
}

check {
  condition     = settings.alertmanager_config == null || can(yamldecode(settings.alertmanager_config).route)
  error_message = "`alertmanager_config` is not YAML with a `route`"
  help          = "pass the text and not its path: file(\"alertmanager.yaml\")"
  setting       = "alertmanager_config"
}

check {
  condition     = can(regex("^([0-9]+(y|w|d|h|m|s|ms))+$", settings.prometheus_retention))
  error_message = "`prometheus_retention` is not a length of time"
  help          = "write it as \"12h\", \"30d\" or \"1y\""
  setting       = "prometheus_retention"
}

check {
  condition     = alltrue([for size in [settings.prometheus_storage_size, settings.alertmanager_storage_size] : can(regex("^[0-9]+([.][0-9]+)?([KMGTPE]i|[kMGTPE])?$", size))])
  error_message = "`prometheus_storage_size` and `alertmanager_storage_size` must be quantities"
  help          = "write them as \"500Mi\" or \"50Gi\""
}

legacy "disable_webhooks" {
  renamed_to = "admission_webhooks"
  value      = !old
}

legacy "monitor" {
  renamed_to = "scrape"
  value = [
    for part in ["etcd", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet"] : part
    if lookup(old, replace(part, "-", "_"), true)
  ]
}

legacy "coredns.selector" { renamed_to = "coredns_selector" }

legacy "grafana.admin_password" { renamed_to = "grafana_admin_password" }
legacy "grafana.secret_env" { renamed_to = "grafana_secret_env" }
legacy "grafana.ingress.host" { renamed_to = "grafana_ingress_host" }
legacy "grafana.ingress.class" { renamed_to = "ingress_class" }
legacy "grafana.ingress.certmanager_cluster_issuer" { renamed_to = "cluster_issuer" }

legacy "operator.node_selector" { renamed_to = "node_selector" }
legacy "operator.admission_webhook_tolerations" {
  repeated = true
  ignored  = "the webhook's jobs take `tolerations`"
}
legacy "operator.tolerations" {
  repeated   = true
  renamed_to = "tolerations"
}

legacy "prometheus.metrics_retention" { renamed_to = "prometheus_retention" }
legacy "prometheus.storage_size" { renamed_to = "prometheus_storage_size" }
legacy "prometheus.external_labels" { renamed_to = "prometheus_external_labels" }
legacy "prometheus.external_url" { renamed_to = "prometheus_external_url" }
legacy "prometheus.node_selector" { renamed_to = "prometheus_node_selector" }
legacy "prometheus.ingress.host" { renamed_to = "prometheus_ingress_host" }
legacy "prometheus.ingress.class" { ignored = "both Ingresses take `ingress_class`" }
legacy "prometheus.ingress.certmanager_cluster_issuer" { ignored = "both Ingresses take `cluster_issuer`" }
legacy "prometheus.watch_labeled_service_monitors" { ignored = "all are watched; narrow that with `prometheus.prometheusSpec.serviceMonitorSelector` in `values`" }
legacy "prometheus.watch_labeled_prometheus_rules" { ignored = "all are watched; narrow that with `prometheus.prometheusSpec.ruleSelector` in `values`" }
legacy "prometheus.tolerations" {
  repeated   = true
  renamed_to = "prometheus_tolerations"
}

legacy "alertmanager.config" { renamed_to = "alertmanager_config" }
legacy "alertmanager.retention" { renamed_to = "alertmanager_retention" }
legacy "alertmanager.storage_size" { renamed_to = "alertmanager_storage_size" }
legacy "alertmanager.external_url" { renamed_to = "alertmanager_external_url" }
legacy "alertmanager.node_selector" { renamed_to = "alertmanager_node_selector" }
legacy "alertmanager.tolerations" {
  repeated   = true
  renamed_to = "alertmanager_tolerations"
}
