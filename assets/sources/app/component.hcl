description = "Your own service: a workload with its Services, Ingresses, ConfigMaps, Secrets and volume claims."

setting "controller" {
  type        = string
  description = "What runs the pods."
  allowed     = ["Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"]
  default     = "Deployment"
}

setting "replicas" {
  type                = number
  description         = "Deployment and StatefulSet: how many pods."
  format              = "integer"
  minimum             = 0
  default_description = "1, and an autoscaler may change it"
  default             = null
}

setting "schedule" {
  type        = string
  description = "CronJob: when it runs, in cron syntax. Required there."
  default     = null
}

setting "time_zone" {
  type        = string
  description = "CronJob: the zone of `schedule`, such as `Europe/Berlin`."
  default     = null
}

setting "concurrency_policy" {
  type        = string
  description = "CronJob: what happens while the last run goes on."
  allowed     = ["Allow", "Forbid", "Replace"]
  default     = null
}

setting "backoff_limit" {
  type        = number
  description = "Job and CronJob: how many retries."
  format      = "integer"
  minimum     = 0
  default     = null
}

setting "completions" {
  type        = number
  description = "Job and CronJob: how many pods must succeed."
  format      = "integer"
  minimum     = 0
  default     = null
}

setting "parallelism" {
  type        = number
  description = "Job and CronJob: how many pods run at once."
  format      = "integer"
  minimum     = 0
  default     = null
}

setting "restart_policy" {
  type        = string
  description = "Job and CronJob: whether a failed container restarts in its pod."
  allowed     = ["Never", "OnFailure"]
  default     = "Never"
}

setting "labels" {
  type        = map(string)
  description = "More labels for all objects and pods. Selectors do not use them."
  default     = {}
}

setting "annotations" {
  type        = map(string)
  description = "The workload's annotations."
  default     = {}
}

setting "pod_annotations" {
  type        = map(string)
  description = "The pods' annotations."
  default     = {}
}

setting "service_account" {
  type        = string
  description = "The ServiceAccount that the pods run as. It must exist."
  default     = null
}

setting "node_selector" {
  type        = map(string)
  description = "Labels that a node must have."
  default     = {}
}

setting "image_pull_secrets" {
  type        = list(string)
  description = "Secrets for private registries."
  default     = []
}

setting "patch" {
  type        = any
  description = "Merged into the workload, for any other field."
  default     = null
}

block "container" {
  description  = "A container of each pod."
  include      = ["app-container"]
  label_format = "name"
  minimum      = 1

  block "port" {
    description  = "A port that it listens on."
    label_format = "name"

    setting "container_port" {
      type        = number
      description = "Its number."
      format      = "integer"
      minimum     = 1
      maximum     = 65535
    }

    setting "protocol" {
      type        = string
      description = "Its protocol."
      allowed     = ["TCP", "UDP", "SCTP"]
      default     = "TCP"
    }

    setting "host_port" {
      type        = number
      description = "Also publishes it on the node."
      format      = "integer"
      minimum     = 1
      maximum     = 65535
      default     = null
    }

    check {
      condition     = length(label) <= 15 && can(regex("[a-z]", label)) && !strcontains(label, "--")
      error_message = "a container port's name has at most 15 characters, a letter among them, and no `--`"
    }
  }

  block "probe" {
    description = "A health check: `command` if set, else a GET of `path` if set, else a TCP connection."
    labels      = ["liveness", "readiness", "startup"]

    setting "path" {
      type        = string
      description = "The path to GET."
      default     = null
    }

    setting "port" {
      type                = string
      description         = "A port's name or number."
      default_description = "the container's first"
      default             = null
    }

    setting "command" {
      type        = list(string)
      description = "A command that must exit with 0."
      default     = null
    }

    setting "initial_delay_seconds" {
      type        = number
      description = "The wait before the first try."
      format      = "integer"
      minimum     = 0
      default     = null
    }

    setting "period_seconds" {
      type        = number
      description = "The time between tries."
      format      = "integer"
      minimum     = 1
      default     = null
    }

    setting "timeout_seconds" {
      type        = number
      description = "The time that a try may take."
      format      = "integer"
      minimum     = 1
      default     = null
    }

    setting "failure_threshold" {
      type        = number
      description = "How many failures in a row count."
      format      = "integer"
      minimum     = 1
      default     = null
    }

    check {
      condition     = self.command == null || (self.path == null && self.port == null)
      error_message = "a probe with a `command` takes no `path` or `port`"
      setting       = "command"
    }
  }
}

block "init_container" {
  description  = "A container that must finish before the others start. They run in the order written."
  include      = ["app-container"]
  label_format = "name"
}

