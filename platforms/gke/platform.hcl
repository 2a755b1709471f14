description = "Google's managed control plane and node pools, in a new VPC or in yours."
provides    = "kubeconfig"
include     = ["tags", "management-cidrs", "private-endpoint", "managed-cluster"]

capabilities {
  cloud                 = "google"
  managed               = true
  add_ons               = ["cluster-autoscaler", "metrics-server", "storage-class"]
  network_policy        = true
  drains_when_destroyed = true
  login_program         = "gke-gcloud-auth-plugin"
  login_help            = "add the account of your application default credentials to `administrators`, and apply that with --infrastructure-only"
}

setting "project" {
  type        = string
  description = "The ID of the Google Cloud project. The cluster goes there whichever one the environment names."
}

setting "region" {
  type        = string
  description = "The region of the control plane and the nodes. Fixed once the cluster exists."
  default     = "europe-west4"
}

setting "zones" {
  type                = list(string)
  description         = "The zones that the pools spread over, such as `europe-west4-a`."
  default             = [for letter in contains(["europe-west1", "us-east1"], settings.region) ? ["b", "c", "d"] : ["a", "b", "c"] : "${settings.region}-${letter}"]
  default_description = "three of the region's"
}

setting "kubernetes_version" {
  type                = string
  description         = "The lowest version of the control plane, such as `1.36`, which the `release_channel` must offer. Raising it upgrades the control plane, and GKE then upgrades the pools in its own time."
  default             = null
  default_description = "the channel's default"
}

setting "control_plane_logs" {
  type        = list(string)
  description = "The logs of the control plane that go to Cloud Logging, which bills by volume. Google keeps the audit log of changes in any case."
  allowed     = ["api", "audit", "controller-manager", "scheduler"]
  default     = []
}

setting "release_channel" {
  type        = string
  description = "How early GKE upgrades the cluster by itself. `Extended` bills more for a version past its standard support."
  allowed     = ["Rapid", "Regular", "Stable", "Extended"]
  default     = "Regular"
}

setting "administrators" {
  type        = list(string)
  description = "Who administers the cluster, as IAM members such as `group:platform@example.com`. The role counts for every cluster of the project."
  default     = []
}

setting "readers" {
  type        = list(string)
  description = "Who may read workloads, but no Secrets, in every cluster of the project."
  default     = []
}

setting "subnet_id" {
  type                = string
  description         = "An existing subnet, as `projects/PROJECT/regions/REGION/subnetworks/NAME`. It needs Cloud NAT for images from outside Google. Fixed once the cluster exists."
  default             = null
  default_description = "a new VPC"
}

setting "pod_range_name" {
  type        = string
  description = "That subnet's secondary range for pods, in place of `pod_cidr`. A shared VPC needs it."
  default     = null
}

setting "service_range_name" {
  type        = string
  description = "That subnet's secondary range for Services, in place of `service_cidr`."
  default     = null
}

setting "host_cidr" {
  type                = string
  description         = "The nodes' addresses in the new VPC."
  format              = "cidr"
  default             = settings.subnet_id == null ? "10.0.0.0/20" : null
  default_description = "`10.0.0.0/20`"
}

setting "pod_cidr" {
  type                = string
  description         = "The pods' addresses, of which each node takes a /24. Fixed once the cluster exists."
  format              = "cidr"
  default             = settings.pod_range_name == null ? "10.2.0.0/16" : null
  default_description = "`10.2.0.0/16`"
}

setting "service_cidr" {
  type                = string
  description         = "The Services' addresses. Fixed once the cluster exists."
  format              = "cidr"
  default             = settings.pod_range_name == null ? "10.3.0.0/16" : null
  default_description = "`10.3.0.0/16`"
}

setting "encryption_key" {
  type                = string
  description         = "Your Cloud KMS key for Secrets, as `projects/.../cryptoKeys/NAME`. GKE's service agent must be allowed to use it."
  default             = null
  default_description = "a key of Google's"
}

