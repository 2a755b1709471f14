description = "Ties nodes to their EC2 instances, and makes load balancers for Services. The aws platform brings it along."
namespace   = "kube-system"
include     = ["kubernetes-release"]
foundation  = true

chart {
  repository = "https://kubernetes.github.io/cloud-provider-aws"
  name       = "aws-cloud-controller-manager"
  version    = "0.0.11"
}

derived "image_tag" {
  value = try(cluster.kubernetes_releases[settings.kubernetes_minor].images["aws-cloud-controller-manager"], "v${settings.kubernetes_minor}.0", null)
}

check {
  condition     = !cluster.capabilities.managed && contains(["aws", "none"], coalesce(cluster.capabilities.cloud, "none"))
  error_message = "aws-cloud-controller-manager is for a control plane that you run on EC2, which ${cluster.platform} is not"
  help          = "remove this component"
}
