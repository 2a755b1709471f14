description = "A real control plane on this machine, with no nodes. It needs no account, root or container engine."
provides    = "local-control-plane"

setting "api_server_flags" {
  type        = list(string)
  description = "More flags for kube-apiserver, each as `--name=value`. One replaces stackctl's own flag of that name."
  default     = []
}

check {
  condition     = alltrue([for flag in settings.api_server_flags : startswith(flag, "--")])
  error_message = "each of api_server_flags must start with `--`"
  help          = "write a flag and its value as one string, such as \"--audit-log-maxage=1\""
  setting       = "api_server_flags"
}

check {
  condition = !anytrue([
    for flag in settings.api_server_flags :
    can(regex("^--(bind.address|secure.port|etcd.servers|client.ca.file|tls.cert.file|tls.private.key.file)(=|$)", flag))
  ])
  error_message = "api_server_flags cannot change the API server's address, its certificates or its etcd"
  help          = "stackctl chooses those, and writes them into the kubeconfig"
  setting       = "api_server_flags"
}
