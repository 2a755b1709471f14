# What a platform declares in its `capabilities` block. Components see these as `cluster.capabilities`.
# Here `platform` is the platform's settings and derived values.

setting "cloud" {
  type        = string
  description = "Whose machines the nodes are: `aws`, `azure`, `google`, another cloud's name, or `none`. Left out, they may be anybody's."
  format      = "name"
  default     = null
}

setting "managed" {
  type        = bool
  description = "The cloud runs the control plane, and chooses the nodes' operating system."
  default     = false
}

setting "load_balancers" {
  type        = bool
  description = "A Service of the type LoadBalancer gets an address."
  default     = cluster.provides != "hosts"
}

setting "disks" {
  type        = bool
  description = "Claims can get disks of the cloud's, which have snapshots."
  default     = cluster.provides != "hosts"
}

setting "cloud_controller" {
  type        = bool
  description = "It brings a cloud controller manager, to which the kubelets leave their nodes."
  default     = false
}

setting "add_ons" {
  type        = list(string)
  description = "What the platform runs by itself."
  allowed     = ["cluster-autoscaler", "kube-proxy-metrics", "metrics-server", "storage-class"]
  default     = []
}

setting "routable_pods" {
  type        = bool
  description = "The cloud's load balancers can send traffic straight to pods."
  default     = false
}

setting "network_policy" {
  type        = bool
  description = "Its pod network enforces NetworkPolicies. Left out, that is not known."
  default     = null
}

setting "growing_pools" {
  type        = list(map(string))
  description = "The labels of each pool that an autoscaler can grow. A plan does not call a pod unschedulable that one of them may fit."
  default     = [for pool in try(platform.worker_pool, {}) : try(pool.labels, {}) if try(pool.maximum_count, null) != null]
}

setting "drains_when_destroyed" {
  type        = bool
  description = "The cloud drains the nodes before it deletes them, so a destroy deletes disruption budgets first."
  default     = false
}

setting "volumes_lost_in" {
  type        = string
  description = "The cloud deletes, with the cluster, each volume that has this text in its definition."
  default     = null
}

setting "cluster_resources" {
  type        = list(string)
  description = "The root module's resources and modules that are the cluster. `*` stands for any type of resource."
  default     = ["*.cluster", "*.controller"]
}

setting "pool_resource" {
  type        = string
  description = "A resource with an instance for each pool, which is replaced when all of the pool's nodes would be."
  default     = "terraform_data.all_nodes"
}

setting "encryption_key_resource" {
  type        = string
  description = "A resource that stands for the key of the cluster's Secrets."
  default     = "terraform_data.encryption_key"
}

setting "login_program" {
  type        = string
  description = "The credential plugin that the kubeconfig runs."
  default     = try(platform.login_program, null)
}

setting "login_help" {
  type        = string
  description = "Advice for when the API server refuses the login."
  default     = try(platform.login_help, null)
}

setting "replacement_help" {
  type        = string
  description = "Set if one apply cannot replace the cluster. Such a plan is refused, with this advice."
  default     = try(platform.replacement_help, null)
}

setting "identity_agent" {
  type        = string
  description = "The name of what the platform installs along with its first cloud identity."
  default     = try(platform.identity_agent, null)
}

check {
  condition     = settings.cloud != "gcp"
  error_message = "that cloud is named \"google\" here"
  setting       = "cloud"
}
