# The settings of every platform whose hosts kubeadm turns into a cluster.

setting "kubernetes_version" {
  type                = string
  description         = "The version to run, such as `1.36.4`. Changing it upgrades the cluster, one minor version at a time."
  default             = null
  default_description = "the running version; a supported one for a new cluster"
}

setting "containerd_version" {
  type                = string
  description         = "The hosts' containerd, such as `2.3.4`. Changing it swaps the runtime, one drained host at a time. `installed` keeps the one that each host has."
  default             = null
  default_description = "the running one, until an upgrade brings the one that goes with the new Kubernetes"
}

setting "network" {
  type        = string
  description = "The pod network. `bridge` is built in and needs no images, but all hosts must share one network segment. Fixed once the cluster exists."
  allowed     = ["calico", "cilium", "flannel", "bridge", "none"]
  default     = "calico"
}

setting "network_mtu" {
  type                = number
  description         = "The MTU of the hosts' network."
  format              = "integer"
  minimum             = 1280
  maximum             = 65535
  default             = null
  default_description = "detected"
}

setting "pod_cidr" {
  type        = string
  description = "The pods' IPv4 addresses; each host takes a /24. Fixed once the cluster exists."
  format      = "cidr"
  default     = "10.2.0.0/16"
}

setting "service_cidr" {
  type        = string
  description = "The Services' IPv4 addresses. Fixed once the cluster exists."
  format      = "cidr"
  default     = "10.3.0.0/16"
}

setting "cluster_domain" {
  type        = string
  description = "The DNS suffix of Services. Fixed once the cluster exists."
  default     = "cluster.local"
}

setting "oidc_issuer_url" {
  type        = string
  description = "Lets users log in to the API with this OpenID Connect provider."
  default     = null
}

setting "oidc_client_id" {
  type        = string
  description = "The client that tokens must be issued for."
  default     = "clusterauth"
}

setting "oidc_username_claim" {
  type        = string
  description = "The claim that holds the user's name."
  default     = "email"
}

setting "oidc_groups_claim" {
  type        = string
  description = "The claim that holds the user's groups."
  default     = "groups"
}

setting "oidc_groups_prefix" {
  type                = string
  description         = "Comes before each of those groups, so that none can be one of Kubernetes' own, such as `system:masters`."
  default             = null
  default_description = "as the cluster has it; `oidc:` for a new one"
}

setting "backup_recipients" {
  type        = list(string)
  description = "The age or SSH public keys that backups are encrypted to. With any, a plan that loses etcd takes a backup first."
  default     = []
}

setting "certificate_lifetime" {
  type        = string
  description = "How long the control plane's certificates last from when they are made or renewed, in hours (`h`) or days (`d`)."
  default     = "8760h"
}

setting "image_repository" {
  type                = string
  description         = "A registry, with an optional path, that holds the images of the control plane and of the pod network."
  default             = null
  default_description = "their makers' registries"
}

setting "release_url" {
  type                = string
  description         = "A mirror from which the hosts download Kubernetes' programs and the container runtime."
  default             = null
  default_description = "their makers' sites"
}

setting "release_folder" {
  type        = string
  description = "A local folder, laid out like such a mirror, from which those programs are uploaded to hosts with no internet."
  path        = true
  default     = null
}

setting "kubeadm_patches" {
  description = "Objects to merge into kubeadm's configuration, by kind, or into the pods that it makes, by name."
  default     = {}
}

setting "ssh_config_file" {
  type        = string
  description = "Read by `ssh` in place of `~/.ssh/config`."
  path        = true
  default     = null
}

setting "ssh_private_key_file" {
  type        = string
  description = "A key to offer, besides those of the SSH agent and config."
  path        = true
  default     = null
}

setting "drain_timeout" {
  type        = string
  description = "How long a drain waits for a host's pods to leave, and then for their replacements to be ready."
  format      = "duration"
  default     = "10m"
}

setting "force_drain" {
  type        = bool
  description = "Evict pods that nothing would start again, and once `drain_timeout` has passed delete those that are left, whatever their disruption budgets say."
  default     = false
}

setting "skip_hosts" {
  type        = list(string)
  description = "Hosts to go on without, by name, such as one that is being repaired. They are not contacted, and stay in the cluster."
  default     = []
}

setting "static_pods" {
  type        = map(string)
  description = "Pods that the kubelet of each controller runs from before the cluster starts, such as kube-vip: the text of a manifest, by a name of your choice."
  default     = {}
}

setting "http_proxy" {
  type        = string
  description = "The proxy through which the hosts pull images and download programs and packages, for both HTTP and HTTPS."
  default     = null
}

setting "no_proxy" {
  type        = list(string)
  description = "Hosts, domains and networks that are reached without `http_proxy`, besides the cluster's own."
  default     = []
}

