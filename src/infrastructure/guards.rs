//! What is refused before Terraform may change anything. No I/O.

use anyhow::{Result, bail};

use crate::diagnostic::Diagnostic;
use crate::plan::{Action, Check, Finding, Flag, ResourceChange, listed};
use crate::stack::{Cluster, Provides};
use crate::terraform::{Location, Owner, State, declared_addresses};

fn refusal(cluster: &Cluster, message: String, help: impl Into<String>) -> Diagnostic {
    Diagnostic::error(message).at(&cluster.span).help(help)
}

pub(super) fn foreign_state(cluster: &Cluster, location: &Location) -> Diagnostic {
    refusal(
        cluster,
        format!("{location} holds Terraform state that stackctl did not write"),
        "stackctl cannot take over a cluster from lokoctl or plain Terraform; leave that state to its owner, and give this stack another backend key, path or asset_dir",
    )
}

pub(super) fn check_not_moved(cluster: &Cluster, state: &State, location: &Location) -> Result<()> {
    if let Some(destination) = state.moved_to() {
        bail!(refusal(
            cluster,
            format!("the state at {location} has moved to {destination}"),
            "point the `backend` block there; or, if that cluster is gone, delete the old file",
        ));
    }
    Ok(())
}

pub(super) fn check_ownership(cluster: &Cluster, state: &State, location: &Location) -> Result<()> {
    if !state.has_resources() {
        return Ok(());
    }
    let Some(owner) = state.owner() else {
        // A destroy removes outputs first, so one that stopped halfway leaves our state unnamed.
        let module = cluster.platform.terraform.as_ref();
        let declared = module.map_or_else(Vec::new, |module| declared_addresses(&module.files));
        if state.root_addresses().all(|made| declared.contains(&made)) {
            return Ok(());
        }
        bail!(foreign_state(cluster, location));
    };
    let same_names = owner.stack == cluster.stack_name && owner.cluster == cluster.name;
    if !(same_names || (owner.shared && cluster.shared)) {
        bail!(refusal(
            cluster,
            format!(
                "{location} belongs to cluster `{}` of stack `{}`, not to cluster `{}` of stack `{}`",
                owner.cluster, owner.stack, cluster.name, cluster.stack_name
            ),
            "restore those names; or give a new cluster its own asset_dir and backend",
        ));
    }
    Ok(())
}

/// A misspelt one would guard nothing.
fn check_named_resources(cluster: &Cluster) -> Result<(), Diagnostic> {
    let module = cluster.platform.terraform.as_ref();
    let declared = module.map_or_else(Vec::new, |module| declared_addresses(&module.files));
    for (resource, span) in &cluster.platform.capabilities.named_resources {
        let is_within_it = |block: &String| {
            is_within(resource, block) || is_vital(std::slice::from_ref(resource), block)
        };
        if !declared.iter().any(is_within_it) {
            let error = Diagnostic::error(format!("the platform's Terraform has no `{resource}`"));
            return Err(error.at(span).suggest(resource, &declared));
        }
    }
    Ok(())
}

/// Another platform's Terraform would take the whole cluster for leftovers.
pub(super) fn check_platform(cluster: &Cluster, state: &State) -> Result<()> {
    check_named_resources(cluster)?;
    let Some(Owner { platform, .. }) = state.owner().filter(|_| state.has_resources()) else {
        return Ok(());
    };
    let is_another = if platform == Owner::of(cluster).platform {
        false
    } else if platform.trim_start_matches("./") == cluster.platform.name {
        // One of the two is built in. The other may be a copy of it, or share only its name.
        let module = cluster.platform.terraform.as_ref();
        let declared = module.map_or_else(Vec::new, |module| declared_addresses(&module.files));
        !state.root_addresses().any(|made| declared.contains(&made))
    } else {
        // A user's own folder may have been moved or renamed.
        crate::embedded::PLATFORMS.get_dir(&platform).is_some()
    };
    if is_another {
        bail!(refusal(
            cluster,
            format!(
                "cluster `{}` exists on the platform `{platform}`",
                cluster.name
            ),
            format!("destroy it as `{platform}` first, or give the new cluster another name"),
        ));
    }
    Ok(())
}

/// Comes between a destroy and the deletion of its state, whatever Terraform has reported.
pub(super) fn check_emptied(cluster: &Cluster, state: &State, location: &Location) -> Result<()> {
    let left: Vec<_> = state.root_addresses().collect();
    if !left.is_empty() {
        bail!(refusal(
            cluster,
            format!(
                "Terraform has ended, but the state at {location} still lists {}, so it is kept",
                left.join(", ")
            ),
            "check that neither TF_CLI_ARGS nor a wrapper on PATH narrows what Terraform does, and destroy again",
        ));
    }
    Ok(())
}

