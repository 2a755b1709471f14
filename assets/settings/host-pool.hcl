# A worker pool of plain hosts, which stackctl joins to the cluster one by one.

setting "count" {
  type        = number
  description = "How many hosts. They are named `<pool>-<number>`, and the highest numbers go first."
  format      = "integer"
  minimum     = 0
  maximum     = 500
  default     = 1
}

legacy "clc_snippets" { ignored = "hosts boot a stock image; change them with a DaemonSet, or an override in `terraform_files`" }
legacy "cpu_manager_policy" { ignored = "set `cpuManagerPolicy` for all nodes, under `KubeletConfiguration` in `kubeadm_patches`" }