block "registry" {
  description = "How the hosts reach one image registry. The label is its host, with any port, as images name it."

  setting "mirrors" {
    type        = list(string)
    description = "URLs that are tried in order before the registry itself."
    default     = []
  }

  setting "ca_file" {
    type        = string
    description = "A local PEM file with the certificate authority of the registry and its mirrors."
    path        = true
    default     = null
  }

  setting "username" {
    type        = string
    description = "The user at this host. A mirror that needs a login gets a `registry` block of its own."
    default     = null
  }

  setting "password" {
    type        = string
    description = "That user's password or token."
    sensitive   = true
    default     = null
  }

  check {
    condition     = can(regex("^[a-z0-9]([-a-z0-9.]*[a-z0-9])?(:[0-9]{1,5})?$", label))
    error_message = "\"${label}\" is not a registry's host"
    help          = "write it like \"docker.io\" or \"registry.example.com:5000\", with no scheme and no path"
  }

  check {
    condition     = alltrue([for url in self.mirrors : can(regex("^https?://[-A-Za-z0-9.]+(:[0-9]{1,5})?(/[-A-Za-z0-9._~]*)*$", url))])
    error_message = "each of `mirrors` must be an https:// or http:// URL, with no login in it"
    setting       = "mirrors"
  }

  check {
    condition     = (self.username == null) == (self.password == null)
    error_message = "a login needs both `username` and `password`"
  }

  check {
    condition     = !can(regex(":", self.username))
    error_message = "`username` cannot hold a colon"
    setting       = "username"
  }

  check {
    condition     = length(self.mirrors) > 0 || self.ca_file != null || self.username != null
    error_message = "the registry \"${label}\" has nothing set"
    help          = "give it `mirrors`, a `ca_file` or a login"
  }
}

check { disjoint_networks = ["pod_cidr", "service_cidr"] }

check {
  condition     = settings.kubernetes_version == null ? true : can(regex("^v?1\\.(3[2-9]|[4-9][0-9])\\.(0|[1-9][0-9]{0,3})$", settings.kubernetes_version))
  error_message = "`kubernetes_version` must be a whole version, 1.32.0 or later"
  help          = "write it like \"1.36.4\""
  setting       = "kubernetes_version"
}

check {
  condition     = can(regex("^(installed|[2-9](\\.(0|[1-9][0-9]{0,3})){2})$", coalesce(settings.containerd_version, "installed")))
  error_message = "`containerd_version` must be a whole version, 2.0.0 or later, or \"installed\""
  setting       = "containerd_version"
}

check {
  condition     = alltrue([for key in settings.backup_recipients : can(regex("^(age1[a-z0-9]+|ssh-(ed25519|rsa) AAAA.+)\\s*$", key))])
  error_message = "each of `backup_recipients` must be a public key of age's or SSH's"
  help          = "`age-keygen -y FILE` shows the public half of a key"
  setting       = "backup_recipients"
}

check {
  condition = try(sum([
    for part in regexall("([0-9]+)([hd])", regex("^(?:[0-9]+[hd])+$", settings.certificate_lifetime)) :
    tonumber(part[0]) * (part[1] == "d" ? 24 : 1)
  ]) <= 87600 && can(regex("[1-9]", settings.certificate_lifetime)), false)
  error_message = "`certificate_lifetime` must be in hours or days, and at most the certificate authority's ten years"
  help          = "write it like \"8760h\" or \"365d\""
  setting       = "certificate_lifetime"
}

check {
  condition     = can(regex("^[0-9.]+/([89]|1[0-9]|2[0-4])$", settings.pod_cidr))
  error_message = "`pod_cidr` must be an IPv4 network between /8 and /24, as each host takes a /24 of it"
  setting       = "pod_cidr"
}

check {
  condition     = can(regex("^[0-9.]+/(1[2-9]|2[0-8])$", settings.service_cidr))
  error_message = "`service_cidr` must be an IPv4 network between /12 and /28"
  setting       = "service_cidr"
}

check {
  condition     = can(regex("^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$", settings.cluster_domain))
  error_message = "`cluster_domain` must be a DNS name in lower case"
  setting       = "cluster_domain"
}

check {
  condition     = settings.oidc_issuer_url == null ? true : can(regex("^https://[^\\s?#]+$", settings.oidc_issuer_url))
  error_message = "`oidc_issuer_url` must be an https:// URL with no query, or the API server does not start"
  setting       = "oidc_issuer_url"
}

check {
  condition     = settings.oidc_issuer_url != null || [settings.oidc_client_id, settings.oidc_username_claim, settings.oidc_groups_claim] == ["clusterauth", "email", "groups"]
  error_message = "the OIDC settings do nothing without `oidc_issuer_url`"
  help          = "set `oidc_issuer_url`, or remove the others"
  severity      = "warning"
}

check {
  condition     = settings.image_repository == null ? true : can(regex("^[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]+)?(/[a-z0-9][-a-z0-9._]*)*$", settings.image_repository))
  error_message = "`image_repository` must be a registry's host name with an optional port and path"
  help          = "write it like \"registry.example.com/kubernetes\", with no scheme and no final slash"
  setting       = "image_repository"
}

