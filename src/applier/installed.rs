//! The Helm releases of a cluster, whoever installed them.

use std::collections::BTreeMap;

use anyhow::Result;

use super::plan::revisions::latest;
use super::store::releases::{Releases, Revision};
use crate::helm::{Status, Stored};
use crate::kubernetes::Client;

pub(crate) struct Installed {
    /// That of its objects. Flux may store a release in another.
    pub namespace: String,
    pub name: String,
    /// Of its last revision.
    pub status: Status,
    /// The revision that is deployed, or else the last.
    pub stored: Stored,
}

/// Those that `is_wanted` accepts, by either namespace and by name.
pub(crate) async fn installed(
    client: &Client,
    mut is_wanted: impl FnMut(&str, &str) -> bool,
) -> Result<Vec<Installed>> {
    let mut all = BTreeMap::new();
    for (id, revisions) in Releases::read(client, [&String::new()]).await?.0 {
        let Some(last) = latest(&revisions) else {
            continue;
        };
        let deployed = revisions.iter().rfind(|it| Revision::is_deployed(it));
        let is_named = is_wanted(&id.namespace, &id.name);
        let stored = match id.open(client, deployed.unwrap_or(last).number()).await {
            Err(_) if !is_named => continue,
            opened => opened?.stored,
        };
        let namespace = stored.namespace().unwrap_or(&id.namespace).to_owned();
        let key = (namespace.clone(), id.name.clone());
        // An adoption leaves the revisions that were stored elsewhere, and those are older.
        let is_outdated = namespace != id.namespace && all.contains_key(&key);
        if (is_wanted(&namespace, &id.name) || is_named) && !is_outdated {
            let installed = Installed {
                stored,
                status: last.status(),
                namespace,
                name: id.name,
            };
            all.insert(key, installed);
        }
    }
    Ok(all.into_values().collect())
}
