description = "Flatcar hosts on Equinix Metal, formerly Packet. That service has closed."
provides    = "hosts"
aliases     = ["equinixmetal"]
include     = ["tags", "management-cidrs", "cloud-hosts", "route53", "metal-device", "flatcar-channel", "kubeadm"]

capabilities {
  cloud = "equinix"
}

setting "auth_token" {
  type                = string
  description         = "The project's API token."
  sensitive           = true
  default             = null
  default_description = "`METAL_AUTH_TOKEN`"
}

setting "project_id" {
  type        = string
  description = "The project that the hosts belong to."
}

setting "facility" {
  type        = string
  description = "The data centre."
  default     = "any"
}

setting "controller_type" {
  type        = string
  description = "The controllers' machine type."
  default     = "c3.small.x86"
}

setting "dns_zone" {
  type        = string
  description = "The zone in which `<cluster_name>` and `<cluster_name>-private` name the controllers."
}

setting "dns_provider" {
  type        = string
  description = "Who makes those records. With `manual`, you do, from the output `dns_records`."
  allowed     = ["route53", "manual"]
  default     = "route53"
}

setting "node_private_cidrs" {
  type        = list(string)
  description = "The project's private networks, from which the hosts accept all traffic."
  format      = "cidr"
}

block "worker_pool" {
  description  = "Workers of one kind."
  label_format = "name"
  include      = ["host-pool", "metal-device", "node-labels", "tags", "flatcar-channel"]

  setting "node_type" {
    type        = string
    description = "The machine type."
    default     = "c3.small.x86"
  }

  setting "facility" {
    type                = string
    description         = "The data centre."
    default             = settings.facility
    default_description = "the cluster's"
  }

  setting "disable_bgp" {
    type        = bool
    description = "Makes no BGP sessions, which `metallb` would need."
    default     = false
  }

  legacy "setup_raid" { ignored = "spare disks are left raw, for `rook-ceph` or `openebs`" }
  legacy "setup_raid_hdd" { ignored = "spare disks are left raw, for `rook-ceph` or `openebs`" }
  legacy "setup_raid_ssd" { ignored = "spare disks are left raw, for `rook-ceph` or `openebs`" }
  legacy "setup_raid_ssd_fs" { ignored = "spare disks are left raw, for `rook-ceph` or `openebs`" }
}

check {
  condition     = false
  error_message = "Equinix Metal (Packet) has closed: this cluster validates and renders, but applies only if you bring a provider and a service for it"
  help          = "for machines of your own, use the `bare-metal` platform"
  severity      = "warning"
}

component "flatcar-linux-update-operator" {}

legacy "dns.zone" { renamed_to = "dns_zone" }
legacy "dns.provider.route53.zone_id" { renamed_to = "dns_zone_id" }
legacy "dns.provider.route53.aws_creds_path" { ignored = "set AWS_SHARED_CREDENTIALS_FILE" }

legacy "dns.provider.manual" {
  renamed_to = "dns_provider"
  value      = "manual"
}

legacy "dns.provider" {
  when       = old == "cloudflare"
  renamed_to = "dns_provider"
  value      = "manual"
  warning    = "stackctl makes no Cloudflare records; make them from the output `dns_records`"
}

legacy "dns.provider" {
  when       = can(lower(old))
  renamed_to = "dns_provider"
}

legacy "dns.provider.route53" { ignored = "Route 53 is the default" }

legacy "node_private_cidr" {
  renamed_to = "node_private_cidrs"
  value      = [old]
}
