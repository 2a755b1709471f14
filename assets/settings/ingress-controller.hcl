setting "service_type" {
  type        = string
  description = "How the proxy is exposed. `NodePort` listens on 30080 and 30443."
  allowed     = ["LoadBalancer", "NodePort", "ClusterIP"]
  # A LoadBalancer Service would stay pending where nothing hands out addresses.
  default             = !cluster.capabilities.load_balancers && !can(cluster.components["metallb"]) ? "NodePort" : "LoadBalancer"
  default_description = "`NodePort` where the platform has no load balancers and there is no `metallb`, else `LoadBalancer`"
}

setting "service_annotations" {
  type                = map(string)
  description         = "Annotations of the proxy's Service, which configure a cloud's load balancer."
  default             = { for key, value in { "service.beta.kubernetes.io/aws-load-balancer-type" = "nlb" } : key => value if cluster.capabilities.cloud == "aws" }
  default_description = "a Network Load Balancer on AWS"
}
