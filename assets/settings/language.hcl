# What the language itself takes, whatever the platform or the source, as the language server
# describes it. The loader reads these keys in code, and a test compares the two lists.
# Each block at the top is a group of keys.

block "file" {
  block "cluster" {
    description = "A cluster and its components. The label is the platform, or the path of your own platform's folder."

    block "locals" {
      description = "Named values for this cluster alone, which may use `cluster`, `each` and outputs."
    }

    setting "cluster_name" {
      type        = string
      description = "The cluster's name, which is unique in the stack."
      default     = "default"
    }

    setting "for_each" {
      description = "A map, or a set of strings. Makes one cluster for each item, which is `each.key` and `each.value`."
      default     = null
    }

    setting "include" {
      type        = list(string)
      description = "The sets of components that this cluster has, such as `[component_set.base]`."
      default     = []
    }

    setting "after" {
      type        = list(string)
      description = "The names of the clusters that are applied before this one. If one of them fails, this one is left alone."
      default     = []
    }

    setting "soak_time" {
      type        = string
      description = "For how long the clusters in `after` must have been ready, such as `\"10m\"`."
      default     = null
    }

    setting "asset_dir" {
      type                = string
      description         = "The folder for the cluster's Terraform files and kubeconfig. No two clusters share one."
      default             = null
      default_description = "`.stackctl/<cluster_name>`"
    }

    setting "shared" {
      type        = bool
      description = "Lets other stacks that also set `shared` install into this cluster."
      default     = false
    }

    setting "protect" {
      type        = bool
      description = "Refuses to delete or replace the cluster."
      default     = false
    }

    block "component" {
      description = "One thing to install. The label is its name, and also its `source` if that is left out."
    }
  }

  block "component_set" {
    description = "Components that several clusters share. A cluster takes them with `include`."

    setting "include" {
      type        = list(string)
      description = "Other sets whose components this one has too."
      default     = []
    }

    block "component" {
      description = "One thing to install. The label is its name, and also its `source` if that is left out."
    }
  }

  block "variable" {
    description = "A value that is given from outside: by stack.vars, `--var`, `--var-file` or `STACKCTL_VAR_<name>`."

    setting "type" {
      description = "Such as `string`, `number`, `bool`, `list(string)` or `object({ name = string })`."
      default     = null
    }

    setting "description" {
      type        = string
      description = "What it is for. This is shown when its value is missing."
      default     = null
    }

    setting "default" {
      description = "The value if none is given. Without a default, the variable is required."
      default     = null
    }

    setting "sensitive" {
      type        = bool
      description = "Keeps the value, and all that is computed from it, out of plans and errors."
      default     = false
    }

    setting "nullable" {
      type        = bool
      description = "With `false`, a given `null` counts as not given."
      default     = true
    }

    block "validation" {
      description = "A rule that the value must meet."

      setting "condition" {
        type        = bool
        description = "True for a good value. It may use other variables and locals."
      }

      setting "error_message" {
        type        = string
        description = "What to say when the condition is false."
      }
    }
  }

  block "locals" {
    description = "Named values, which expressions use as `local.NAME`."
  }

  block "backend" {
    description = "Where Terraform keeps the state of the stack's clusters. The label is the kind of storage."
  }

  block "stack" {
    description = "Settings of the stack as a whole."

    setting "name" {
      type        = string
      description = "Recorded in each cluster, so that another stack is refused there."
      default     = "default"
    }

    setting "required_version" {
      type        = string
      description = "The versions of stackctl that may load this stack, such as `\"~> 0.2\"`."
      default     = null
    }
  }
}

block "terraform" {
  setting "terraform_files" {
    type        = list(string)
    description = "Your own Terraform files, globs or folders, which are added to the platform's module."
    default     = []
  }

  setting "terraform_variables" {
    type        = map(any)
    description = "Values for the variables that `terraform_files` declare."
    default     = {}
  }
}

