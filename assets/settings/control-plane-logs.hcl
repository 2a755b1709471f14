setting "control_plane_logs" {
  type        = list(string)
  description = "The logs of the control plane that go to the cloud's log service, which bills by volume."
  allowed     = ["api", "audit", "controller-manager", "scheduler"]
  default     = ["audit"]
  recorded    = true

  unrecorded_default = []
}
