description = "An OpenID Connect provider that signs users in through GitHub, Google, LDAP and others."
namespace   = "dex"
include     = ["ingress-client", "service-monitor"]
depends_on  = settings.service_monitor ? ["prometheus-operator"] : []
after       = ["cert-manager", "contour", "traefik"]

chart {
  repository = "https://charts.dexidp.io"
  name       = "dex"
  version    = "0.24.0"
}

setting "ingress_host" {
  type        = string
  description = "The host name that it is published at."
}

setting "issuer_url" {
  type                = string
  description         = "The issuer in its tokens."
  default             = "https://${settings.ingress_host}"
  default_description = "`https://<ingress_host>`"
}

setting "google_service_account_file" {
  type        = string
  description = "The key with which a `google` connector reads groups."
  path        = true
  default     = null
}

block "connector" {
  description = "Somewhere that users sign in."
  minimum     = 1

  setting "type" {
    type                = string
    description         = "Dex's name for the kind of connector: `github`, `google`, `oidc`, `ldap` and so on."
    default             = label
    default_description = "the label"
  }

  setting "id" {
    type                = string
    description         = "Part of each user's identity, so changing it makes them new users."
    default             = label
    default_description = "the label"
  }

  setting "name" {
    type                = string
    description         = "What the sign-in page calls it."
    default             = label
    default_description = "the label"
  }

  setting "client_id" {
    type        = string
    description = "The OAuth application's ID."
    default     = null
  }

  setting "client_secret" {
    type        = string
    description = "The OAuth application's secret."
    sensitive   = true
    default     = null
  }

  setting "redirect_uri" {
    type                = string
    description         = "Where the provider sends users back to."
    default             = "${settings.issuer_url}/callback"
    default_description = "`<issuer_url>/callback`"
  }

  setting "issuer" {
    type        = string
    description = "For oidc: the provider's issuer."
    default     = null
  }

  setting "organizations" {
    type        = map(list(string))
    description = "For github: the teams that may sign in, by organization. An empty list admits all its members."
    default     = null
  }

  setting "team_name_field" {
    type        = string
    description = "For github: what a team is called in a token's groups."
    allowed     = ["name", "slug", "both"]
    default     = null
  }

  setting "hosted_domains" {
    type        = list(string)
    description = "For google: the domains that may sign in."
    default     = null
  }

  setting "admin_email" {
    type        = string
    description = "For google: the administrator as whom groups are read."
    default     = null
  }

  setting "extra_config" {
    description = "Any other keys of the connector's `config`, as Dex spells them. Pass secrets from sensitive variables."
    default     = {}
  }

  # Apart from the rest: filtering on a secret would make every value of the map sensitive.
  derived "secret_config" {
    value = { for key in ["clientSecret"] : key => self.client_secret if nonsensitive(self.client_secret != null) }
  }

  derived "dex_config" {
    value = merge({
      for key, value in {
        clientID               = self.client_id
        redirectURI            = self.redirect_uri
        issuer                 = self.issuer
        orgs                   = self.organizations == null ? null : [for name, teams in self.organizations : { name = name, teams = teams }]
        teamNameField          = self.team_name_field
        hostedDomains          = self.hosted_domains
        adminEmail             = self.admin_email
        serviceAccountFilePath = self.type == "google" && settings.google_service_account_file != null ? "/etc/google/key.json" : null
      } : key => value if value != null
    }, self.secret_config, self.extra_config)
  }

  check {
    condition     = !contains(["github", "gitlab", "google", "microsoft", "oidc"], self.type) || (self.client_id != null && self.client_secret != null)
    error_message = "a ${self.type} connector needs `client_id` and `client_secret`"
    help          = "register an OAuth application with the provider, and set both"
  }

  check {
    condition     = self.type != "github" || try(length(self.organizations), 0) > 0 || length(setintersection(keys(self.extra_config), ["org", "orgs", "hostName"])) > 0
    error_message = "this connector would let every GitHub user sign in"
    help          = "name who may, as in organizations = { example = [\"platform\"] }"
  }

  check {
    condition     = self.type != "google" || try(length(self.hosted_domains), 0) > 0 || length(setintersection(keys(self.extra_config), ["hostedDomains", "groups"])) > 0
    error_message = "this connector would let every Google account sign in"
    help          = "name who may, as in hosted_domains = [\"example.com\"]"
  }

  check {
    condition     = self.type != "oidc" || self.issuer != null
    error_message = "an oidc connector needs `issuer`"
    help          = "set it, as in issuer = \"https://accounts.google.com\""
  }

  legacy "config.client_id" { renamed_to = "client_id" }
  legacy "config.client_secret" { renamed_to = "client_secret" }
  legacy "config.redirect_uri" { renamed_to = "redirect_uri" }
  legacy "config.issuer" { renamed_to = "issuer" }
  legacy "config.team_name_field" { renamed_to = "team_name_field" }
  legacy "config.hosted_domains" { renamed_to = "hosted_domains" }
  legacy "config.admin_email" { renamed_to = "admin_email" }
  legacy "config.org" {
    repeated   = true
    renamed_to = "organizations"
    value      = { for organization in old : organization.name => organization.teams }
  }
}

block "client" {
  description = "An application that signs its users in through Dex. The label is its client ID."

  setting "name" {
    type                = string
    description         = "What the approval page calls it."
    default             = label
    default_description = "the label"
  }

  setting "redirect_uris" {
    type        = list(string)
    description = "Where users may be sent back to."
  }

  setting "secret" {
    type        = string
    description = "Its secret. Without one it is a public client, as kubelogin is."
    sensitive   = true
    default     = null
  }
}

derived "google_key" {
  value = settings.google_service_account_file == null ? null : sensitive(file(settings.google_service_account_file))
}

legacy "issuer_host" { renamed_to = "issuer_url" }
legacy "certmanager_cluster_issuer" { renamed_to = "cluster_issuer" }
legacy "gsuite_json_config_path" { renamed_to = "google_service_account_file" }

legacy "static_client" {
  repeated   = true
  renamed_to = "client"
  value      = { for client in old : client.id => { name = client.name, secret = client.secret, redirect_uris = client.redirect_uris } }
}
