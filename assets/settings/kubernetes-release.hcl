setting "kubernetes_version" {
  type                = string
  description         = "The Kubernetes version whose release of this software is run: the two are published in step."
  default             = try(cluster.settings.kubernetes_version, null)
  default_description = "the cluster's `kubernetes_version`, else what the chart ships"
}

derived "image_tag" {
  value = try("v${regex("[0-9]+\\.[0-9]+", settings.kubernetes_version)}.0", null)
}

check {
  condition     = settings.kubernetes_version == null || settings.image_tag != null
  error_message = "`kubernetes_version` is not a version"
  help          = "write it as \"1.34\""
  setting       = "kubernetes_version"
}
