setting "ingress_class" {
  type                = string
  description         = "The class of its Ingress."
  default             = try(cluster.components["contour"].name, cluster.components["traefik"].name, null)
  default_description = "that of the `contour` or `traefik` component, else the cluster's default"
}

setting "cluster_issuer" {
  type                = string
  description         = "The cert-manager ClusterIssuer that signs its Ingress's certificate."
  default             = can(cluster.components["cert-manager"]) ? "letsencrypt-production" : null
  default_description = "`letsencrypt-production` with the `cert-manager` component, else none"
}

derived "ingress_annotations" {
  value = { for issuer in compact([settings.cluster_issuer]) : "cert-manager.io/cluster-issuer" => issuer }
}