check {
  condition     = settings.release_url == null ? true : can(regex("^https?://[^\\s\"\\\\]+$", settings.release_url))
  error_message = "`release_url` must be an https:// or http:// URL"
  setting       = "release_url"
}

check {
  condition     = settings.release_url == null || settings.release_folder == null
  error_message = "`release_url` and `release_folder` both say where Kubernetes' programs come from"
  help          = "keep one"
  setting       = "release_folder"
}

check {
  condition = try(alltrue([
    for target in keys(settings.kubeadm_patches) : can(keys(settings.kubeadm_patches[target])) && contains([
      "ClusterConfiguration", "InitConfiguration", "JoinConfiguration", "UpgradeConfiguration", "KubeletConfiguration",
      "KubeProxyConfiguration", "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "corednsdeployment",
    ], target)
  ]), false)
  error_message = "`kubeadm_patches` must map what is patched to an object"
  help          = "the keys are ClusterConfiguration, InitConfiguration, JoinConfiguration, UpgradeConfiguration, KubeletConfiguration, KubeProxyConfiguration, etcd, kube-apiserver, kube-controller-manager, kube-scheduler and corednsdeployment"
  setting       = "kubeadm_patches"
}

check {
  condition     = settings.http_proxy == null ? true : can(regex("^https?://([-A-Za-z0-9._~%:]+@)?[-A-Za-z0-9.]+(:[0-9]{1,5})?/?$", settings.http_proxy))
  error_message = "`http_proxy` must be an http:// or https:// URL with no path"
  help          = "write it like \"http://proxy.example.com:3128\"; percent-encode a user or a password"
  setting       = "http_proxy"
}

check {
  condition     = alltrue([for entry in settings.no_proxy : can(regex("^[-A-Za-z0-9.:/]+$", entry))])
  error_message = "each of `no_proxy` must be one host, domain or network"
  help          = "write it like [\"registry.example.com\", \".internal\", \"192.0.2.0/24\"]"
  setting       = "no_proxy"
}

check {
  condition     = settings.http_proxy != null || length(settings.no_proxy) == 0
  error_message = "`no_proxy` does nothing without `http_proxy`"
  setting       = "no_proxy"
}

check {
  condition     = alltrue([for name in keys(settings.static_pods) : can(regex("^[a-z0-9][-a-z0-9]{0,62}$", name))])
  error_message = "the keys of `static_pods` must be names of lower-case letters, digits and `-`"
  setting       = "static_pods"
}

check {
  condition     = alltrue([for text in values(settings.static_pods) : try(yamldecode(text).kind == "Pod", false)])
  error_message = "each of `static_pods` must be the YAML of one Pod"
  help          = "write it like { kube-vip = file(\"kube-vip.yaml\") }"
  setting       = "static_pods"
}

capabilities {
  network_policy = settings.network == "none" ? null : contains(["calico", "cilium"], settings.network)
}

component "calico" {
  enabled  = settings.network == "calico"
  pod_cidr = settings.pod_cidr
  mtu      = settings.network_mtu
}

component "cilium" {
  enabled  = settings.network == "cilium"
  pod_cidr = settings.pod_cidr
  mtu      = settings.network_mtu
}

component "flannel" {
  enabled  = settings.network == "flannel"
  pod_cidr = settings.pod_cidr
  mtu      = settings.network_mtu
}

legacy "oidc.issuer_url" { renamed_to = "oidc_issuer_url" }
legacy "oidc.client_id" { renamed_to = "oidc_client_id" }
legacy "oidc.username_claim" { renamed_to = "oidc_username_claim" }
legacy "oidc.groups_claim" { renamed_to = "oidc_groups_claim" }
legacy "cluster_domain_suffix" { renamed_to = "cluster_domain" }

legacy "certs_validity_period_hours" {
  renamed_to = "certificate_lifetime"
  value      = "${old}h"
}

legacy "conntrack_max_per_core" {
  renamed_to = "kubeadm_patches"
  value      = { KubeProxyConfiguration = { conntrack = { maxPerCore = old } } }
}

legacy "network_ip_autodetection_method" {
  ignored = "the network uses each node's private address; to change that, set `ip_autodetection_method` in a `component \"calico\"` block"
}

legacy "encrypt_pod_traffic" { ignored = "pod traffic is not encrypted unless you turn on WireGuard in the network component" }
legacy "enable_aggregation" { ignored = "API aggregation is always on" }
legacy "enable_tls_bootstrap" { ignored = "kubelets always get their certificates by TLS bootstrap" }
legacy "enable_reporting" { ignored = "stackctl reports no usage" }
legacy "ignore_x509_cn_check" { ignored = "Kubernetes no longer accepts certificates that have only a common name" }
legacy "disable_self_hosted_kubelet" { ignored = "the kubelet is always a systemd service" }
legacy "enable_node_local_dns" { ignored = "no node-local DNS cache is installed; add one as a component" }
legacy "node_local_dns_ip" { ignored = "no node-local DNS cache is installed; add one as a component" }
