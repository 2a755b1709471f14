# Named `cluster`, so that deleting it needs --allow-replace: the cluster would go with it.
resource "azurerm_resource_group" "cluster" {
  count = var.manage_resource_group ? 1 : 0

  name     = var.resource_group_name
  location = var.location
  tags     = var.tags
}

resource "azurerm_kubernetes_cluster" "cluster" {
  name                      = var.cluster_name
  dns_prefix                = var.cluster_name
  location                  = var.location
  resource_group_name       = var.resource_group_name
  kubernetes_version        = var.kubernetes_version
  sku_tier                  = var.tier
  oidc_issuer_enabled       = true
  workload_identity_enabled = true
  tags                      = var.tags

  # Azure takes the Premium tier and long-term support only together.
  support_plan = var.tier == "Premium" ? "AKSLongTermSupport" : "KubernetesOfficial"

  identity {
    type = "SystemAssigned"
  }

  # AKS adds the nodes' own outbound address to the list.
  dynamic "api_server_access_profile" {
    for_each = contains(var.management_cidrs, "0.0.0.0/0") ? [] : [var.management_cidrs]

    content {
      authorized_ip_ranges = api_server_access_profile.value
    }
  }

  network_profile {
    network_plugin      = "azure"
    network_plugin_mode = "overlay"
    network_data_plane  = "cilium"
    network_policy      = "cilium"
    load_balancer_sku   = "standard"
    pod_cidr            = var.pod_cidr
    service_cidr        = var.service_cidr
    dns_service_ip      = cidrhost(var.service_cidr, 10)
  }

  # This pool is a part of the cluster, so it must not be one that a user may remove.
  default_node_pool {
    name                        = "system"
    temporary_name_for_rotation = "systemrotate"
    node_count                  = var.system_count
    vm_size                     = var.system_vm_size
    orchestrator_version        = var.kubernetes_version
    tags                        = var.tags

    # Azure's default. Left out, it shows as a change in every plan.
    upgrade_settings {
      max_surge = "10%"
    }
  }

  depends_on = [azurerm_resource_group.cluster]
}

resource "azurerm_kubernetes_cluster_node_pool" "pool" {
  for_each = var.worker_pool

  kubernetes_cluster_id       = azurerm_kubernetes_cluster.cluster.id
  name                        = each.key
  temporary_name_for_rotation = "r${substr(sha256(each.key), 0, 11)}"
  vm_size                     = each.value.vm_size
  orchestrator_version        = var.kubernetes_version
  node_labels                 = each.value.labels
  node_taints                 = [for key, taint in each.value.taints : "${key}=${taint}"]
  tags                        = merge(var.tags, each.value.tags)

  # With no `node_count`, Terraform leaves the size to the autoscaler.
  auto_scaling_enabled = each.value.maximum_count != null
  node_count           = each.value.maximum_count == null ? each.value.count : null
  min_count            = each.value.maximum_count == null ? null : each.value.count
  max_count            = each.value.maximum_count

  upgrade_settings {
    max_surge = "10%"
  }
}
