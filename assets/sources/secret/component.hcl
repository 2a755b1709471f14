description = "A Secret, with keys that are generated once and then kept. Each key is a sensitive output."

setting "data" {
  type        = map(string)
  description = "The keys whose values you give, as plain text."
  default     = {}
}

setting "generate" {
  type        = any
  description = "The keys whose values are random: `{ password = { length = 32 } }`. Each may also have `characters`, to choose from."
  default     = {}
}

setting "name" {
  type                = string
  description         = "The Secret's name."
  default_description = "the component's name"
  default             = null
}

setting "type" {
  type        = string
  description = "The Secret's type, such as `kubernetes.io/basic-auth`."
  default     = "Opaque"
}

setting "labels" {
  type        = map(string)
  description = "For the Secret."
  default     = {}
}

setting "annotations" {
  type        = map(string)
  description = "For the Secret."
  default     = {}
}
