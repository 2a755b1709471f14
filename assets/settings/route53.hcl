# For a platform that declares `dns_zone`, and makes its records in Route 53.

setting "dns_zone_id" {
  type                = string
  description         = "The Route 53 zone's ID, for when several zones are named `dns_zone`."
  default             = null
  default_description = "looked up"
}

check {
  condition     = settings.dns_zone_id == null || settings.dns_zone != null
  error_message = "`dns_zone_id` needs `dns_zone`, the zone's name"
  setting       = "dns_zone_id"
}

check {
  condition     = settings.dns_zone == null ? true : can(regex("^([A-Za-z0-9]([-A-Za-z0-9]{0,61}[A-Za-z0-9])?\\.?)+$", settings.dns_zone))
  error_message = "`dns_zone` must be a DNS name, such as \"example.com\""
  setting       = "dns_zone"
}
