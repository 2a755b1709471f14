//! Which kinds a server has, and at which paths.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use kube::core::discovery::v2::{ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscoveryList};

use super::Client;
use crate::object::reconciler::{self, Reconciler};
use crate::object::{GroupKind, ObjectId};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    pub api_version: String,
    pub plural: String,
    pub namespaced: bool,
}

impl Resource {
    /// An empty namespace means all of them.
    pub fn collection(&self, namespace: &str) -> String {
        let root = if self.api_version.contains('/') {
            "apis"
        } else {
            "api"
        };
        let Self {
            api_version,
            plural,
            ..
        } = self;
        match namespace {
            "" => format!("/{root}/{api_version}/{plural}"),
            _ => format!(
                "/{root}/{api_version}/namespaces/{}/{plural}",
                segment(namespace)
            ),
        }
    }

    pub fn path(&self, id: &ObjectId) -> String {
        format!("{}/{}", self.collection(&id.namespace), segment(&id.name))
    }
}

/// Roles may have nearly any character in their names.
fn segment(name: &str) -> String {
    form_urlencoded::byte_serialize(name.as_bytes())
        .collect::<String>()
        .replace('+', "%20")
}

/// One kind in one version, as a client's discovery lists it.
#[derive(Clone, Debug)]
pub struct Api {
    pub kind: String,
    /// The `plural` of a subresource is like `pods/eviction`.
    pub resource: Resource,
}

pub enum Served<'a> {
    /// In each version, the preferred one first.
    Yes(&'a [Resource]),
    No,
    /// The API that would know is down.
    Unknown,
}

#[derive(Clone, Default)]
pub struct Discovery {
    kinds: BTreeMap<GroupKind, Vec<Resource>>,
    subresources: Vec<Api>,
    unavailable_groups: BTreeSet<String>,
}

impl Discovery {
    pub async fn read(client: &Client) -> Result<Self> {
        let read = async |path| -> Result<APIGroupDiscoveryList> {
            let answer = client.read(path, ACCEPT_AGGREGATED_DISCOVERY_V2).await?;
            serde_json::from_slice(&answer)
                .context("the server does not answer like a Kubernetes API server")
        };
        let (core, named) = tokio::try_join!(read("/api"), read("/apis"))?;
        if core.items.is_empty() {
            bail!(
                "the API server has no aggregated discovery; stackctl needs Kubernetes 1.27 or later"
            );
        }
        let mut discovery = Self::default();
        for group in core.items.into_iter().chain(named.items) {
            let api_group = group
                .metadata
                .and_then(|metadata| metadata.name)
                .unwrap_or_default();
            for version in group.versions {
                if version.freshness.as_deref() == Some("Stale") {
                    discovery.unavailable_groups.insert(api_group.clone());
                    continue;
                }
                let name = version.version.unwrap_or_default();
                let api_version = format!("{api_group}/{name}")
                    .trim_start_matches('/')
                    .to_owned();
                for found in version.resources {
                    let kind = found.response_kind.and_then(|kind| kind.kind);
                    let (Some(kind), Some(plural)) = (kind, found.resource) else {
                        continue;
                    };
                    let resource = |plural| Resource {
                        api_version: api_version.clone(),
                        plural,
                        namespaced: found.scope.as_deref() == Some("Namespaced"),
                    };
                    let subresources = found.subresources.into_iter().filter_map(|inner| {
                        Some(Api {
                            kind: inner.response_kind?.kind?,
                            resource: resource(format!("{plural}/{}", inner.subresource?)),
                        })
                    });
                    discovery.subresources.extend(subresources);
                    let api_group = api_group.clone();
                    let versions = discovery.kinds.entry(GroupKind { api_group, kind });
                    versions.or_default().push(resource(plural));
                }
            }
        }
        Ok(discovery)
    }

    pub fn served(&self, kind: &GroupKind) -> Served<'_> {
        match self.kinds.get(kind) {
            Some(resources) => Served::Yes(resources),
            None if self.unavailable_groups.contains(&kind.api_group) => Served::Unknown,
            None => Served::No,
        }
    }

    /// The kind at exactly this API version.
    pub fn exact(&self, kind: &GroupKind, api_version: &str) -> Option<&Resource> {
        self.kinds
            .get(kind)?
            .iter()
            .find(|resource| resource.api_version == api_version)
    }

    /// The kind at this API version if it is still served, or else at the preferred one.
    pub fn nearest(&self, kind: &GroupKind, api_version: &str) -> Option<&Resource> {
        self.exact(kind, api_version)
            .or_else(|| self.kinds.get(kind)?.first())
    }

    pub fn kinds(&self) -> impl Iterator<Item = (&GroupKind, &[Resource])> {
        self.kinds
            .iter()
            .map(|(kind, resources)| (kind, resources.as_slice()))
    }

    /// Flux's or Argo CD's objects, in all namespaces. There are none of a kind that is not served.
    pub(crate) async fn reconcilers(
        &self,
        client: &Client,
        kinds: &[reconciler::Kind],
    ) -> Result<Vec<Reconciler>> {
        let mut all = Vec::new();
        for of in kinds {
            let (api_group, kind) = (of.0.to_owned(), of.1.to_owned());
            let Some(resource) = self.nearest(&GroupKind { api_group, kind }, "") else {
                continue;
            };
            for listed in client.list(&resource.collection(""), "").await? {
                all.push(Reconciler::new(*of, listed.parse()?));
            }
        }
        Ok(all)
    }

    pub fn subresources(&self) -> &[Api] {
        &self.subresources
    }

    pub fn unavailable_groups(&self) -> impl Iterator<Item = &String> {
        self.unavailable_groups.iter()
    }
}
