component "podinfo" {
  source     = "helm"
  repository = "https://stefanprodan.github.io/podinfo"
  chart      = "podinfo"
  version    = "6.7.1"
  namespace  = "demo"
  values     = { replicaCount = 2 }
}