block "service" {
  description  = "A Service of the label's name, in front of the pods. With no `port` block, it has all the containers' ports."
  include      = ["app-object"]
  label_format = "name"

  setting "type" {
    type        = string
    description = "How it is exposed."
    allowed     = ["ClusterIP", "NodePort", "LoadBalancer"]
    default     = "ClusterIP"
  }

  setting "headless" {
    type        = bool
    description = "Give it no address of its own. A StatefulSet's pods get their DNS names from it."
    default     = false
  }

  block "port" {
    description  = "A port of the Service."
    label_format = "name"

    setting "port" {
      type        = number
      description = "Its number."
      format      = "integer"
      minimum     = 1
      maximum     = 65535
    }

    setting "target_port" {
      type                = string
      description         = "A container port's name or number."
      default_description = "the container port of this label, else `port`"
      default             = null
    }

    setting "node_port" {
      type        = number
      description = "Its number on the nodes."
      format      = "integer"
      minimum     = 1
      maximum     = 65535
      default     = null
    }

    setting "protocol" {
      type                = string
      description         = "Its protocol."
      allowed             = ["TCP", "UDP", "SCTP"]
      default_description = "the container port's, else `TCP`"
      default             = null
    }
  }

  check {
    condition     = !self.headless || self.type == "ClusterIP"
    error_message = "only a `ClusterIP` service can be headless"
    setting       = "headless"
  }

  check {
    condition     = self.type != "ClusterIP" || alltrue([for port in self.port : port.node_port == null])
    error_message = "a `ClusterIP` service has no `node_port`"
    help          = "set `type = \"NodePort\"`"
    setting       = "port"
  }
}

block "ingress" {
  description = "An Ingress of the label's name, in front of one of the services."
  include     = ["app-object"]

  setting "host" {
    type                = string
    description         = "The host name that it answers."
    default_description = "all"
    default             = null
  }

  setting "path" {
    type        = string
    description = "The prefix of the paths that it answers."
    default     = "/"
  }

  setting "service" {
    type                = string
    description         = "The label of a `service` block."
    default_description = "the only one"
    default             = null
  }

  setting "port" {
    type                = string
    description         = "That service's port, by name or number."
    default_description = "its first"
    default             = null
  }

  setting "class" {
    type                = string
    description         = "Its ingress class."
    default_description = "that of the `contour` or `traefik` component, else the cluster's default"
    default             = try(cluster.components["contour"].name, cluster.components["traefik"].name, null)
  }

  setting "cluster_issuer" {
    type        = string
    description = "The cert-manager ClusterIssuer that signs its certificate. Turns on TLS."
    default     = null
  }

  setting "tls_secret" {
    type                = string
    description         = "The Secret with its certificate. Turns on TLS."
    default_description = "`<name>-tls` with a `cluster_issuer`"
    default             = null
  }

  check {
    condition     = startswith(self.path, "/")
    error_message = "`path` must start with `/`"
    setting       = "path"
  }

  check {
    condition     = self.cluster_issuer == null || self.host != null
    error_message = "a certificate needs a `host`"
    setting       = "cluster_issuer"
  }
}

block "config_map" {
  description = "A ConfigMap of the label's name."
  include     = ["app-data", "app-object"]
}

block "secret" {
  description = "A Secret of the label's name."
  include     = ["app-data", "app-object"]

  setting "type" {
    type                = string
    description         = "Its type."
    default_description = "`Opaque`"
    default             = null
  }
}

block "volume_claim" {
  description  = "A PersistentVolumeClaim of the label's name. In a StatefulSet, each pod gets its own."
  include      = ["app-object"]
  label_format = "name"

  setting "size" {
    type        = string
    description = "Its size, such as `10Gi`."
  }

  setting "storage_class" {
    type                = string
    description         = "Its storage class."
    default_description = "the cluster's default"
    default             = null
  }

  setting "access_modes" {
    type        = list(string)
    description = "Who may mount it at once."
    allowed     = ["ReadWriteOnce", "ReadWriteOncePod", "ReadOnlyMany", "ReadWriteMany"]
    default     = ["ReadWriteOnce"]
  }

  check {
    condition     = can(regex("^[0-9]+([.][0-9]+)?([KMGTPE]i|[kMGTPE])?$", self.size))
    error_message = "`size` must be a quantity, such as `500Mi` or `10Gi`"
    setting       = "size"
  }
}

check {
  condition     = settings.controller != "CronJob" || settings.schedule != null
  error_message = "a CronJob needs a `schedule`"
  help          = "add `schedule = \"0 3 * * *\"`"
  setting       = "controller"
}

check {
  condition     = settings.schedule == null ? true : can(regex("^(@[a-z]+( .+)?|[^ ]+( +[^ ]+){4})$", trimspace(settings.schedule)))
  error_message = "`schedule` must have five fields, such as \"0 3 * * *\", or be like \"@daily\""
  setting       = "schedule"
}

check {
  condition     = settings.patch == null || can(keys(settings.patch))
  error_message = "`patch` must be an object"
  setting       = "patch"
}
