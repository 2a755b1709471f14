description = "More storage classes for `openebs`, whose volumes are local and not replicated."
namespace   = "openebs"
depends_on  = ["openebs"]

block "storage_class" {
  description = "A storage class. With none, there is one default class, `openebs-local`."
  include     = ["reclaim-policy"]

  setting "default" {
    type        = bool
    description = "Serve the claims that name no class."
    default     = false
  }

  legacy "replica_count" {
    when  = old > 1
    error = "OpenEBS cStor is gone, and local volumes are not replicated; use rook-ceph for that, or remove `replica_count`"
  }
  legacy "replica_count" { ignored = "local volumes have one copy" }
  legacy "disks" { ignored = "volumes are folders under the `base_path` of openebs" }
}

derived "classes" {
  value = merge(
    { for name in ["openebs-local"] : name => { default = true, reclaim_policy = "Retain" } if length(settings.storage_class) == 0 },
    settings.storage_class,
  )
}

check {
  condition     = length([for class in values(settings.storage_class) : class if class.default]) <= 1
  error_message = "only one storage class can be the default"
  help          = "keep `default = true` on one"
}

check {
  condition     = length(settings.storage_class) > 0
  error_message = "the class is now `openebs-local`, whose volumes are not replicated: OpenEBS cStor is gone"
  help          = "use rook-ceph for replicated volumes, or accept local ones by writing a `storage_class` block"
  severity      = "warning"
}

legacy "storage-class" {
  renamed_to = "storage_class"
  warning    = "OpenEBS cStor is gone: these volumes are local, and not replicated"
}