block "component" {
  setting "source" {
    type                = string
    description         = "What to install: a catalog entry, a source such as `helm`, `manifests` or `app`, or a folder of your own."
    default             = null
    default_description = "the label"
  }

  setting "namespace" {
    type                = string
    description         = "The namespace of the objects that name none. It is created if it is missing."
    default             = null
    default_description = "the source's, or else `default`"
  }

  setting "version" {
    type                = string
    description         = "The chart's version. Without a chart, it is only what another component's `requires` is checked against."
    default             = null
    default_description = "the version that the catalog pins"
  }

  setting "enabled" {
    type        = bool
    description = "`false` is like deleting the block."
    default     = true
  }

  setting "for_each" {
    description = "A map, or a set of strings. Makes one component for each item, named `<label>-<key>`."
    default     = null
  }

  setting "depends_on" {
    type        = list(string)
    description = "The components that must be ready before this one starts, such as `[component.db]`."
    default     = []
  }

  setting "wait" {
    type        = bool
    description = "With `false`, the apply does not wait for its workloads to be ready. CRDs are always waited for."
    default     = true
  }

  setting "timeout" {
    type                = string
    description         = "How long to wait for it to be ready."
    default             = null
    default_description = "`\"5m\"`, unless the source sets one"
  }

  setting "wait_for" {
    description = "What must hold before it counts as ready: a `condition` that is true, or a `path` with a `value`. For example `[{ kind = \"Certificate\", name = \"web\", condition = \"Ready\" }]`."
    default     = []
  }

  setting "ignore_fields" {
    description = "Fields that are set when an object is created and left to others after that, such as `[\"spec.replicas\"]`."
    default     = []
  }

  setting "outputs" {
    description = "Fields of live objects, which others use as `component.NAME.outputs.KEY`, such as `{ address = { kind = \"Service\", name = \"web\", path = \"spec.clusterIP\" } }`."
    default     = {}
  }

  setting "patches" {
    description = "Changes to the objects that it renders, in order, such as `[{ target = { kind = \"Deployment\" }, merge = { spec = { replicas = 3 } } }]` or `[{ file = \"patch.yaml\" }]`."
    default     = []
  }

  setting "rollback_on_failure" {
    type        = bool
    description = "Goes back to what was applied before if an update fails."
    default     = false
  }

  setting "restart_on_config_change" {
    type        = string
    description = "Which changes to a ConfigMap or a Secret restart its workloads. `IfNeeded` means those that a running container cannot see."
    allowed     = ["IfNeeded", "Always", "Never"]
    default     = "IfNeeded"
  }

  setting "ignore_checks" {
    type        = list(string)
    description = "Checks of a plan that say nothing about this component."
    allowed     = ["PodRefused", "QuotaExceeded", "MissingReference", "StillInUse", "Unschedulable", "ImageNotFound", "UnreadValue", "NoEndpoints"]
    default     = []
  }

  setting "protect" {
    type        = bool
    description = "Refuses to delete or replace the component."
    default     = false
  }

  block "requires" {
    description = "A component that must be enabled, and ready before this one starts. The label is its name."

    setting "version" {
      type        = string
      description = "The range that its version must be in, such as `\">= 3.4, < 4\"`."
      default     = null
    }
  }
}

block "chart" {
  setting "chart" {
    type        = string
    description = "A local folder or archive, an `oci://` or `git::` address, an archive's URL, or a name in `repository`."
    default     = null
  }

  setting "repository" {
    type        = string
    description = "The `https://` or `oci://` address of the chart's repository. On a catalog entry, a mirror."
    default     = null
  }

  setting "release_name" {
    type                = string
    description         = "The name of the Helm release. Set it to keep the release when you rename the component."
    default             = null
    default_description = "the component's name"
  }

  setting "crds" {
    type        = string
    description = "Whether the CRDs in the chart's `crds/` folder are applied. `Skip` leaves them to somebody else."
    allowed     = ["Apply", "Skip"]
    default     = "Apply"
  }

  setting "hooks" {
    type        = string
    description = "When the chart's post-install and post-upgrade hooks run. `Skip` runs no hooks at all."
    allowed     = ["AfterReady", "AtOnce", "Skip"]
    default     = "AfterReady"
  }
}

block "values" {
  setting "values" {
    description = "Values for the chart, or for the `.tera` templates. They override `values_files`."
    default     = {}
  }

  setting "values_files" {
    type        = list(string)
    description = "YAML files of values. A later one overrides an earlier one."
    default     = []
  }
}

block "repeated" {
  setting "for_each" {
    description = "A map, or a set of strings. Makes one block for each item, named `<label>-<key>`."
    default     = null
  }
}

block "holder" {
  block "dynamic" {
    description = "Makes one block for each item of a collection. The label is the kind of block to make."
  }
}

block "dynamic" {
  setting "for_each" {
    description = "The collection to loop over."
  }

  setting "labels" {
    type        = list(string)
    description = "The labels of each block, such as `[port.key]`."
    default     = null
  }

  setting "iterator" {
    description         = "The name by which expressions see the item, without quotes."
    default             = null
    default_description = "the label"
  }

  block "content" {
    description = "The inside of each block."
  }
}
