description = "Keeps DNS records in step with the cluster's Ingresses and Services."
namespace   = "external-dns"
include     = ["service-monitor", "aws-role", "cloud-identity"]
depends_on  = settings.service_monitor ? ["prometheus-operator"] : []

chart {
  repository = "https://kubernetes-sigs.github.io/external-dns/"
  name       = "external-dns"
  version    = "1.21.1"
}

setting "provider" {
  type        = string
  description = "The DNS service, by ExternalDNS's name for it: `aws`, `cloudflare`, `google` and so on."
  default     = cluster.capabilities.cloud == "google" ? "google" : "aws"

  default_description = "`google` on Google Cloud, else `aws`"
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

setting "resource_group" {
  type        = string
  description = "For azure on aks: the resource group of the zones, in the cluster's subscription."
  default     = null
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

# As the chart names it.
derived "service_account_name" {
  value = strcontains(component.release_name, "external-dns") ? component.release_name : trimsuffix(substr("${component.release_name}-external-dns", 0, 63), "-")
}

derived "has_identity" {
  value = settings.provider == settings.identity_cloud && settings.role_arn == null && nonsensitive(length(settings.credentials) == 0) && (settings.provider != "azure" || settings.resource_group != null)
}

# A domain's own name, the names under it, and those of the records that say who owns it.
derived "record_names" {
  value = flatten([
    for domain in settings.domains : [for prefix in ["", "*.", "a-", "aaaa-", "cname-"] : "${prefix}${lower(trim(domain, "."))}"]
  ])
}

derived "route53_zones" {
  value = "${settings.arn_prefix}:route53:::hostedzone/${basename(coalesce(settings.zone_id, "*"))}"
}

derived "service_account_identity" {
  value = !settings.has_identity ? null : merge({ name = settings.service_account_name }, {
    aws = {
      policy = jsonencode({
        Version = "2012-10-17"
        Statement = [
          { Effect = "Allow", Action = ["route53:ListHostedZones"], Resource = "*" },
          { Effect = "Allow", Action = ["route53:ListResourceRecordSets", "route53:ListTagsForResources"], Resource = settings.route53_zones },
          merge({ Effect = "Allow", Action = ["route53:ChangeResourceRecordSets"], Resource = settings.route53_zones }, {
            for key in ["Condition"] :
            key => { "ForAllValues:StringLike" = { "route53:ChangeResourceRecordSetsNormalizedRecordNames" = settings.record_names } }
            if length(settings.domains) > 0
          }),
        ]
      })
    }
    azure = {
      roles = [
        { actions = ["Microsoft.Network/dnsZones/read"], scope = "resourceGroups/${coalesce(settings.resource_group, "-")}" },
        {
          actions = concat(
            ["Microsoft.Network/dnsZones/all/read", "Microsoft.Network/dnsZones/recordsets/read"],
            [for kind in ["A", "AAAA", "CNAME", "MX", "NS", "TXT"] : "Microsoft.Network/dnsZones/${kind}/*"],
          )
          scope = startswith(coalesce(settings.zone_id, "-"), "/") ? settings.zone_id : "resourceGroups/${coalesce(settings.resource_group, "-")}"
        },
      ]
    }
    google = {
      permissions = concat(
        ["dns.changes.create", "dns.changes.get", "dns.managedZones.list"],
        [for verb in ["create", "delete", "list", "update"] : "dns.resourceRecordSets.${verb}"],
      )
    }
  }[settings.provider])
}

# What Terraform made of it. On EKS the pods need to know nothing, so nothing waits for Terraform.
derived "granted_identity" {
  value = settings.has_identity && settings.provider != "aws" ? try(cluster.outputs.service_account_identities["${component.namespace}/${settings.service_account_name}"], null) : null
}

derived "all_service_account_annotations" {
  value = merge(settings.service_account_annotations, try(settings.granted_identity.annotations, {}))
}

derived "azure_config" {
  value = settings.provider != "azure" || settings.granted_identity == null ? null : jsonencode({
    tenantId                     = settings.granted_identity.tenant_id
    subscriptionId               = settings.granted_identity.subscription_id
    resourceGroup                = settings.resource_group
    useWorkloadIdentityExtension = true
  })
}

check {
  condition     = settings.resource_group == null || settings.has_identity && settings.provider == "azure"
  error_message = "`resource_group` is for the identity that ${component.name} gets on aks"
  help          = "set `provider = \"azure\"` and give it no credentials, or remove `resource_group`"
  setting       = "resource_group"
}

check {
  condition     = (settings.aws_access_key_id == null) == (settings.aws_secret_access_key == null)
  error_message = "`aws_access_key_id` and `aws_secret_access_key` go together"
  help          = "set both, or neither to use a role"
}

check {
  condition     = settings.provider != "aws" || cluster.capabilities.cloud == null || settings.has_identity || !settings.cloud_identity || settings.role_arn != null || length(settings.credentials) > 0
  error_message = "${component.name} has no credentials for Route 53, and pods get none from their node"
  help          = "set `aws_access_key_id` and `aws_secret_access_key`, or choose another `provider`"
  severity      = "warning"
}

legacy "metrics" { ignored = "metrics are always served; `service_monitor = true` has Prometheus scrape them" }
legacy "aws.zone_id" { renamed_to = "zone_id" }
legacy "aws.zone_type" { renamed_to = "aws_zone_type" }
legacy "aws.aws_access_key_id" { renamed_to = "aws_access_key_id" }
legacy "aws.aws_secret_access_key" { renamed_to = "aws_secret_access_key" }
