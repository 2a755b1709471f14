# What eks, aks and gke have alike. Each declares the other settings itself, in its cloud's terms.

setting "cloud_identities" {
  type        = bool
  description = "Catalog entries that call the cloud get identities of their own, unless they say otherwise. It is off in a cluster that was made before they did, where they may use the nodes' role."
  default     = true
  recorded    = true

  unrecorded_default = contains(stored_outputs, "service_account_identities")
}

derived "kubernetes_minor" {
  value = try(regex("^1\\.[0-9]+", settings.kubernetes_version), null)
}

# The clouds on which the standard support of that version has ended.
derived "support_ended_on" {
  value = (
    settings.kubernetes_minor == null ? [] :
    tonumber(substr(settings.kubernetes_minor, 2, -1)) < 30 ? ["aws", "azure", "google"] :
    try(cluster.kubernetes_releases[settings.kubernetes_minor].ended_on, [])
  )
}

check {
  condition     = length(distinct([for account in settings.service_account : "${account.namespace}/${account.name}"])) == length(settings.service_account)
  error_message = "two `service_account` blocks name the same service account"
  help          = "a service account has one identity, so put its permissions in one block"
  setting       = "service_account"
}
