# What the controllers and each worker pool choose on Equinix Metal.

setting "os_channel" {
  type        = string
  description = "The Flatcar channel. A change reaches only hosts that are made after it."
  allowed     = ["stable", "lts", "beta", "alpha"]
  default     = "stable"
}

setting "ipxe_script_url" {
  type        = string
  description = "Boots Flatcar from this iPXE script, and not from Equinix's image."
  default     = ""
}

setting "reservation_ids" {
  type        = map(string)
  description = "Reserved hardware, by `controller-<number>` or `worker-<number>`."
  default     = {}
}

setting "reservation_ids_default" {
  type        = string
  description = "The reservation of the other hosts, such as `next-available`."
  default     = ""
}

legacy "os_arch" { ignored = "the machine's type decides it" }
legacy "os_version" { ignored = "hosts boot the channel's current release; to pin one, name it in the script at `ipxe_script_url`" }
