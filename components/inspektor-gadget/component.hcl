description = "Traces what pods do, with eBPF programs that `kubectl gadget` starts."
namespace   = "gadget"
include     = ["node-selector", "tolerations"]

chart {
  repository = "https://inspektor-gadget.github.io/charts"
  name       = "gadget"
  version    = "0.55.1"
}

legacy "enable_traceloop" { ignored = "traceloop is started when needed, with `kubectl gadget run traceloop`" }
