description = "The objects that a kustomization builds."

setting "path" {
  type        = string
  description = "The folder, or a git address. One with no kustomization stands for all that it holds."
}

setting "kustomize_components" {
  type        = list(string)
  description = "Kustomize components to add. A path starts at `path`, as in Flux, or else at this file."
  default     = []
}

setting "target_namespace" {
  type        = string
  description = "The namespace for all its objects, whatever they say themselves."
  format      = "name"
  default     = null
}

setting "substitute" {
  type        = map(string)
  description = "The values for `$${NAME}` in the objects, by Flux's rules. Without it, nothing is substituted."
  default     = null
}
