//! Looks for what others are to install.

use anyhow::Result;

use super::cluster_client::ClusterClient;
use super::store::record::ReleaseId;
use crate::kubernetes::Discovery;
use crate::object::ObjectId;
use crate::object::readiness::{self, Readiness};
use crate::stack::{Component, External};
use crate::version;

pub(super) struct Found {
    pub readiness: Readiness,
    pub version: Option<String>,
}

impl Found {
    pub(super) fn ready(version: Option<String>) -> Self {
        let readiness = Readiness::Ready;
        Self { readiness, version }
    }

    pub(super) fn missing(reason: String) -> Self {
        Self {
            readiness: Readiness::Failed(reason),
            version: None,
        }
    }
}

/// `None` for a component that is not `external`.
pub(super) async fn find(
    cluster: &ClusterClient,
    discovery: &Discovery,
    component: &Component,
) -> Result<Option<Found>> {
    let (client, namespace) = (&cluster.client, component.namespace.clone());
    let mut finding = match &component.external {
        None => return Ok(None),
        Some(External::Release(name)) => {
            let name = name.clone();
            let id = ReleaseId { namespace, name };
            match id
                .revisions(client)
                .await?
                .iter()
                .rfind(|it| it.is_deployed())
            {
                Some(it) => {
                    Found::ready(id.open(client, it.number()).await?.stored.chart_version())
                }
                None => Found::missing(format!("there is no deployed {id}")),
            }
        }
        Some(External::Api(api)) => match discovery.kinds().any(|(kind, resources)| {
            kind.api_group == *api || resources.iter().any(|it| it.api_version == *api)
        }) {
            true => Found::ready(None),
            false => Found::missing(format!("the cluster does not serve the API {api}")),
        },
        Some(External::Object {
            api_version,
            kind,
            name,
        }) => {
            let api_group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
            let mut id = ObjectId::new(api_group, kind, &namespace, name);
            let Some(resource) = discovery.nearest(&id.group_kind(), api_version) else {
                let unserved = format!("the cluster does not serve the kind {}", id.group_kind());
                return Ok(Some(Found::missing(unserved)));
            };
            if !resource.namespaced {
                id.namespace.clear();
            }
            let Some(live) = client.get(&resource.path(&id)).await? else {
                return Ok(Some(Found::missing(format!("there is no {id}"))));
            };
            let version = live["metadata"]["labels"]["app.kubernetes.io/version"].as_str();
            let mut finding = Found::ready(version.map(str::to_owned));
            if cluster.has_nodes || !readiness::needs_nodes(&id, &live) {
                finding.readiness = readiness::of(&id, &live);
            }
            finding
        }
    };
    if let (Some(found), Some(range)) = (&finding.version, &component.version)
        && !version::satisfies(found, range).unwrap_or(found == range)
    {
        let differs = format!("its version is {found}, and the config says {range}");
        finding.readiness = Readiness::Failed(differs);
    }
    Ok(Some(finding))
}
