setting "management_cidrs" {
  type                = list(string)
  description         = "The IPv4 networks that may reach the API, and SSH where there is any. They must include the machine that runs stackctl."
  format              = "cidr"
  default             = ["0.0.0.0/0"]
  default_description = "required for a new cluster, unless its endpoint is private"
  recorded            = true
}

check {
  condition     = length(settings.management_cidrs) > 0 && !anytrue([for cidr in settings.management_cidrs : strcontains(cidr, ":")])
  error_message = "`management_cidrs` must hold at least one network, and only IPv4 ones"
  setting       = "management_cidrs"
}

check {
  condition     = contains(written, "management_cidrs") || try(settings.private_endpoint, false)
  error_message = "with no `management_cidrs`, `${cluster.name}` keeps the networks that it has; a new cluster is refused, as it could be reached from the whole internet"
  help          = "list the networks of your office, VPN and CI in `management_cidrs`"
  when          = "creating"
}

check {
  condition     = !contains(written, "management_cidrs") || !contains(settings.management_cidrs, "0.0.0.0/0") || try(settings.private_endpoint, false)
  error_message = "cluster `${cluster.name}` can be reached from the whole internet"
  help          = "list the networks of your office, VPN and CI in `management_cidrs`"
  setting       = "management_cidrs"
  severity      = "warning"
}
