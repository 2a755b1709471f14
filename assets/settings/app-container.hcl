setting "image" {
  type        = string
  description = "The image, with its tag."
}

setting "image_pull_policy" {
  type        = string
  description = "When the image is pulled."
  allowed     = ["Always", "IfNotPresent", "Never"]
  default     = null
}

setting "command" {
  type        = list(string)
  description = "Replaces the image's entrypoint."
  default     = null
}

setting "args" {
  type        = list(string)
  description = "Its arguments."
  default     = null
}

setting "env" {
  type        = map(string)
  description = "Environment variables."
  default     = {}
}

setting "secret_env" {
  type        = map(object({ secret = string, key = optional(string) }))
  description = "Environment variables from keys of Secrets. `key` is the variable's name if left out."
  default     = {}
}

setting "env_from_config_maps" {
  type        = list(string)
  description = "ConfigMaps whose keys all become variables."
  default     = []
}

setting "env_from_secrets" {
  type        = list(string)
  description = "Secrets whose keys all become variables."
  default     = []
}

setting "resources" {
  type        = map(map(string))
  description = "As in Kubernetes: `{ requests = { cpu = \"100m\" }, limits = { memory = \"1Gi\" } }`."
  default     = {}
}

setting "patch" {
  type        = any
  description = "Merged into the container, for any other field."
  default     = null
}

check {
  condition     = self.patch == null || can(keys(self.patch))
  error_message = "`patch` must be an object"
  setting       = "patch"
}

check {
  condition     = self.image != ""
  error_message = "`image` cannot be empty"
  setting       = "image"
}

check {
  condition     = alltrue([for key in keys(self.resources) : key == "requests" || key == "limits"])
  error_message = "the keys of `resources` are `requests` and `limits`"
  setting       = "resources"
}

block "mount" {
  description  = "A volume in the container's file system. With no source, it is this app's `config_map`, `secret` or `volume_claim` of the same label."
  label_format = "name"

  setting "path" {
    type        = string
    description = "Where it appears."
  }

  setting "config_map" {
    type        = string
    description = "A ConfigMap to mount."
    default     = null
  }

  setting "secret" {
    type        = string
    description = "A Secret to mount."
    default     = null
  }

  setting "volume_claim" {
    type        = string
    description = "A claim to mount."
    default     = null
  }

  setting "host_path" {
    type        = string
    description = "A path on the node to mount."
    default     = null
  }

  setting "empty_dir" {
    type        = bool
    description = "Mount scratch space, which containers share under one label."
    default     = false
  }

  setting "sub_path" {
    type        = string
    description = "Mount only this part of the volume."
    default     = null
  }

  setting "read_only" {
    type        = bool
    description = "Forbid writing."
    default     = false
  }
}
