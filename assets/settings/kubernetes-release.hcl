setting "kubernetes_version" {
  type        = string
  description = "The Kubernetes version whose release of this software is run: the two are published in step."
  default     = cluster.kubernetes_version != null ? cluster.kubernetes_version : try(cluster.outputs.control_plane_version, null)

  default_description = "the cluster's, or where that is not known, what the chart ships"
}

derived "kubernetes_minor" {
  value = try(regex("[0-9]+\\.[0-9]+", settings.kubernetes_version), null)
}

check {
  condition     = settings.kubernetes_version == null || settings.kubernetes_minor != null
  error_message = "`kubernetes_version` is not a version"
  help          = "write it as \"1.34\""
  setting       = "kubernetes_version"
}
