description = "A Terraform root module, whose outputs other components can use."

setting "path" {
  type        = string
  description = "The root module's folder, or a git address."
}

setting "variables" {
  description = "Values for the module's variables. They may use outputs."
  default     = {}
}

setting "backend_config" {
  description = "More settings for the module's own `backend` block, as `-backend-config` gives them."
  default     = {}
}
