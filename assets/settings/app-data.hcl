setting "data" {
  type        = map(string)
  description = "Text by key. A change restarts the pods."
  default     = {}
}

check {
  condition     = alltrue([for key in keys(self.data) : can(regex("^[-._a-zA-Z0-9]{1,253}$", key))])
  error_message = "a key of `data` may hold only letters, digits, `-`, `_` and `.`"
  setting       = "data"
}
