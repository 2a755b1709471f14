# How to reach one machine that the config lists.

setting "address" {
  type        = string
  description = "Where SSH reaches it: an IP address, a DNS name or a `Host` of your SSH config."
}

setting "ssh_port" {
  type                = number
  description         = "Its SSH port."
  format              = "integer"
  minimum             = 1
  maximum             = 65535
  default             = null
  default_description = "what your SSH config says, or 22"
}

setting "host_key" {
  type                = string
  description         = "Its public SSH host key, as in its /etc/ssh/ssh_host_ed25519_key.pub. No other is accepted."
  default             = null
  default_description = "what `stack.lock` pins, or else your known hosts"
}

setting "private_address" {
  type                = string
  description         = "The IPv4 address at which the other hosts reach it."
  format              = "ip"
  default             = null
  default_description = "`address` if the host has it, else the address of its default route"
}

check {
  condition     = can(regex("^[A-Za-z0-9_:][-A-Za-z0-9_.:]*$", self.address)) && !can(regex("^[^:]*:[^:]*$", self.address))
  error_message = "`address` must be an IP address or a host name"
  help          = "the user goes in `ssh_user` and the port in `ssh_port`"
  setting       = "address"
}

check {
  condition     = self.private_address == null ? true : can(regex("^[0-9.]+$", self.private_address))
  error_message = "`private_address` must be an IPv4 address"
  setting       = "private_address"
}

check {
  condition     = length(label) <= 63 && can(regex("^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$", label))
  error_message = "\"${label}\" cannot be a node's name"
  help          = "use at most 63 lower-case letters, digits, `-` and `.`"
}

check {
  condition     = self.host_key == null ? true : can(regex("^(ssh|ecdsa|sk)-\\S+ AAAA[A-Za-z0-9+/=]+( .*)?\\s*$", self.host_key))
  error_message = "`host_key` does not look like one OpenSSH public key"
  help          = "give the key's type and text, with no host name before them"
  setting       = "host_key"
}
