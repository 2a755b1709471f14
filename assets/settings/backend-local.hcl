setting "path" {
  type        = string
  description = "Where state is kept. Each cluster's file goes in a folder of its name, beside this path."
  path        = true
  default     = null
}
