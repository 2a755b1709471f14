locals {
  # What each host was made with, which a later change of its user data does not reach. Only public keys are taken from it.
  first_user_data = { for name, host in aws_instance.host : name => nonsensitive(sensitive(host.user_data)) }
}

output "hosts" {
  value = [
    for name, host in local.hosts : {
      name            = name
      role            = host.role
      pool            = host.role == "worker" ? host.pool : null
      address         = var.private_endpoint ? aws_instance.host[name].private_ip : aws_instance.host[name].public_ip
      private_address = aws_instance.host[name].private_ip
      other_names     = compact([aws_instance.host[name].private_dns, aws_instance.host[name].public_dns, aws_instance.host[name].public_ip])
      provider_id     = "aws:///${aws_instance.host[name].availability_zone}/${aws_instance.host[name].id}"
      ssh_user        = host.os_channel == null ? "admin" : "core"
      ssh_port        = 22
      labels          = merge(host.labels, { for key in ["stackctl/system"] : key => "flatcar" if host.os_channel != null })
      taints          = host.taints
      resource        = "aws_instance.host[${jsonencode(name)}]"

      host_key        = try("ssh-ed25519 ${regex("ssh-ed25519(?: |%20)([A-Za-z0-9+/=]+)(?: |%20)host-key", local.first_user_data[name])[0]}", null)
      authorized_keys = local.ssh_keys[host.pool]
      first_authorized_keys = try(
        yamldecode(local.first_user_data[name]).ssh_authorized_keys,
        jsondecode(local.first_user_data[name]).passwd.users[0].sshAuthorizedKeys,
        [],
      )
    }
  ]
}

output "api_endpoint" {
  value = "${lower(aws_lb.cluster["internal"].dns_name)}:${local.api_port}"
}

output "public_api_endpoint" {
  value = "${lower(coalesce(one(aws_route53_record.api[*].name), local.users_load_balancer.dns_name))}:${local.api_port}"
}

output "cloud_provider" {
  value = "external"
}

output "vpc_id" {
  value = local.cluster_network.vpc_id
}

output "subnet_ids" {
  value = local.cluster_network.subnet_ids
}

output "node_security_group_id" {
  value = aws_security_group.node.id
}

output "worker_role_name" {
  value = aws_iam_role.host["worker"].name
}
