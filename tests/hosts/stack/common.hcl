# The cluster of the test-host tier. `run` changes these variables from stage to stage.

variable "testbed" { type = string }
variable "kubernetes_version" { type = string }
variable "containerd_version" { default = null }
variable "controllers" { default = [1] }
variable "workers" { default = [2] }
variable "labels" { default = { tier = "web", colour = "red" } }
variable "taints" { default = {} }
variable "certificate_lifetime" { default = "20d" }
variable "oidc_issuer_url" { default = null }
variable "release_url" { default = null }
variable "virtual_ip" { default = null }
variable "skip_hosts" { default = [] }
variable "most_pods" { default = 110 }

backend "local" {}

locals {
  # Every probe costs time under emulation, and a restart costs minutes.
  patient_probes = { startupProbe = { failureThreshold = 90 }, livenessProbe = { periodSeconds = 60 } }
  server_probes  = merge(local.patient_probes, { readinessProbe = { periodSeconds = 10 } })

  kubeadm_patches = {
    ClusterConfiguration = {
      # RSA keys take minutes to make under emulation.
      encryptionAlgorithm = "ECDSA-P256"
      # The only etcd that the hosts have an image of.
      etcd = { local = { imageTag = "3.5.16-0" } }
      # Under emulation these would lose their leases.
      controllerManager = { extraArgs = [{ name = "leader-elect-lease-duration", value = "60s" }, { name = "leader-elect-renew-deadline", value = "50s" }] }
      scheduler         = { extraArgs = [{ name = "leader-elect-lease-duration", value = "60s" }, { name = "leader-elect-renew-deadline", value = "50s" }] }
    }
    KubeletConfiguration = { maxPods = var.most_pods }
    # This check gives a pod 15 seconds to run, which is too few under emulation.
    UpgradeConfiguration    = { apply = { ignorePreflightErrors = ["CreateJob"] } }
    etcd                    = { spec = { containers = [merge(local.server_probes, { name = "etcd" })] } }
    kube-apiserver          = { spec = { containers = [merge(local.server_probes, { name = "kube-apiserver" })] } }
    kube-controller-manager = { spec = { containers = [merge(local.patient_probes, { name = "kube-controller-manager" })] } }
    kube-scheduler          = { spec = { containers = [merge(local.patient_probes, { name = "kube-scheduler" })] } }
  }
}

component_set "web" {
  component "web" {
    source    = "manifests"
    files     = ["web.yaml"]
    namespace = "default"
    timeout   = "15m"
  }
}
