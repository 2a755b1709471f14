description = "A platform that needs no provider."
provides    = "kubeconfig"

setting "size" {
  type        = number
  description = "Kept in the state."
}
