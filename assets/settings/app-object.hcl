setting "annotations" {
  type        = map(string)
  description = "The object's annotations."
  default     = {}
}

setting "patch" {
  type        = any
  description = "Merged into the object, for any other field."
  default     = null
}

check {
  condition     = self.patch == null || can(keys(self.patch))
  error_message = "`patch` must be an object"
  setting       = "patch"
}