pub(crate) fn check_backend_is_declared(cluster: &Cluster, interactive: bool) -> Result<()> {
    if interactive || cluster.backend.is_some() || !is_remote(cluster) {
        return Ok(());
    }
    bail!(refusal(
        cluster,
        format!(
            "with no terminal, cluster `{}` needs a `backend` block: its state would be lost with this machine's files",
            cluster.name
        ),
        "add an `s3`, `azurerm` or `gcs` backend, or `backend \"local\" {}` if these files are kept",
    ))
}

/// Whether losing the state leaves something running that costs money.
pub(super) fn is_remote(cluster: &Cluster) -> bool {
    cluster.platform.provides != Provides::LocalControlPlane
}

pub(super) fn is_undeclared_cluster(cluster: &Cluster, state: &State, declared: &[String]) -> bool {
    state.has_resources()
        && state.owner().is_some_and(|owner| {
            owner.stack == cluster.stack_name
                && owner.platform != "local"
                && !declared.contains(&owner.cluster)
        })
}

pub(super) fn renamed_cluster(
    cluster: &Cluster,
    old_name: &str,
    location: &Location,
) -> Diagnostic {
    refusal(
        cluster,
        format!(
            "creating cluster `{}` is refused: the stack still has state for `{old_name}`, which it no longer declares, at {location}",
            cluster.name
        ),
        format!(
            "a cluster cannot be renamed; restore the name `{old_name}`, or declare both and destroy `{old_name}`"
        ),
    )
    .help("if that state is another repository's, give this one its own `stack { name = ... }`")
}

pub(super) fn protection(cluster: &Cluster, state: &State, doing: &str) -> Option<Finding> {
    let is_protected = cluster.protect || state.owner().is_some_and(|owner| owner.protect);
    is_protected.then(|| {
        let message = format!(
            "cluster `{}` is protected, so {doing} is refused",
            cluster.name
        );
        let help = "set `protect = false` and apply that change alone first";
        Check::Protected.finds(refusal(cluster, message, help))
    })
}

/// `lost` are the [`vital_losses`].
pub(super) fn findings(
    cluster: &Cluster,
    state: &State,
    changes: &[ResourceChange],
    lost: &[String],
) -> Vec<Finding> {
    let is_own = is_users(cluster);
    let guarded = changes
        .iter()
        .filter(|it| it.action.destroys() && (is_own(it) || lost.contains(&it.address)));
    let doing = |what: String| format!("destroying or replacing {what}");
    let guarded = listed(guarded.map(|it| &it.address)).map(doing);
    let protected = guarded.and_then(|doing| protection(cluster, state, &doing));
    let needs_flag = match listed(lost).map(doing) {
        _ if protected.is_some() => None,
        Some(doing) => Some(refusal(
            cluster,
            format!("{doing} needs --allow-replace: the cluster or a controller would be lost"),
            "`stackctl cluster plan` shows which setting forces it",
        )),
        None => check_harm(cluster, changes).err(),
    };
    let needs_flag = needs_flag.map(|it| Check::Replacement.finds(it).unless(Flag::AllowReplace));
    let impossible = check_replaceable(cluster, changes, &is_own).err();
    let impossible = impossible.map(|it| Check::Replacement.finds(it));
    [protected, needs_flag, impossible]
        .into_iter()
        .flatten()
        .collect()
}

/// Whether `terraform_files` declare a resource, or did: the platform has no block for it.
fn is_users(cluster: &Cluster) -> impl Fn(&ResourceChange) -> bool {
    let mut module = cluster.platform.terraform.clone().unwrap_or_default();
    (module.files).retain(|path, _| !module.own_paths.contains(path));
    let of_platform = declared_addresses(&module.files);
    move |change| {
        let Some(Some(kind)) = change.planned.as_ref().map(|it| &it.resource_type) else {
            return false;
        };
        let name = change.address.split(['.', '[']).nth(1).unwrap_or_default();
        let blocks = [
            format!("resource \"{kind}\" \"{name}\""),
            format!("resource \"{kind}\" \"{{{{"),
            format!("module \"{name}\""),
        ];
        !of_platform.iter().any(|it| is_within(&change.address, it))
            && !blocks.iter().any(|it| module.templates.contains(it))
    }
}

fn is_within(address: &str, block: &str) -> bool {
    let rest = address.strip_prefix(block);
    rest.is_some_and(|it| it.is_empty() || it.starts_with(['[', '.']))
}

