variable "cluster_name" {
  description = "The name of the cluster, its user and its context in the kubeconfig."
  type        = string
}

locals {
  validity_hours = 10 * 365 * 24
  renewal_hours  = 30 * 24

  # etcd has its own, so that no certificate of the API's opens the store.
  authorities = toset(["kubernetes", "etcd"])

  certificates = {
    api-server         = { authority = "kubernetes", group = null, uses = ["server_auth"] }
    admin              = { authority = "kubernetes", group = "system:masters", uses = ["client_auth"] }
    controller-manager = { authority = "kubernetes", group = "system:masters", uses = ["client_auth"] }
    etcd               = { authority = "etcd", group = null, uses = ["server_auth", "client_auth"] }
  }

  kubeconfig_users = ["admin", "controller-manager"]
}

resource "tls_private_key" "authority" {
  for_each = local.authorities

  algorithm   = "ECDSA"
  ecdsa_curve = "P256"
}

resource "tls_self_signed_cert" "authority" {
  for_each = local.authorities

  private_key_pem       = tls_private_key.authority[each.key].private_key_pem
  is_ca_certificate     = true
  allowed_uses          = ["cert_signing", "digital_signature"]
  validity_period_hours = local.validity_hours
  early_renewal_hours   = local.renewal_hours

  subject {
    common_name = "${each.key}-authority"
  }
}

resource "tls_private_key" "leaf" {
  for_each = local.certificates

  algorithm   = "ECDSA"
  ecdsa_curve = "P256"
}

resource "tls_cert_request" "leaf" {
  for_each = local.certificates

  private_key_pem = tls_private_key.leaf[each.key].private_key_pem
  dns_names       = contains(each.value.uses, "server_auth") ? ["localhost"] : null
  ip_addresses    = contains(each.value.uses, "server_auth") ? ["127.0.0.1"] : null

  subject {
    common_name  = each.key
    organization = each.value.group
  }
}

resource "tls_locally_signed_cert" "leaf" {
  for_each = local.certificates

  cert_request_pem      = tls_cert_request.leaf[each.key].cert_request_pem
  ca_private_key_pem    = tls_private_key.authority[each.value.authority].private_key_pem
  ca_cert_pem           = tls_self_signed_cert.authority[each.value.authority].cert_pem
  allowed_uses          = concat(["digital_signature"], each.value.uses)
  validity_period_hours = local.validity_hours
  early_renewal_hours   = local.renewal_hours
}

resource "tls_private_key" "service_account" {
  algorithm   = "ECDSA"
  ecdsa_curve = "P256"
}

locals {
  kubeconfigs = {
    for user in local.kubeconfig_users : user => yamlencode({
      apiVersion      = "v1"
      kind            = "Config"
      current-context = var.cluster_name
      contexts = [{
        name    = var.cluster_name
        context = { cluster = var.cluster_name, user = "${var.cluster_name}-${user}" }
      }]
      clusters = [{
        name = var.cluster_name
        cluster = {
          # stackctl adds the port, which it chooses each time that it starts the API server.
          server                     = "https://127.0.0.1"
          certificate-authority-data = base64encode(tls_self_signed_cert.authority["kubernetes"].cert_pem)
        }
      }]
      users = [{
        name = "${var.cluster_name}-${user}"
        user = {
          client-certificate-data = base64encode(tls_locally_signed_cert.leaf[user].cert_pem)
          client-key-data         = base64encode(tls_private_key.leaf[user].private_key_pem)
        }
      }]
    })
  }

  files = merge(
    { for name in local.authorities : "${name}-authority.crt" => tls_self_signed_cert.authority[name].cert_pem },
    { for name in keys(local.certificates) : "${name}.crt" => tls_locally_signed_cert.leaf[name].cert_pem },
    { for name in keys(local.certificates) : "${name}.key" => tls_private_key.leaf[name].private_key_pem },
    { for user in local.kubeconfig_users : "${user}.kubeconfig" => local.kubeconfigs[user] },
    { "service-account.key" = tls_private_key.service_account.private_key_pem },
  )
}

resource "local_sensitive_file" "pki" {
  for_each = toset(keys(local.files))

  filename             = "${path.module}/pki/${each.key}"
  content              = local.files[each.key]
  file_permission      = "0600"
  directory_permission = "0700"
}
