locals {
  # The controllers, in the shape of a worker pool.
  pools = merge(var.worker_pool, {
    controller = {
      count                   = var.controller_count
      node_type               = var.controller_type
      facility                = var.facility
      os_channel              = var.os_channel
      ipxe_script_url         = var.ipxe_script_url
      reservation_ids         = var.reservation_ids
      reservation_ids_default = var.reservation_ids_default
      disable_bgp             = true
      labels                  = {}
      taints                  = {}
      tags                    = {}
    }
  })

  hosts = merge([
    for name, pool in local.pools : {
      for index in range(pool.count) : "${name}-${index}" => merge(pool, {
        pool  = name
        index = index
        role  = name == "controller" ? "controller" : "worker"
      })
    }
  ]...)

  # The hosts stand on the open internet, with no security groups in front of them.
  firewall = templatefile("${path.module}/firewall.tftpl", {
    management_cidrs = var.management_cidrs
    trusted_cidrs    = concat(var.node_private_cidrs, [var.pod_cidr])
  })

  ignition = jsonencode({
    ignition = { version = "3.3.0" }
    passwd   = { users = [{ name = "core", sshAuthorizedKeys = distinct([for key in var.ssh_pubkeys : trimspace(key)]) }] }
    storage = {
      files = [{
        path      = "/var/lib/iptables/rules-save"
        overwrite = true
        contents  = { source = "data:;base64,${base64encode(local.firewall)}" }
      }]
    }
    systemd = {
      units = [
        { name = "iptables-restore.service", enabled = true },
        { name = "locksmithd.service", mask = true },
      ]
    }
  })

  controllers  = [for name, host in local.hosts : equinix_metal_device.host[name] if host.role == "controller"]
  public_name  = lower("${var.cluster_name}.${trimsuffix(var.dns_zone, ".")}")
  private_name = lower("${var.cluster_name}-private.${trimsuffix(var.dns_zone, ".")}")

  dns_records = {
    (local.public_name)  = local.controllers[*].access_public_ipv4
    (local.private_name) = local.controllers[*].access_private_ipv4
  }
}

resource "equinix_metal_device" "host" {
  for_each = local.hosts

  project_id       = var.project_id
  hostname         = "${var.cluster_name}-${each.key}"
  plan             = each.value.node_type
  facilities       = [each.value.facility]
  billing_cycle    = "hourly"
  operating_system = each.value.ipxe_script_url == "" ? "flatcar_${each.value.os_channel}" : "custom_ipxe"
  ipxe_script_url  = each.value.ipxe_script_url == "" ? null : each.value.ipxe_script_url
  user_data        = local.ignition
  tags             = [for key, value in merge(var.tags, each.value.tags) : "${key}:${value}"]

  hardware_reservation_id = one(compact([
    lookup(each.value.reservation_ids, "${each.value.role}-${each.value.index}", each.value.reservation_ids_default)
  ]))

  # The firewall covers IPv4 only, so the hosts get no IPv6 address.
  dynamic "ip_address" {
    for_each = ["public_ipv4", "private_ipv4"]

    content {
      type = ip_address.value
    }
  }

  lifecycle {
    ignore_changes = [operating_system, user_data]
  }
}

resource "equinix_metal_bgp_session" "host" {
  for_each = { for name, host in local.hosts : name => host if !host.disable_bgp }

  device_id      = equinix_metal_device.host[each.key].id
  address_family = "ipv4"
}

output "hosts" {
  value = [
    for name, host in local.hosts : {
      name            = name
      role            = host.role
      pool            = host.role == "worker" ? host.pool : null
      address         = equinix_metal_device.host[name].access_public_ipv4
      private_address = equinix_metal_device.host[name].access_private_ipv4
      ssh_user        = "core"
      ssh_port        = 22
      labels          = host.labels
      taints          = host.taints
      resource        = "equinix_metal_device.host[${jsonencode(name)}]"

      authorized_keys       = distinct([for key in var.ssh_pubkeys : trimspace(key)])
      first_authorized_keys = try(jsondecode(nonsensitive(sensitive(equinix_metal_device.host[name].user_data))).passwd.users[0].sshAuthorizedKeys, [])
    }
  ]
}

output "api_endpoint" {
  value = "${local.private_name}:6443"
}

output "public_api_endpoint" {
  value = "${local.public_name}:6443"
}

output "dns_records" {
  value = local.dns_records
}