setting "disk_encryption_key" {
  type                = string
  description         = "Your key for the nodes' disks. Compute Engine's service agent must be allowed to use it. Changing it replaces all nodes at once."
  default             = null
  default_description = "a key of Google's"
}

block "worker_pool" {
  description  = "Nodes of one kind. `count` and `maximum_count` are totals, which are shared out among the zones."
  label_format = "name"
  minimum      = 1
  include      = ["pool-scaling", "node-labels", "tags"]

  setting "machine_type" {
    type        = string
    description = "The Compute Engine machine type. Changing it rolls the nodes."
    default     = "e2-standard-2"
  }

  setting "zones" {
    type                = list(string)
    description         = "The pool's zones. The first ones get the nodes that do not divide evenly. Changing it deletes or moves nodes all at once."
    default             = settings.zones
    default_description = "the cluster's"
  }

  setting "spot" {
    type        = bool
    description = "Use spare capacity, which costs less and may be taken back. Changing it replaces the pool's nodes all at once."
    default     = false
  }

  setting "disk_size" {
    type        = number
    description = "The size of each node's disk, in GB."
    format      = "integer"
    minimum     = 20
    maximum     = 65536
    default     = 50
  }

  check {
    condition     = can(regex("^[a-z].{0,36}$", label))
    error_message = "GKE would refuse the pool's name \"${label}\""
    help          = "start it with a letter, and use at most 37 characters"
  }

  check {
    condition     = length(self.zones) > 0 && length(distinct(self.zones)) == length(self.zones) && alltrue([for zone in self.zones : can(regex("^${settings.region}-[a-z]$", zone))])
    error_message = "the `zones` of the pool \"${label}\" must be zones of ${settings.region}, each named once"
    help          = "write them like \"${settings.region}-b\""
    setting       = "zones"
  }

  check {
    condition     = !anytrue([for key in keys(self.labels) : can(regex("^([^/]*\\.)?(kubernetes\\.io|k8s\\.io)/", key))])
    error_message = "GKE does not let a node pool set labels under kubernetes.io or k8s.io"
    setting       = "labels"
  }
}

block "service_account" {
  description = "Gives the pods of a Kubernetes service account a Google service account, through workload identity."
  include     = ["service-account"]

  setting "roles" {
    type        = list(string)
    description = "Its roles in the project, such as `roles/pubsub.publisher`."
    default     = []
  }

  setting "permissions" {
    type        = list(string)
    description = "Single permissions in the project, which become a new role."
    default     = []
  }

  setting "bucket_roles" {
    type        = map(string)
    description = "Its role on each bucket, as `bucket = \"roles/storage.objectViewer\"`."
    default     = {}
  }

  check {
    condition     = alltrue([for role in concat(self.roles, values(self.bucket_roles)) : can(regex("^((projects|organizations)/[^/]+/)?roles/[^/]+$", role))])
    error_message = "a role must be given by its ID"
    help          = "write it like \"roles/storage.objectViewer\""
    setting       = "roles"
  }
}

derived "identity_cloud" {
  value = "google"
}

check { disjoint_networks = ["host_cidr", "pod_cidr", "service_cidr"] }

check {
  condition     = can(regex("^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$", cluster.name))
  error_message = "the cluster's name is too long for GKE, or has characters that it refuses"
  help          = "start `cluster_name` with a letter, and use at most 40 lower-case letters, digits and `-`"
}

check {
  condition     = can(regex("^[a-z][-a-z0-9]*[a-z0-9]$", settings.project))
  error_message = "`project` must be the project's ID, and not its name or number"
  help          = "`gcloud projects list` shows it"
  setting       = "project"
}

check {
  condition     = can(regex("^[a-z]+-[a-z]+[0-9]+$", settings.region))
  error_message = "`region` is not the name of a Google Cloud region"
  help          = "write it like \"europe-west4\", without a zone's letter"
  setting       = "region"
}

