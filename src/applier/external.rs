//! Looks for what others are to install.

use anyhow::Result;

use crate::helm::storage;
use crate::kubernetes::{Client, Discovery};
use crate::object::readiness::{self, Readiness};
use crate::object::{GroupKind, ObjectId};
use crate::stack::{Component, External};
use crate::version;

pub struct Finding {
    pub readiness: Readiness,
    pub version: Option<String>,
}

impl Finding {
    pub fn missing(reason: String) -> Self {
        Self {
            readiness: Readiness::Failed(reason),
            version: None,
        }
    }
}

pub async fn find(
    client: &Client,
    discovery: &Discovery,
    has_nodes: bool,
    component: &Component,
    external: &External,
) -> Result<Finding> {
    let namespace = &component.namespace;
    let mut finding = match external {
        External::Release(name) => {
            let revisions = storage::revisions(client, namespace, Some(name)).await?;
            match revisions.iter().rfind(|revision| revision.is_deployed()) {
                Some(deployed) => Finding {
                    readiness: Readiness::Ready,
                    version: deployed.read(client).await?.chart_version(),
                },
                None => Finding::missing(format!(
                    "there is no deployed Helm release {namespace}/{name}"
                )),
            }
        }
        External::Api(api) => {
            let mut kinds = discovery.kinds();
            if kinds.any(|(kind, resources)| {
                kind.api_group == *api
                    || resources
                        .iter()
                        .any(|resource| resource.api_version == *api)
            }) {
                Finding {
                    readiness: Readiness::Ready,
                    version: None,
                }
            } else {
                Finding::missing(format!("the cluster does not serve the API {api}"))
            }
        }
        External::Object {
            api_version,
            kind,
            name,
        } => {
            let api_group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
            let group_kind = GroupKind {
                api_group: api_group.to_owned(),
                kind: kind.clone(),
            };
            let Some(resource) = discovery.nearest(&group_kind, api_version) else {
                return Ok(Finding::missing(format!(
                    "the cluster does not serve the kind {group_kind}"
                )));
            };
            let id = ObjectId::new(
                api_group,
                kind,
                if resource.namespaced { namespace } else { "" },
                name,
            );
            match client.get(&resource.path(&id)).await? {
                Some(live) => Finding {
                    readiness: match has_nodes || !readiness::needs_nodes(&id, &live) {
                        true => readiness::of(&id, &live),
                        false => Readiness::Ready,
                    },
                    version: live["metadata"]["labels"]["app.kubernetes.io/version"]
                        .as_str()
                        .map(str::to_owned),
                },
                None => Finding::missing(format!("there is no {id}")),
            }
        }
    };
    if let (Some(found), Some(range)) = (&finding.version, &component.version)
        && !version::satisfies(found, range).unwrap_or(found == range)
    {
        finding.readiness = Readiness::Failed(format!(
            "its version is {found}, and the config says {range}"
        ));
    }
    Ok(finding)
}
