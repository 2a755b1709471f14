//! `stackctl lock`: pins all that the stack fetches.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result, bail};

use super::load::load_into;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fetch::lock::{self, Change, Lock};
use crate::fetch::{Fetcher, Pinning, Store};
use crate::files;
use crate::infrastructure::{self, Infrastructure, Module};
use crate::progress::Reporter;
use crate::stack::{LoadOptions, Purpose};

pub(crate) struct Locked {
    pub changes: Vec<Change>,
    /// How many the file has now.
    pub sources: usize,
    pub warnings: Diagnostics,
}

/// `components` is empty for all. What was not looked at keeps its entries.
pub(crate) async fn lock(
    options: &LoadOptions,
    components: &[String],
    upgrade: bool,
    renewed_hosts: &[String],
    fetcher: Fetcher<'_>,
    reporter: &Reporter,
) -> Result<Locked> {
    let before = Lock::read(options.folder())?;
    let pinning = Pinning::Renew {
        upgrade,
        components: components.to_vec(),
    };
    let store = Rc::new(Store::new(before.clone(), pinning, fetcher.secrets));
    let stack = load_into(&store, options, Purpose::Pin, fetcher).await?;
    components
        .iter()
        .try_for_each(|name| stack.check_has_component(name))?;

    let mut pins = BTreeMap::new();
    for used in stack
        .remotes
        .iter()
        .filter(|used| store.renews(&used.asker))
    {
        let pin = store.pin_of(used)?;
        let other = pins.insert((used.key.clone(), used.asker.cluster.clone()), pin.clone());
        if other.is_some_and(|other| other != pin) {
            let alike = Diagnostic::error(format!(
                "two sources differ only in a sensitive part of their address, which {} does not store: {}",
                lock::FILE,
                used.key
            ));
            bail!(alike.help("mark only the credential as sensitive, and not the whole address"));
        }
    }
    let before = before.unwrap_or_default();
    let mut after = before.clone();
    // Other stacks in the folder of a single file share its lock file.
    let has_seen_all =
        components.is_empty() && !stack.has_skipped_parts() && options.config.is_dir();
    if has_seen_all {
        after.retain_clusters(|name| {
            !options.clusters.is_empty() && !options.clusters.iter().any(|chosen| chosen == name)
        });
    }
    for ((key, cluster), pin) in pins {
        after.set(key, cluster, pin);
    }
    let mut found_hosts = Vec::new();
    for cluster in &stack.clusters {
        let context = infrastructure::Context {
            tools: fetcher.tools,
            reporter: reporter.clone(),
            secrets: fetcher.secrets.clone(),
            cluster_names: &stack.cluster_names,
            lock: None,
            interactive: false,
            infrastructure_only: true,
            is_preview: true,
            lock_wait: Default::default(),
        };
        let kept = |component| match upgrade {
            true => BTreeMap::new(),
            false => before.providers(&cluster.name, component),
        };
        let failed = |unit| format!("cannot pin the providers of {unit}");
        if let Some(hosts) =
            infrastructure::hosts(cluster, context.clone()).filter(|_| components.is_empty())
        {
            found_hosts.extend(hosts.pin(&before, &mut after, renewed_hosts).await?);
        }
        if components.is_empty() {
            let pins = Infrastructure::new(cluster, context.clone())
                .pin_providers(&kept(None))
                .await;
            after.set_providers(
                &cluster.name,
                None,
                pins.with_context(|| failed(cluster.unit(None)))?,
            );
        }
        for component in cluster
            .components
            .iter()
            .filter(|it| components.is_empty() || components.contains(&it.name))
        {
            if let Some(module) = Module::new(cluster, component.clone(), None, context.clone()) {
                let name = &component.name;
                let pins = module.pin_providers(&kept(Some(name))).await;
                after.set_providers(
                    &cluster.name,
                    Some(name),
                    pins.with_context(|| failed(cluster.unit(name)))?,
                );
            }
        }
    }
    if let Some(name) = renewed_hosts.iter().find(|it| !found_hosts.contains(it)) {
        bail!(
            "no chosen cluster has a host named {name}, or its key comes from `host_key` or from Terraform"
        );
    }
    files::write_shared(&options.folder().join(lock::FILE), &after.text())?;
    Ok(Locked {
        changes: after.changes_since(&before),
        sources: after.sources(),
        warnings: stack.warnings,
    })
}
