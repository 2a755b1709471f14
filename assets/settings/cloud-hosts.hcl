# What every cloud that hands out plain hosts needs.

setting "ssh_pubkeys" {
  type        = list(string)
  description = "Public keys that may log in to every host; stackctl needs one of their private halves."
}

setting "controller_count" {
  type        = number
  description = "How many hosts run the control plane and etcd."
  format      = "integer"
  minimum     = 1
  maximum     = 9
  default     = 1
}

check {
  condition     = settings.controller_count % 2 == 1
  error_message = "`controller_count` must be odd: with ${settings.controller_count} controllers, etcd survives no more failures than with one fewer"
  help          = "use 1, 3 or 5"
  setting       = "controller_count"
}

check {
  condition     = length(settings.ssh_pubkeys) > 0
  error_message = "`ssh_pubkeys` is empty, so stackctl could not log in to the hosts"
  help          = "write `ssh_pubkeys = [file(\"~/.ssh/id_ed25519.pub\")]`"
  setting       = "ssh_pubkeys"
}

check {
  condition = !anytrue([
    for key in concat(settings.ssh_pubkeys, flatten([for pool in try(settings.worker_pool, {}) : try(pool.ssh_pubkeys, [])])) :
    strcontains(key, "PRIVATE KEY")
  ])
  error_message = "`ssh_pubkeys` holds a private key, which would be readable on every host"
  help          = "use the file that ends in .pub"
}

check {
  condition = alltrue([
    for key in concat(settings.ssh_pubkeys, flatten([for pool in try(settings.worker_pool, {}) : try(pool.ssh_pubkeys, [])])) :
    can(regex("(ssh|ecdsa)-\\S+\\s+AAAA[A-Za-z0-9+/=]+(\\s|$)|PRIVATE KEY", key))
  ])
  error_message = "an item of `ssh_pubkeys` does not look like an OpenSSH public key"
  help          = "give the whole key, not its path: `file(\"~/.ssh/id_ed25519.pub\")`"
  setting       = "ssh_pubkeys"
  when          = "creating"
}

check {
  condition     = !contains(keys(try(settings.worker_pool, {})), "controller")
  error_message = "a worker pool cannot be named \"controller\": its hosts would have the controllers' names"
}

check {
  condition     = alltrue([for name in keys(try(settings.worker_pool, {})) : length(name) <= 59])
  error_message = "a worker pool's name is too long: with a host's number it must fit in 63 characters"
  help          = "use at most 59"
}

legacy "controller_clc_snippets" { ignored = "hosts boot a stock image; change them with a DaemonSet, or an override in `terraform_files`" }
legacy "networking" { renamed_to = "network" }
