description = "A small pod network over VXLAN, with no network policies. Host platforms bring it along with `network = \"flannel\"`."
namespace   = "kube-flannel"
include     = ["pod-network", "network-images"]
foundation  = true
after       = ["aws-cloud-controller-manager"]

patches = [
  for variable in [{ name = "NODE_ADDRESS", valueFrom = { fieldRef = { fieldPath = "status.hostIP" } } }] : {
    target = { kind = "DaemonSet" }
    merge  = { spec = { template = { spec = { containers = [{ name = "kube-flannel", env = [variable] }] } } } }
  } if settings.asks_its_node
]

chart {
  repository = "https://flannel-io.github.io/flannel/"
  name       = "flannel"
  version    = "v0.28.9"
}

# Hosts that Terraform makes are not known in time.
derived "asks_its_node" {
  value = cluster.provides == "hosts" && !can(cluster.settings.hosts)
}

# Flannel takes the first of these that its node has. Left to itself it takes the default route's interface.
derived "node_addresses" {
  value = settings.asks_its_node ? ["$(NODE_ADDRESS)"] : [
    for address in try([for host in cluster.settings.hosts : coalesce(host.private_address, host.address)], []) :
    address if can(regex("^[0-9.]+$", address))
  ]
}
