description = "Kubernetes objects from YAML or JSON files, and from templates of them."

setting "files" {
  type        = list(string)
  description = "Files, globs and folders. A `*.tera` file is rendered with `values`."
}

setting "substitute" {
  type        = map(string)
  description = "The values for `$${NAME}` in the objects, by Flux's rules. Without it, nothing is substituted."
  default     = null
}

check {
  condition     = length(settings.files) > 0
  error_message = "`files` is empty"
  help          = "name a file, or set `enabled = false`"
  setting       = "files"
}
