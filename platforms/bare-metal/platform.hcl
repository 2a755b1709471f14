description = "Machines that you already have, made into a cluster by kubeadm over SSH."
provides    = "hosts"
include     = ["kubeadm", "virtual-ip"]

capabilities {
  cloud = "none"
}

setting "ssh_user" {
  type                = string
  description         = "The user on every host: root, or one who may use sudo with no password."
  default             = null
  default_description = "what your SSH config says"
}

setting "api_endpoint" {
  type                = string
  description         = "The `host` or `host:port` at which the hosts reach the API: a load balancer or a DNS name in front of the controllers. More than one controller needs this or `virtual_ip`. Fixed once the cluster exists."
  default             = null
  default_description = "`virtual_ip`, or else the controller's private address; port 6443"
}

block "controller" {
  description = "A host that runs the control plane and etcd. The label is its node's name."
  include     = ["ssh-host"]
  minimum     = 1
}

block "worker_pool" {
  description  = "Workers that share labels and taints. With no pool, the controllers run the workloads."
  label_format = "name"
  include      = ["node-labels"]

  block "host" {
    description = "One worker. The label is its node's name."
    include     = ["ssh-host"]
  }
}

# The same shape as the `hosts` output of a platform with Terraform.
derived "hosts" {
  value = flatten([
    [for name, host in settings.controller : merge(host, { name = name, role = "controller", ssh_user = settings.ssh_user })],
    [
      for pool_name, pool in settings.worker_pool : [
        for name, host in pool.host :
        merge(host, { name = name, role = "worker", ssh_user = settings.ssh_user, pool = pool_name, labels = pool.labels, taints = pool.taints })
      ]
    ],
  ])
}

derived "repeated_names" {
  value = [for name, hosts in { for host in settings.hosts : host.name => host... } : name if length(hosts) > 1]
}

derived "repeated_addresses" {
  value = flatten([
    [for login, names in { for host in settings.hosts : "${host.address} ${coalesce(host.ssh_port, 22)}" => host.name... } : names if length(names) > 1],
    [for address, names in { for host in settings.hosts : host.private_address => host.name... if host.private_address != null } : names if length(names) > 1],
  ])
}

check {
  condition     = length(settings.repeated_names) == 0
  error_message = "more than one host is named ${join(", ", settings.repeated_names)}"
  help          = "a host's label is its node's name, so it must be unique among the controllers and all pools"
}

check {
  condition     = length(settings.repeated_addresses) == 0
  error_message = "these hosts have the same address: ${join(", ", distinct(settings.repeated_addresses))}"
  help          = "list each machine once"
}

check {
  condition     = settings.ssh_user == null ? true : can(regex("^[A-Za-z0-9_][-A-Za-z0-9_.@]*$", settings.ssh_user))
  error_message = "`ssh_user` must be a user name: letters, digits, `_`, `-`, `.` and `@`"
  setting       = "ssh_user"
}

check {
  condition     = settings.api_endpoint == null ? true : try(tonumber(coalesce(regex("^[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?(?::([1-9][0-9]*))?$", settings.api_endpoint)[0], "6443")) <= 65535, false)
  error_message = "`api_endpoint` must be a lower-case host name or an IPv4 address, with an optional port"
  help          = "write it like \"api.example.com:6443\", with no scheme"
  setting       = "api_endpoint"
}

check {
  condition     = length(settings.controller) <= 1 || settings.api_endpoint != null || settings.virtual_ip != null
  error_message = "${length(settings.controller)} controllers need an `api_endpoint` or a `virtual_ip` that the hosts can reach any of them by"
  help          = "set `virtual_ip` to a free address in their subnet, or `api_endpoint` to a load balancer for their port 6443"
}

check {
  condition     = settings.virtual_ip == null ? true : !anytrue([for host in settings.hosts : host.address == settings.virtual_ip || host.private_address == settings.virtual_ip])
  error_message = "`virtual_ip` is the address of a host"
  help          = "choose one that no machine has; it moves between the controllers"
  setting       = "virtual_ip"
}

check {
  condition     = settings.virtual_ip == null || settings.api_endpoint == null ? true : can(regex("^[^:]*(:6443)?$", settings.api_endpoint))
  error_message = "at `virtual_ip` the API has port 6443, so `api_endpoint` cannot name another"
  setting       = "api_endpoint"
}

