component "inspektor-gadget" {}
