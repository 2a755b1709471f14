description       = "Amazon's managed control plane, with managed node groups in a new VPC."
provides          = "kubeconfig"
include           = ["tags", "aws-account", "management-cidrs"]
terraform_modules = ["aws-network"]

setting "kubernetes_version" {
  type                = string
  description         = "A minor version, such as `1.34`. Changing it upgrades the control plane and then the pools."
  default             = null
  default_description = "the running version; Amazon's default for a new cluster"
}

setting "service_cidr" {
  type        = string
  description = "The Services' addresses. Fixed once the cluster exists."
  format      = "cidr"
  default     = "10.3.0.0/16"
}

setting "administrator_arns" {
  type        = list(string)
  description = "IAM roles and users that administer the cluster. Leave out the one that creates it, which always does."
  default     = []
}

block "worker_pool" {
  description  = "A managed node group."
  label_format = "name"
  minimum      = 1
  include      = ["pool-scaling", "node-labels", "tags"]

  setting "instance_type" {
    type        = string
    description = "The EC2 instance type, x86 or Arm. Changing it rolls the nodes; changing the architecture replaces the pool."
    default     = "t3.medium"
  }

  setting "spot" {
    type        = bool
    description = "Use spare capacity, which costs less and may be taken back."
    default     = false
  }

  setting "disk_size" {
    type        = number
    description = "The size of each node's encrypted disk, in GiB."
    format      = "integer"
    minimum     = 20
    maximum     = 16384
    default     = 40
  }

  check {
    condition     = length(label) <= 36
    error_message = "the pool's name \"${label}\" is too long for EKS, which leaves room for 36 characters"
  }

  check {
    condition     = !anytrue([for key in keys(self.labels) : can(regex("^(kubernetes\\.io|k8s\\.io|eks\\.amazonaws\\.com|node-role\\.kubernetes\\.io)/", key))])
    error_message = "EKS does not let a node group set labels under kubernetes.io, k8s.io or eks.amazonaws.com"
    setting       = "labels"
  }
}

check { disjoint_networks = ["host_cidr", "service_cidr"] }

check {
  condition     = can(regex("^(10\\.|172\\.(1[6-9]|2[0-9]|3[01])\\.|192\\.168\\.)[0-9.]+/(1[2-9]|2[0-4])$", settings.service_cidr))
  error_message = "EKS needs `service_cidr` to be a private IPv4 network between /12 and /24"
  setting       = "service_cidr"
}

check {
  condition     = !anytrue([for cidr in settings.management_cidrs : can(regex("^(10\\.|172\\.(1[6-9]|2[0-9]|3[01])\\.|192\\.168\\.)", cidr))])
  error_message = "EKS refuses a private network in `management_cidrs`, which limits its public endpoint"
  help          = "list the public addresses that your traffic leaves from; the cluster's own VPC needs no entry"
  setting       = "management_cidrs"
}

check {
  condition     = length(cluster.name) <= 100 && can(regex("^[A-Za-z0-9][-A-Za-z0-9_]*$", cluster.name))
  error_message = "EKS would refuse this cluster's name"
  help          = "use at most 100 letters, digits, `-` and `_` in `cluster_name`"
}

check {
  condition     = settings.kubernetes_version == null ? true : can(regex("^1\\.[1-9][0-9]$", settings.kubernetes_version))
  error_message = "EKS takes a minor version, and chooses the patch itself"
  help          = "write it in quotes, like \"1.34\""
  setting       = "kubernetes_version"
}
