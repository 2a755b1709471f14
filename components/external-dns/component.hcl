description = "Keeps DNS records in step with the cluster's Ingresses and Services."
namespace   = "external-dns"
include     = ["service-monitor", "aws-role"]
depends_on  = settings.service_monitor ? ["prometheus-operator"] : []

chart {
  repository = "https://kubernetes-sigs.github.io/external-dns/"
  name       = "external-dns"
  version    = "1.21.1"
}

setting "provider" {
  type        = string
  description = "The DNS service, by ExternalDNS's name for it: `aws`, `cloudflare`, `google` and so on."
  default     = "aws"
}

setting "domains" {
  type        = list(string)
  description = "The domains that it may change. All that it can reach if empty."
  default     = []
}

setting "zone_id" {
  type        = string
  description = "The one zone that it may change."
  default     = null
}

setting "sources" {
  type        = list(string)
  description = "The kinds that records are made for, such as `ingress`, `service` and `contour-httpproxy`."
  default     = ["ingress"]
}

setting "policy" {
  type        = string
  description = "Whether it also deletes records (`sync`), or only writes them."
  allowed     = ["upsert-only", "sync"]
  default     = "upsert-only"
}

setting "owner_id" {
  type                = string
  description         = "Marks the records as this cluster's. It must differ between clusters that share a zone."
  default             = cluster.name
  default_description = "the cluster's name"
}

setting "aws_zone_type" {
  type        = string
  description = "Which Route 53 zones it looks at."
  allowed     = ["public", "private"]
  default     = "public"
}

setting "aws_access_key_id" {
  type        = string
  description = "An access key for Route 53, where no role can be used."
  sensitive   = true
  default     = null
}

setting "aws_secret_access_key" {
  type        = string
  description = "That key's secret."
  sensitive   = true
  default     = null
}

setting "secret_env" {
  type        = map(string)
  description = "Another provider's credentials, as the environment variables that it reads, such as `CF_API_TOKEN`."
  sensitive   = true
  default     = {}
}

derived "credentials" {
  value = {
    for name, value in merge({ AWS_ACCESS_KEY_ID = settings.aws_access_key_id, AWS_SECRET_ACCESS_KEY = settings.aws_secret_access_key }, settings.secret_env) :
    name => value if value != null
  }
}

derived "credentials_checksum" {
  value = sha256(jsonencode(settings.credentials))
}

check {
  condition     = (settings.aws_access_key_id == null) == (settings.aws_secret_access_key == null)
  error_message = "`aws_access_key_id` and `aws_secret_access_key` go together"
  help          = "set both, or neither to use a role"
}

check {
  condition     = settings.provider != "aws" || !contains(["aws", "eks", "aks", "packet", "bare-metal"], cluster.platform) || settings.role_arn != null || length(settings.credentials) > 0
  error_message = "${component.name} has no credentials for Route 53, and pods get none from their node"
  help          = "set `role_arn` on eks, or else `aws_access_key_id` and `aws_secret_access_key`"
  severity      = "warning"
}

legacy "metrics" { ignored = "metrics are always served; `service_monitor = true` has Prometheus scrape them" }
legacy "aws.zone_id" { renamed_to = "zone_id" }
legacy "aws.zone_type" { renamed_to = "aws_zone_type" }
legacy "aws.aws_access_key_id" { renamed_to = "aws_access_key_id" }
legacy "aws.aws_secret_access_key" { renamed_to = "aws_secret_access_key" }
