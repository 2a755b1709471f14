description       = "Amazon's managed control plane, with managed node groups in a new VPC or in yours."
provides          = "kubeconfig"
include           = ["tags", "aws-account", "management-cidrs", "private-endpoint", "control-plane-logs", "managed-cluster"]
terraform_modules = ["aws-network", "aws-existing-network"]

capabilities {
  cloud          = "aws"
  managed        = true
  add_ons        = ["kube-proxy-metrics"]
  routable_pods  = true
  network_policy = settings.network_policy
  identity_agent = "eks-pod-identity-agent"
  login_program  = "aws"
  login_help     = "add the role or user that `aws sts get-caller-identity` shows to `administrator_arns`, and apply that with --infrastructure-only"

  # The node groups' `create_before_destroy` spreads to the cluster, and EKS refuses a second one of its name.
  replacement_help = "run `stackctl cluster destroy`, and then apply. If a first apply was cut short and EKS has finished the cluster since, `stackctl cluster terraform -- untaint aws_eks_cluster.cluster` keeps it"
}

setting "kubernetes_version" {
  type                = string
  description         = "A minor version, such as `1.36`. Changing it upgrades the control plane, then the pools, then the add-ons."
  default             = null
  default_description = "the running version; Amazon's default for a new cluster"
}

setting "extended_support" {
  type        = bool
  description = "What happens when the version's standard support ends: with `true` it runs on at six times the price, and with `false` Amazon upgrades the control plane. EKS takes `false` only while the version has standard support."
  default     = false
  recorded    = true

  unrecorded_default = null
}

setting "nat_gateways" {
  type                = string
  description         = "How the nodes of a new VPC reach the internet. `PerZone` outlasts the loss of a zone, and takes three of the five Elastic IPs that a region allows at first."
  allowed             = ["PerZone", "Single"]
  default             = settings.subnet_ids == null ? "PerZone" : null
  default_description = "`PerZone`"
}

setting "service_cidr" {
  type        = string
  description = "The Services' addresses. Fixed once the cluster exists."
  format      = "cidr"
  default     = "10.3.0.0/16"
}

setting "administrator_arns" {
  type        = list(string)
  description = "IAM roles and users that administer the cluster. List all that run stackctl, CI's too. EKS makes a creator that is not listed an administrator by itself."
  default     = []
}

setting "reader_arns" {
  type        = list(string)
  description = "IAM roles and users that may read workloads, but no Secrets."
  default     = []
}

setting "encryption_key" {
  type                = string
  description         = "The ARN of your KMS key for Secrets. It can be added later, but never changed or removed."
  default             = null
  default_description = "a key of Amazon's"
}

setting "log_retention_days" {
  type        = number
  description = "How long CloudWatch keeps `control_plane_logs`."
  format      = "integer"
  default     = 90
}

setting "network_policy" {
  type        = bool
  description = "Enforces NetworkPolicies, which otherwise have no effect. It brings the add-on `vpc-cni`."
  default     = true
  recorded    = true

  unrecorded_default = false
}

setting "upgrade_addons" {
  type        = bool
  description = "Each apply keeps `vpc-cni`, `kube-proxy` and `coredns` at Amazon's default for the Kubernetes version. Otherwise they stay as they were when the cluster was made."
  default     = true
  recorded    = true

  unrecorded_default = false
}

block "addon" {
  description = "An add-on that EKS installs and Terraform keeps current, by its name: `vpc-cni`, `kube-proxy`, `coredns` or another."

  setting "version" {
    type                = string
    description         = "Such as `v1.12.4-eksbuild.1`."
    default             = null
    default_description = "Amazon's default for the cluster's Kubernetes version"
  }

  setting "configuration" {
    description = "Its configuration values, as an object. They replace changes that were made by hand."
    default     = {}
  }

  check {
    condition     = can(keys(self.configuration))
    error_message = "`configuration` must be an object"
    help          = "write it like { replicaCount = 3 }, with no `jsonencode`"
    setting       = "configuration"
  }
}

block "service_account" {
  description = "Gives the pods of a Kubernetes service account an IAM role, through Pod Identity."
  include     = ["service-account"]

  setting "policy_arns" {
    type        = list(string)
    description = "Managed policies of the role."
    default     = []
  }

  setting "policy" {
    type        = string
    description = "A policy document of its own, as JSON."
    default     = null
  }

  check {
    condition     = self.policy == null || can(jsondecode(self.policy).Statement)
    error_message = "`policy` must be an IAM policy document in JSON"
    help          = "write `policy = jsonencode({ Version = \"2012-10-17\", Statement = [...] })`"
    setting       = "policy"
  }
}

