component "calico-crds" {}
