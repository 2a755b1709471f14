locals {
  # The controllers, in the shape of a worker pool.
  pools = merge(var.worker_pool, {
    controller = {
      count         = var.controller_count
      instance_type = var.controller_type
      disk_size     = var.disk_size
      disk_type     = var.disk_type
      disk_iops     = var.disk_iops
      os_channel    = var.os_channel
      os_version    = var.os_version
      ssh_pubkeys   = []
      target_groups = []
      labels        = {}
      taints        = {}
      tags          = {}
    }
  })

  # Keyed by name, so that removing a pool moves no other host.
  hosts = merge([
    for name, pool in local.pools : {
      for index in range(pool.count) : "${name}-${index}" => merge(pool, {
        pool  = name
        index = index
        role  = name == "controller" ? "controller" : "worker"
      })
    }
  ]...)

  controllers = { for name, host in local.hosts : name => host if host.role == "controller" }

  architectures = {
    for name, type in data.aws_ec2_instance_type.pool :
    name => contains(type.supported_architectures, "arm64") ? "arm64" : "x86_64"
  }

  ssh_keys = {
    for name, pool in local.pools :
    name => distinct([for key in concat(var.ssh_pubkeys, pool.ssh_pubkeys) : trimspace(key)])
  }

  # A host's user data holds one secret: its own SSH host key, which lets stackctl know it from the
  # first login. Pods cannot read it. `host-key` marks the public half, for the outputs.
  host_keys = { for name, key in tls_private_key.host : name => "${trimspace(key.public_key_openssh)} host-key" }

  cloud_config = {
    for name, host in local.hosts : name => "#cloud-config\n# ${local.host_keys[name]}\n${yamlencode({
      ssh_authorized_keys = local.ssh_keys[host.pool]
      ssh_keys            = { ed25519_private = tls_private_key.host[name].private_key_openssh, ed25519_public = local.host_keys[name] }
    })}"
  }

  ignition = {
    for name, host in local.hosts : name => jsonencode({
      ignition = { version = "3.3.0" }
      passwd   = { users = [{ name = "core", sshAuthorizedKeys = local.ssh_keys[host.pool] }] }
      storage = {
        files = [
          { path = "/etc/ssh/ssh_host_ed25519_key", mode = 384, contents = { source = "data:;base64,${base64encode(tls_private_key.host[name].private_key_openssh)}" } },
          { path = "/etc/ssh/ssh_host_ed25519_key.pub", mode = 420, contents = { source = "data:,${replace(local.host_keys[name], " ", "%20")}" } },
        ]
      }
      # It would reboot hosts after an update, with no drain and all at once.
      systemd = { units = [{ name = "locksmithd.service", mask = true }] }
    })
  }

  target_group_members = merge([
    for name, host in local.hosts : {
      for arn in distinct(host.target_groups) : "${name} ${arn}" => { host = name, arn = arn }
    }
  ]...)

  # AWS refuses a lower rate, and any rate for another type.
  least_iops = { gp3 = 3000, io1 = 100, io2 = 100 }

  no_image        = "ami-00000000"
  debian_account  = "136693071363"
  flatcar_account = "075585003325"
}

data "aws_ec2_instance_type" "pool" {
  for_each = local.pools

  instance_type = each.value.instance_type
}

# The newest comes first. It may find none: Flatcar unpublishes old images, and hosts that exist need none.
data "aws_ami_ids" "pool" {
  for_each = local.pools

  owners = [each.value.os_channel == null ? local.debian_account : local.flatcar_account]
  # A pinned release must still be found once it is old.
  include_deprecated = true

  filter {
    name = "name"
    values = [
      each.value.os_channel == null
      ? "debian-12-${local.architectures[each.key] == "arm64" ? "arm64" : "amd64"}-*"
      : "Flatcar-${each.value.os_channel}-${each.value.os_version == "current" ? "" : "${each.value.os_version}-"}*"
    ]
  }

  filter {
    name   = "architecture"
    values = [local.architectures[each.key]]
  }
}

# What the user chose, as against the image that it means today. Only this replaces hosts.
resource "terraform_data" "system" {
  for_each = local.hosts

  triggers_replace = concat(
    [each.value.os_channel, each.value.os_version, local.architectures[each.value.pool]],
    [for kind in ["private"] : kind if var.private_endpoint],
  )
}

# Each of these stops or replaces all of a pool's hosts together, which stackctl allows only with --allow-replace.
resource "terraform_data" "all_nodes" {
  for_each = { for name, pool in local.pools : name => pool if pool.count > 0 }

  triggers_replace = { instance_type = each.value.instance_type, os_channel = each.value.os_channel, os_version = each.value.os_version }
}

resource "tls_private_key" "host" {
  for_each = local.hosts

  algorithm = "ED25519"
}

resource "aws_instance" "host" {
  for_each = local.hosts

  ami                  = try(data.aws_ami_ids.pool[each.value.pool].ids[0], local.no_image)
  instance_type        = each.value.instance_type
  user_data            = each.value.os_channel == null ? local.cloud_config[each.key] : local.ignition[each.key]
  iam_instance_profile = aws_iam_instance_profile.host[each.value.role].name
  subnet_id            = element(local.cluster_network.subnet_ids, each.value.index)

  # The subnets of a new VPC see to this themselves.
  associate_public_ip_address = var.subnet_ids == null ? null : !var.private_endpoint

  vpc_security_group_ids = concat(
    [aws_security_group.node.id],
    each.value.role == "controller" ? [aws_security_group.control_plane.id] : [],
  )

  root_block_device {
    encrypted   = true
    kms_key_id  = var.disk_encryption_key
    volume_size = each.value.disk_size
    volume_type = each.value.disk_type
    iops        = try(each.value.disk_iops >= local.least_iops[each.value.disk_type], false) ? each.value.disk_iops : null
    tags        = merge(each.value.tags, { Name = "${var.cluster_name}-${each.key}" })
  }

  metadata_options {
    http_endpoint = "enabled"
    http_tokens   = "required"
    # One hop keeps the host's role from pods, unless they use the host's network.
    http_put_response_hop_limit = 1
  }

  tags = merge(each.value.tags, local.cluster_tag, { Name = "${var.cluster_name}-${each.key}" })

  lifecycle {
    # A newer image or a new zone would replace hosts, and new user data would restart them all.
    # A stopped host reads as one that was given no public address.
    ignore_changes       = [ami, user_data, subnet_id, associate_public_ip_address]
    replace_triggered_by = [terraform_data.system[each.key]]

    postcondition {
      condition     = self.ami != local.no_image
      error_message = "There is no image for the new host ${each.key}. Flatcar unpublishes a release after nine months: add a pool with a newer os_version."
    }
  }
}

resource "aws_lb_target_group_attachment" "pool" {
  for_each = local.target_group_members

  target_group_arn = each.value.arn
  target_id        = aws_instance.host[each.value.host].id
}