check {
  condition     = alltrue([for name in settings.skip_hosts : contains([for host in settings.hosts : host.name], name)])
  error_message = "`skip_hosts` names a host that the cluster does not list"
  help          = "a skipped host keeps its block; to remove the host, delete both"
  setting       = "skip_hosts"
}

check {
  condition     = length(settings.controller) == 0 || length(settings.controller) % 2 == 1
  error_message = "with ${length(settings.controller)} controllers, etcd survives no more failures than with one fewer"
  help          = "use 1, 3 or 5, except while you replace one"
  severity      = "warning"
}

legacy "labels" { error = "labels belong to a pool now: write `worker_pool \"NAME\" { labels = { ... } }`" }
legacy "node_specific_labels" { error = "labels belong to a pool now: give the host a `worker_pool` of its own" }
legacy "k8s_domain_name" { error = "write the API's whole name as `api_endpoint = \"NAME.example.com\"`" }
legacy "ssh_pubkeys" { error = "stackctl does not install machines: authorize your key on each, and set `ssh_user`" }

legacy "controller_names" { error = "write `controller \"NAME\" { address = \"...\" }` for each controller" }
legacy "controller_domains" { error = "write `controller \"NAME\" { address = \"...\" }` for each controller" }
legacy "controller_macs" { error = "write `controller \"NAME\" { address = \"...\" }` for each controller" }

legacy "worker_names" { error = "write `host \"NAME\" { address = \"...\" }` for each worker, inside a `worker_pool \"NAME\"` block" }
legacy "worker_domains" { error = "write `host \"NAME\" { address = \"...\" }` for each worker, inside a `worker_pool \"NAME\"` block" }
legacy "worker_macs" { error = "write `host \"NAME\" { address = \"...\" }` for each worker, inside a `worker_pool \"NAME\"` block" }

legacy "matchbox_endpoint" { error = "stackctl does not boot machines with Matchbox: install Debian, Ubuntu or Flatcar on them, then list them as `controller \"NAME\" { address = \"...\" }` and as `host` blocks in a `worker_pool`" }
legacy "matchbox_http_endpoint" { error = "stackctl does not boot machines with Matchbox: install Debian, Ubuntu or Flatcar on them, then list them as `controller \"NAME\" { address = \"...\" }` and as `host` blocks in a `worker_pool`" }
legacy "matchbox_ca_path" { error = "stackctl does not boot machines with Matchbox: install Debian, Ubuntu or Flatcar on them, then list them as `controller \"NAME\" { address = \"...\" }` and as `host` blocks in a `worker_pool`" }
legacy "matchbox_client_cert_path" { error = "stackctl does not boot machines with Matchbox: install Debian, Ubuntu or Flatcar on them, then list them as `controller \"NAME\" { address = \"...\" }` and as `host` blocks in a `worker_pool`" }
legacy "matchbox_client_key_path" { error = "stackctl does not boot machines with Matchbox: install Debian, Ubuntu or Flatcar on them, then list them as `controller \"NAME\" { address = \"...\" }` and as `host` blocks in a `worker_pool`" }

legacy "cached_install" { error = "stackctl does not install operating systems: move this to the tool that boots your machines" }
legacy "clc_snippets" { error = "stackctl does not install operating systems: move this to the tool that boots your machines" }
legacy "download_protocol" { error = "stackctl does not install operating systems: move this to the tool that boots your machines" }
legacy "ignore_worker_changes" { error = "stackctl does not install operating systems: move this to the tool that boots your machines" }
legacy "install_disk" { error = "stackctl does not install operating systems: move this to the tool that boots your machines" }
legacy "install_pre_reboot_cmds" { error = "stackctl does not install operating systems: move this to the tool that boots your machines" }
legacy "install_to_smallest_disk" { error = "stackctl does not install operating systems: move this to the tool that boots your machines" }
legacy "installer_clc_snippets" { error = "stackctl does not install operating systems: move this to the tool that boots your machines" }
legacy "kernel_args" { error = "stackctl does not install operating systems: move this to the tool that boots your machines" }
legacy "kernel_console" { error = "stackctl does not install operating systems: move this to the tool that boots your machines" }
legacy "os_channel" { error = "stackctl does not install operating systems: move this to the tool that boots your machines" }
legacy "os_version" { error = "stackctl does not install operating systems: move this to the tool that boots your machines" }
legacy "pxe_commands" { error = "stackctl does not install operating systems: move this to the tool that boots your machines" }
legacy "wipe_additional_disks" { error = "stackctl does not install operating systems: move this to the tool that boots your machines" }