block "worker_pool" {
  description  = "A managed node group."
  label_format = "name"
  minimum      = 1
  include      = ["pool-scaling", "node-labels", "tags"]

  setting "instance_type" {
    type        = string
    description = "The EC2 instance type, x86 or Arm. One with an accelerator gets the image that has its drivers. Changing it rolls the nodes, or replaces the pool if the image changes."
    default     = "t3.medium"
  }

  setting "image_version" {
    type                = string
    description         = "A release of Amazon's node image, such as `1.36.1-20260810`, or `latest`, with which an apply rolls the nodes whenever there is a newer one."
    default             = null
    default_description = "the latest when the pool is made or upgraded"
  }

  check {
    condition     = self.image_version == null || can(regex("^(latest|1\\.[0-9]+\\.[0-9]+-[0-9]{8})$", self.image_version))
    error_message = "`image_version` must be `latest`, or a release of the node image"
    help          = "write it like \"1.36.1-20260810\""
    setting       = "image_version"
  }

  check {
    condition     = settings.kubernetes_version == null || coalesce(self.image_version, "latest") == "latest" || try(startswith(self.image_version, "${settings.kubernetes_version}."), false)
    error_message = "the pool \"${label}\" has an `image_version` for another Kubernetes version than the cluster's"
    help          = "change both in one apply"
    setting       = "image_version"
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

derived "identity_cloud" {
  value = "aws"
}

derived "managed_addons" {
  value = {
    for name in distinct(concat(
      keys(settings.addon),
      settings.network_policy ? ["vpc-cni"] : [],
      settings.upgrade_addons ? ["vpc-cni", "kube-proxy"] : [],
      # Its pods need a node with no taint, or it never becomes ready.
      settings.upgrade_addons && anytrue([for pool in settings.worker_pool : pool.count > 0 && length(pool.taints) == 0]) ? ["coredns"] : [],
    )) :
    name => {
      version = try(settings.addon[name].version, null)
      configuration = jsonencode(merge(
        try(settings.addon[name].configuration, {}),
        { for key in ["enableNetworkPolicy"] : key => "true" if name == "vpc-cni" && settings.network_policy },
      ))
    }
  }
}

check { disjoint_networks = ["host_cidr", "service_cidr"] }

check {
  condition     = settings.subnet_ids == null || settings.nat_gateways == null
  error_message = "`nat_gateways` is for a new VPC, and `subnet_ids` names an existing one"
  help          = "remove one of them"
  setting       = "nat_gateways"
}

check {
  condition     = alltrue([for arn in concat(settings.administrator_arns, settings.reader_arns) : can(regex("^arn:[-a-z]+:iam::[0-9]{12}:(role/.|user/.|root$)", arn))])
  error_message = "`administrator_arns` and `reader_arns` take the ARNs of IAM roles and users, and no session's"
  help          = "for arn:aws:sts::...:assumed-role/NAME/..., `aws iam get-role --role-name NAME --query Role.Arn` shows the role's"
  setting       = "administrator_arns"
}

check {
  condition     = !anytrue([for arn in settings.reader_arns : contains(settings.administrator_arns, arn)])
  error_message = "an ARN is both in `administrator_arns` and in `reader_arns`"
  help          = "keep it in one of them"
  setting       = "reader_arns"
}

check {
  condition     = settings.encryption_key == null || can(regex("^arn:[-a-z]+:kms:${settings.region}:[0-9]{12}:key/", settings.encryption_key))
  error_message = "`encryption_key` must be the ARN of a KMS key in ${settings.region}"
  help          = "an alias does not do; `aws kms describe-key --key-id alias/NAME` shows its key's ARN"
  setting       = "encryption_key"
}

check {
  condition     = contains([1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653], settings.log_retention_days)
  error_message = "CloudWatch does not offer this `log_retention_days`"
  help          = "use one of its periods, such as 7, 14, 30, 60, 90, 180, 365 or 731"
  setting       = "log_retention_days"
}

check {
  condition     = settings.extended_support == true || !contains(settings.support_ended_on, "aws")
  error_message = "standard support for Kubernetes ${coalesce(settings.kubernetes_version, "?")} has ended on EKS, which bills extended support at six times the price"
  help          = "upgrade one minor version at a time, or say that you mean it with `extended_support = true`"
  setting       = "kubernetes_version"
  severity      = "warning"
}

check {
  condition     = settings.private_endpoint || !anytrue([for cidr in settings.management_cidrs : can(regex("^(127\\.|169\\.254\\.|198\\.1[89]\\.|100\\.(6[4-9]|[7-9][0-9]|1[01][0-9]|12[0-7])\\.|2(2[4-9]|[3-5][0-9])\\.)", cidr))])
  error_message = "EKS refuses a reserved network in `management_cidrs`"
  help          = "list the public addresses that your traffic leaves from"
  setting       = "management_cidrs"
}

check {
  condition     = can(regex("^(10\\.|172\\.(1[6-9]|2[0-9]|3[01])\\.|192\\.168\\.)[0-9.]+/(1[2-9]|2[0-4])$", settings.service_cidr))
  error_message = "EKS needs `service_cidr` to be a private IPv4 network between /12 and /24"
  setting       = "service_cidr"
}

check {
  condition     = settings.private_endpoint || !anytrue([for cidr in settings.management_cidrs : can(regex("^(10\\.|172\\.(1[6-9]|2[0-9]|3[01])\\.|192\\.168\\.)", cidr))])
  error_message = "EKS refuses a private network in `management_cidrs`, which limits its public endpoint"
  help          = "list the public addresses that your traffic leaves from, or set `private_endpoint = true`"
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
  help          = "write it in quotes, like \"1.36\""
  setting       = "kubernetes_version"
}
