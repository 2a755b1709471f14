description = "Something that others install. stackctl only checks that it is there."

setting "release" {
  type                = string
  description         = "A Helm release in the component's namespace."
  default_description = "the component's name, unless `api` or `kind` is set"
  default             = null
}

setting "api" {
  type        = string
  description = "An API group that must be served, with or without its version: `cert-manager.io/v1`."
  default     = null
}

setting "kind" {
  type        = string
  description = "The kind of an object that must exist, in the component's namespace if the kind has one."
  default     = null
}

setting "name" {
  type                = string
  description         = "That object's name."
  default_description = "the component's name"
  default             = null
}

setting "api_version" {
  type                = string
  description         = "That object's API version."
  default_description = "that of the built-in kind"
  default             = null
}

check {
  condition     = length(compact([settings.release, settings.api, settings.kind])) <= 1
  error_message = "an external component is one thing: set only one of `release`, `api` and `kind`"
  help          = "declare one component for each, and bundle them with `source = \"group\"`"
}

check {
  condition     = settings.kind != null || (settings.name == null && settings.api_version == null)
  error_message = "`name` and `api_version` describe an object, so they need `kind`"
  help          = "for a Helm release set `release`, and for an API set `api`"
}
