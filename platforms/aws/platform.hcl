description       = "Your own control plane and workers on EC2, made into a cluster by kubeadm over SSH."
provides          = "hosts"
include           = ["tags", "aws-account", "management-cidrs", "private-endpoint", "cloud-hosts", "route53", "ebs-disk", "flatcar-channel", "kubeadm"]
terraform_modules = ["aws-network", "aws-existing-network"]

capabilities {
  cloud            = "aws"
  cloud_controller = true
  load_balancers   = true
  disks            = true
}

setting "controller_type" {
  type        = string
  description = "The controllers' instance type; kubeadm needs 2 CPUs and 2 GiB. The `disk_*` settings beside it are theirs too."
  default     = "t3.medium"
}

setting "os_version" {
  type        = string
  description = "A Flatcar release, such as `4230.2.4`. Changing it replaces the hosts."
  default     = "current"
}

setting "os_channel" {
  type                = string
  description         = "Boots Flatcar from this channel, in place of Debian 12. Changing it replaces the hosts."
  allowed             = ["stable", "lts", "beta", "alpha"]
  default             = settings.os_version == "current" ? null : "stable"
  default_description = "Debian; `stable` if `os_version` is set"
}

setting "dns_zone" {
  type        = string
  description = "A public Route 53 zone, in which `<cluster_name>.<dns_zone>` names the API."
  default     = null
}

setting "enable_csi" {
  type        = bool
  description = "Lets `aws-ebs-csi-driver` manage its volumes with the controllers' role. Its controller runs there, in the host's network, and other pods cannot get that role."
  default     = false
}

setting "expose_nodeports" {
  type        = bool
  description = "Opens the node ports, 30000 to 32767, to the internet."
  default     = false
}

block "worker_pool" {
  description  = "Workers of one kind. With no pool, the controllers run the workloads."
  label_format = "name"
  include      = ["host-pool", "ebs-disk", "node-labels", "tags", "flatcar-channel"]

  setting "instance_type" {
    type        = string
    description = "The EC2 instance type, x86 or Arm."
    default     = "t3.medium"
  }

  setting "os_version" {
    type                = string
    description         = "A Flatcar release. Changing it replaces the pool's hosts."
    default             = settings.os_version
    default_description = "the cluster's"
  }

  setting "os_channel" {
    type                = string
    description         = "A Flatcar channel. Changing it replaces the pool's hosts."
    allowed             = ["stable", "lts", "beta", "alpha"]
    default             = self.os_version == "current" ? settings.os_channel : coalesce(settings.os_channel, "stable")
    default_description = "the cluster's"
  }

  setting "ssh_pubkeys" {
    type        = list(string)
    description = "Public keys that may log in to this pool's hosts, besides the cluster's."
    default     = []
  }

  setting "target_groups" {
    type        = list(string)
    description = "ARNs of your own target groups, which the pool's hosts join."
    default     = []
  }

  legacy "spot_price" {
    when    = old == ""
    ignored = "hosts are on demand"
  }

  legacy "spot_price" { error = "a spot host that AWS takes back would not be replaced, since hosts here cannot join by themselves; use the `eks` platform, with `spot = true`" }
  legacy "spot" { error = "a spot host that AWS takes back would not be replaced, since hosts here cannot join by themselves; use the `eks` platform" }
  legacy "maximum_count" { error = "hosts here cannot join by themselves, so a pool cannot be autoscaled; use the `eks` platform" }
  legacy "lb_http_port" { ignored = "an ingress controller's LoadBalancer Service makes its own load balancer" }
  legacy "lb_https_port" { ignored = "an ingress controller's LoadBalancer Service makes its own load balancer" }
}

check { disjoint_networks = ["host_cidr", "pod_cidr"] }
check { disjoint_networks = ["host_cidr", "service_cidr"] }

check {
  condition     = !settings.private_endpoint || settings.subnet_ids != null
  error_message = "`private_endpoint` needs `subnet_ids`: stackctl logs in to the hosts, and nothing is connected to a new VPC"
  help          = "name private subnets that this machine can reach"
  setting       = "private_endpoint"
}

check {
  condition     = length(cluster.name) <= 28
  error_message = "the cluster's name is too long for AWS: it has ${length(cluster.name)} characters, and its load balancers' names leave room for 28"
  help          = "shorten `cluster_name`"
}

check {
  condition     = can(regex("^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", cluster.name)) && !startswith("${cluster.name}-", "internal-")
  error_message = "AWS would refuse this cluster's name for a load balancer"
  help          = "use lower-case letters, digits and `-` in `cluster_name`, and do not start it with \"internal\""
}

check {
  condition     = !startswith("${cluster.name}-", "sg-")
  error_message = "AWS would refuse this cluster's name for a security group: it keeps \"sg-\" for their IDs"
  help          = "start `cluster_name` with another word than \"sg\""
}

check {
  condition = alltrue(concat(
    [settings.os_channel == null || settings.disk_size >= 13],
    [for pool in settings.worker_pool : pool.os_channel == null || pool.disk_size >= 13],
  ))
  error_message = "a `disk_size` is smaller than Flatcar's image, so EC2 would not start the host"
  help          = "use 13 or more"
}

check {
  condition     = settings.network != "bridge"
  error_message = "the `bridge` network needs one network segment, and these hosts are spread over several zones"
  help          = "use calico, cilium or flannel"
  setting       = "network"
}

derived "disks" {
  value = concat(
    [{ type = settings.disk_type, iops = coalesce(settings.disk_iops, 0) }],
    [for pool in settings.worker_pool : { type = pool.disk_type, iops = coalesce(pool.disk_iops, 0) }],
  )
}

check {
  condition     = alltrue([for disk in settings.disks : disk.iops > 0 if startswith(disk.type, "io")])
  error_message = "a disk of type io1 or io2 needs `disk_iops`"
}

check {
  condition     = alltrue([for disk in settings.disks : disk.type == "gp3" && disk.iops >= 3000 if disk.iops > 0 && !startswith(disk.type, "io")])
  error_message = "a `disk_iops` has no effect: only io1 and io2 take any rate, and gp3 one of 3000 or more"
  severity      = "warning"
}

component "aws-cloud-controller-manager" {}

component "flatcar-linux-update-operator" {
  enabled       = settings.os_channel != null || anytrue([for pool in settings.worker_pool : pool.os_channel != null])
  node_selector = { "stackctl/system" = "flatcar" }
}

legacy "os_name" { ignored = "hosts run Debian, or Flatcar if `os_channel` is set" }
