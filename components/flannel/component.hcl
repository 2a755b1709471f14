description = "A small pod network over VXLAN, with no network policies. Host platforms bring it along with `network = \"flannel\"`."
namespace   = "kube-flannel"
include     = ["pod-network"]
foundation  = true
after       = ["aws-cloud-controller-manager"]

chart {
  repository = "https://flannel-io.github.io/flannel/"
  name       = "flannel"
  version    = "v0.28.9"
}
