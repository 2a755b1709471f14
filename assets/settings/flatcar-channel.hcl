legacy "os_channel" {
  when    = old == "edge"
  value   = "alpha"
  warning = "Flatcar's edge channel has closed"
}
