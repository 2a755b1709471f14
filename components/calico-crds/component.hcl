description = "Calico's custom resource definitions. `calico` brings them along."
namespace   = "tigera-operator"
foundation  = true

chart {
  repository = "https://docs.tigera.io/calico/charts"
  name       = "crd.projectcalico.org.v1"
  version    = "v3.32.1"
}