/// The addresses of the changes that would destroy or replace the cluster or a controller.
pub(super) fn vital_losses(
    cluster: &Cluster,
    state: &State,
    changes: &[ResourceChange],
) -> Vec<String> {
    // A first apply that was cut short has left no cluster to lose.
    let outputs = state.outputs();
    let was_reachable = outputs.contains_key("kubeconfig") || outputs.contains_key("hosts");
    if state.has_tainted_resources() && !was_reachable {
        return Vec::new();
    }
    let controllers = controller_addresses(state);
    changes
        .iter()
        .filter(|change| matches!(change.action, Action::Replace | Action::Delete))
        .map(|change| change.address.clone())
        .filter(|address| {
            is_vital(&cluster.platform.capabilities.cluster_resources, address)
                || controllers.contains(address)
        })
        .collect()
}

/// What harms a cluster without losing it, and so needs --allow-replace too.
fn check_harm(cluster: &Cluster, changes: &[ResourceChange]) -> Result<(), Diagnostic> {
    let capabilities = &cluster.platform.capabilities;
    let takes_key = |change: &ResourceChange| {
        matches!(change.action, Action::Replace | Action::Delete)
            && is_within(&change.address, &capabilities.encryption_key_resource)
    };
    if changes.iter().any(takes_key) {
        return Err(refusal(
            cluster,
            "removing or replacing the cluster's encryption key needs --allow-replace: Secrets that are encrypted with it could not be read".into(),
            "restore the key's settings; the platform's reference page says how a key is changed",
        ));
    }
    let pools = |action: Action| {
        let chosen = changes.iter().filter(|one| one.action == action);
        let keys = chosen.filter_map(|it| it.address.strip_prefix(&capabilities.pool_resource));
        Vec::from_iter(keys.filter_map(|it| it.strip_prefix('[')?.strip_suffix(']')))
    };
    let (removed, added) = (pools(Action::Delete), pools(Action::Create));
    if !removed.is_empty() && !added.is_empty() {
        let (removed, added) = (removed.join(" and "), added.join(" and "));
        return Err(refusal(
            cluster,
            format!(
                "removing the pool {removed} while adding {added} needs --allow-replace: the old nodes would go before the new ones have joined"
            ),
            "add the new pool in one apply, and remove the old one in the next",
        ));
    }
    let pools = pools(Action::Replace);
    if pools.is_empty() {
        return Ok(());
    }
    Err(refusal(
        cluster,
        format!(
            "replacing all nodes of the pool {} at once needs --allow-replace: their pods would be stopped together",
            pools.join(" and ")
        ),
        "to keep them running, add a pool with the new settings, drain the old one's nodes, and then remove it",
    ))
}

/// Some platforms make the successor first, under a name that the cloud gives out only once.
fn check_replaceable(
    cluster: &Cluster,
    changes: &[ResourceChange],
    is_own: impl Fn(&ResourceChange) -> bool,
) -> Result<(), Diagnostic> {
    let capabilities = &cluster.platform.capabilities;
    let mut replaced = changes.iter().filter(|one| one.action == Action::Replace);
    let vital = replaced.find(|change| {
        is_vital(&capabilities.cluster_resources, &change.address) && !is_own(change)
    });
    match vital.zip(capabilities.replacement_help.as_ref()) {
        Some((ResourceChange { address, .. }, help)) => {
            let message = format!("{address} must be replaced, which one apply cannot do");
            Err(refusal(cluster, message, help))
        }
        None => Ok(()),
    }
}

/// `resources` are blocks of the root module, with `*` for any type of resource.
fn is_vital(resources: &[String], address: &str) -> bool {
    let name = match address.split_once('.') {
        Some(("module" | "output", _)) | None => "",
        Some((_, name)) => name,
    };
    resources.iter().any(|it| match it.strip_prefix("*.") {
        Some(wanted) => is_within(name, wanted),
        None => is_within(address, it),
    })
}

fn controller_addresses(state: &State) -> Vec<String> {
    let hosts = state
        .outputs()
        .remove("hosts")
        .and_then(|hosts| hosts.value);
    let hosts = hosts.iter().filter_map(|hosts| hosts.as_array()).flatten();
    hosts
        .filter(|host| host["role"] == "controller")
        .filter_map(|host| Some(host["resource"].as_str()?.to_owned()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_resources_own_name_makes_it_vital() {
        let resources = ["*.cluster", "*.controller", "module.servers"].map(String::from);
        let is_vital = |address| is_vital(&resources, address);
        assert!(is_vital("module.servers[0].hcloud_server.main"));
        assert!(is_vital("aws_eks_cluster.cluster"));
        assert!(is_vital(r#"aws_instance.controller["controller-0"]"#));
        assert!(!is_vital(r#"aws_instance.worker["a.cluster"]"#));
        assert!(!is_vital("aws_iam_role.cluster_logs"));
        assert!(!is_vital("module.cluster.aws_route.default"));
        assert!(!is_vital("output.cluster"));
    }
}
