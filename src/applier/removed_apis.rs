//! The APIs in use that a newer Kubernetes no longer has. The API server knows both: which release
//! removes an API, and whether any client has asked for it since the server started.

use std::collections::BTreeSet;

use anyhow::Result;
use regex::Regex;

use super::cluster_client::ClusterClient;
use super::plan::model::ComponentsPlan;
use crate::diagnostic::Diagnostic;
use crate::object::builtin;
use crate::version;

/// Nothing, unless `target` is a later minor version than the cluster's. Call it after the plan has
/// read the stack's objects.
pub(crate) async fn removed_apis(
    cluster: &ClusterClient,
    plan: Option<&ComponentsPlan>,
    target: &str,
) -> Result<Vec<Diagnostic>> {
    let minor = |text: &str| version::parse(text).ok().map(|it| (it.major, it.minor));
    let running = cluster.kubernetes_version().await?;
    if minor(target) <= Some((running.major, running.minor)) {
        return Ok(Vec::new());
    }
    let metrics = match cluster.client.get_text("/metrics").await {
        Ok(metrics) => metrics,
        Err(error) => {
            let unknown = format!(
                "cannot tell whether the cluster uses APIs that Kubernetes {target} removes: {error:#}"
            );
            let help = "this check needs permission to `get` the URL /metrics; `stackctl cluster rehearse --kubernetes-version` checks the stack's own objects";
            return Ok(vec![Diagnostic::warning(unknown).help(help)]);
        }
    };
    let mut removed = requested(&metrics)?;
    removed.retain(|[.., release]| minor(release).is_some_and(|it| Some(it) <= minor(target)));
    let warning = |[api_version, plural, release]: [String; 3]| {
        let plans = plan.iter().flat_map(|plan| &plan.components);
        let users = plans.filter(|plan| {
            plan.record.current_objects().any(|(id, entry)| {
                let resource = cluster
                    .discovery
                    .exact(&id.group_kind(), &entry.api_version);
                resource.is_some_and(|it| it.api_version == api_version && it.plural == plural)
            })
        });
        let users: Vec<_> = users
            .map(|plan| format!("component `{}`", plan.name))
            .collect();
        let user = match users.is_empty() {
            true => "a client of the cluster has used".to_owned(),
            false => format!("{} uses", users.join(" and ")),
        };
        Diagnostic::warning(format!(
            "Kubernetes {release} removes {plural} of {api_version}, which {user}"
        ))
        .help(format!(
            "move to a newer version of that API before the upgrade to {target}"
        ))
    };
    Ok(removed.into_iter().map(warning).collect())
}

/// Each deprecated API that was asked for: its version, its plural, and the release that removes it.
fn requested(metrics: &str) -> Result<BTreeSet<[String; 3]>> {
    let sample = Regex::new(
        r#"(?m)^apiserver_requested_deprecated_apis\{group="(.*?)",removed_release="(.*?)",resource="(.*?)",.*version="(.*?)"\} 1$"#,
    )?;
    let found = sample.captures_iter(metrics).map(|found| {
        let (_, [group, release, plural, version]) = found.extract();
        [
            builtin::api_version(group, version),
            plural.into(),
            release.into(),
        ]
    });
    Ok(found.collect())
}
