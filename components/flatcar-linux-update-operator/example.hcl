component "flatcar-linux-update-operator" {
  reboot_window_start  = "Sun 02:00"
  reboot_window_length = "3h"
}