check {
  condition     = length(settings.zones) > 0 && alltrue([for zone in settings.zones : can(regex("^${settings.region}-[a-z]$", zone))])
  error_message = "`zones` must be zones of ${settings.region}"
  setting       = "zones"
}

check {
  condition     = settings.kubernetes_version == null || can(regex("^1\\.[1-9][0-9](\\.[0-9]+(-gke\\.[0-9]+)?)?$", settings.kubernetes_version))
  error_message = "`kubernetes_version` is not a version that GKE takes"
  help          = "write it in quotes, like \"1.36\""
  setting       = "kubernetes_version"
}

check {
  condition = alltrue([
    for key, value in merge(settings.tags, [for pool in settings.worker_pool : pool.tags]...) :
    can(regex("^[\\p{Ll}\\p{Lo}][-_\\p{Ll}\\p{Lo}\\p{N}]*=[-_\\p{Ll}\\p{Lo}\\p{N}]*$", "${key}=${value}")) && length(key) <= 63 && length(value) <= 63
  ])
  error_message = "`tags` become Google Cloud's labels, which take at most 63 lower-case letters, digits, `-` and `_`"
  help          = "a key starts with a letter"
  setting       = "tags"
}

check {
  condition     = alltrue([for member in concat(settings.administrators, settings.readers) : can(regex("^(user|group|serviceAccount|domain|principal|principalSet):.", member))])
  error_message = "`administrators` and `readers` take IAM members, which start with their kind"
  help          = "write `user:`, `group:` or `serviceAccount:` before the address"
  setting       = "administrators"
}

check {
  condition     = settings.subnet_id == null || can(regex("^projects/[^/]+/regions/${settings.region}/subnetworks/[^/]+$", settings.subnet_id))
  error_message = "`subnet_id` must name a subnet in ${settings.region}"
  help          = "write it like \"projects/PROJECT/regions/${settings.region}/subnetworks/NAME\""
  setting       = "subnet_id"
}

check {
  condition     = settings.subnet_id == null || settings.host_cidr == null
  error_message = "`host_cidr` is for a new VPC, and `subnet_id` names an existing one"
  help          = "remove one of them"
  setting       = "host_cidr"
}

check {
  condition = (
    settings.pod_range_name == null
    ? settings.service_range_name == null
    : settings.subnet_id != null && settings.pod_cidr == null && settings.service_cidr == null
  )
  error_message = "`pod_range_name` needs `subnet_id`, and takes the place of `pod_cidr` and `service_cidr`"
  help          = "`service_range_name` goes with it; without that, GKE uses a range of its own for Services"
  setting       = "pod_range_name"
}

check {
  condition     = settings.subnet_id == null || settings.pod_range_name != null || try(startswith(settings.subnet_id, "projects/${settings.project}/"), true)
  error_message = "GKE cannot add ranges to a subnet of another project"
  help          = "name the subnet's secondary range in `pod_range_name`"
  setting       = "subnet_id"
}

check {
  condition     = !settings.private_endpoint || alltrue([for cidr in settings.management_cidrs : can(regex("^(10\\.|172\\.(1[6-9]|2[0-9]|3[01])\\.|192\\.168\\.|100\\.(6[4-9]|[7-9][0-9]|1[01][0-9]|12[0-7])\\.)", cidr))])
  error_message = "with `private_endpoint`, GKE takes only private networks in `management_cidrs`"
  help          = "list those that stackctl runs in, such as [\"10.0.0.0/8\"]"
  setting       = "management_cidrs"
}

check {
  condition     = alltrue([for key in compact([settings.encryption_key, settings.disk_encryption_key]) : can(regex("^projects/[^/]+/locations/${settings.region}/keyRings/[^/]+/cryptoKeys/[^/]+$", key))])
  error_message = "`encryption_key` and `disk_encryption_key` must name a Cloud KMS key in ${settings.region}"
  help          = "write it like \"projects/PROJECT/locations/${settings.region}/keyRings/RING/cryptoKeys/KEY\""
}
