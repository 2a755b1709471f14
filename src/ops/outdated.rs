//! `stackctl outdated`: which charts and clusters have newer versions.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use semver::Version;
use serde::Serialize;

use super::load::load_into;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fetch::lock::Lock;
use crate::fetch::{Fetcher, Pinning, Remote, RemoteChart, Store, Use};
use crate::infrastructure::Reach;
use crate::releases::{RELEASES, has_passed};
use crate::run::context::Context;
use crate::stack::{Cluster, LoadOptions, Provides, Purpose, Stack};
use crate::version;

const AT_ONCE: usize = 8;

#[derive(Serialize)]
pub(crate) struct Versions {
    /// The component.
    pub name: String,
    pub clusters: Vec<String>,
    pub chart: String,
    /// What an apply installs.
    pub current: Option<String>,
    /// The newest that its `version` admits.
    pub allowed: Option<String>,
    /// The newest that is no pre-release.
    pub latest: Option<String>,
    pub outdated: bool,
}

/// A repository that does not answer gives a warning, and leaves its versions out.
pub(crate) async fn outdated(
    options: &LoadOptions,
    fetcher: Fetcher<'_>,
) -> Result<(Stack, Vec<Versions>, Diagnostics)> {
    let store = Store::new(
        Lock::read(options.folder())?,
        Pinning::Report,
        fetcher.secrets,
    );
    let stack = load_into(&Rc::new(store), options, Purpose::Pin, fetcher).await?;
    let charts = stack.remotes.iter().filter_map(|used| match &used.remote {
        Remote::Chart(chart) if !chart.is_archive() => Some((&**used, chart)),
        _ => None,
    });
    let mut questions: Vec<RemoteChart> = Vec::new();
    for (_, chart) in charts.clone() {
        for question in [chart.clone(), chart.at_any_version()] {
            if question.exact_version().is_none() && !questions.contains(&question) {
                questions.push(question);
            }
        }
    }
    let asked = stream::iter(&questions).map(|chart| fetcher.newest_version(chart));
    let answers: Vec<_> = asked.buffered(AT_ONCE).collect().await;
    crate::interrupt::check()?;

    let mut warnings = stack.warnings.clone();
    let failures = answers.iter().filter_map(|answer| answer.as_ref().err());
    warnings.extend(failures.map(|error| Diagnostic::warning(format!("{error:#}"))));
    let answer = |chart: &RemoteChart| {
        let asked = || {
            answers[questions.iter().position(|other| other == chart)?]
                .as_deref()
                .ok()
        };
        chart.exact_version().or_else(asked).map(str::to_owned)
    };
    let mut rows = BTreeMap::new();
    for (used, chart) in charts {
        let row = versions(used, answer(chart), answer(&chart.at_any_version()));
        let row = rows
            .entry((
                row.name.clone(),
                row.chart.clone(),
                row.current.clone(),
                row.allowed.clone(),
            ))
            .or_insert(row);
        row.clusters.push(used.asker.cluster.clone());
    }
    Ok((stack, rows.into_values().collect(), warnings))
}

fn versions(used: &Use, allowed: Option<String>, latest: Option<String>) -> Versions {
    let pinned = used.pin.as_ref().and_then(|pin| pin.version.clone());
    let current = pinned.or_else(|| allowed.clone());
    let parsed = |text: &Option<String>| version::parse(text.as_deref()?).ok();
    Versions {
        name: used.asker.component.clone().unwrap_or_default(),
        clusters: Vec::new(),
        chart: used.key.address.clone(),
        outdated: parsed(&current).is_some()
            && parsed(&current) < parsed(&allowed).max(parsed(&latest)),
        current,
        allowed,
        latest,
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClusterVersions {
    pub name: String,
    /// What the config names, or else what runs. `None` if the cluster cannot say.
    pub current: Option<String>,
    /// The furthest that one upgrade goes.
    pub next: Option<String>,
    pub latest: Option<String>,
    pub end_of_support: Option<String>,
    pub supported: Option<bool>,
    pub outdated: bool,
}

/// `None` for a `local` cluster, whose version is stackctl's own choice.
pub(crate) async fn of_cluster(
    context: &Context<'_>,
    cluster: &Cluster,
) -> Option<ClusterVersions> {
    let (platform, name) = (&cluster.platform, cluster.name.clone());
    if platform.provides == Provides::LocalControlPlane {
        return None;
    }
    let written = (platform.settings.get("kubernetes_version")).and_then(|it| it.as_str());
    let current = match written {
        Some(written) => version::parse(written),
        None => running_version(context, cluster).await,
    };
    let warn = |error: &anyhow::Error| {
        let message = format!("cannot tell which Kubernetes `{name}` runs: {error:#}");
        context.reporter.warn(Diagnostic::warning(message));
    };
    let Ok(current) = current.inspect_err(warn) else {
        return Some(ClusterVersions {
            name,
            ..Default::default()
        });
    };
    // Only on hosts is the patch the user's to choose.
    let is_hosts = platform.provides == Provides::Hosts;
    let shown = |it: &Version| match is_hosts {
        true => it.to_string(),
        false => format!("{}.{}", it.major, it.minor),
    };
    let cloud = platform.capabilities.cloud.as_deref().filter(|_| !is_hosts);
    let end = RELEASES.of(&current).map(|it| it.end_of_support(cloud));
    let following = Version::new(current.major, current.minor + 1, 0);
    let next = (RELEASES.of(&following).or(RELEASES.of(&current))).map(|it| &it.latest);
    let next = next.filter(|it| **it > current && shown(it) != shown(&current));
    Some(ClusterVersions {
        name,
        current: Some(shown(&current)),
        next: next.map(shown),
        latest: RELEASES.newest().map(shown),
        end_of_support: end.map(str::to_owned),
        supported: end.map(|it| !has_passed(it, Timestamp::now())),
        outdated: next.is_some() || RELEASES.newest().is_some_and(|it| it.minor > current.minor),
    })
}

async fn running_version(context: &Context<'_>, cluster: &Cluster) -> Result<Version> {
    let driver = context.infrastructure(context.with_stored_settings(cluster).await?);
    let Reach::Running(access) = driver.reach().await? else {
        anyhow::bail!("it does not run");
    };
    context
        .open(cluster, &access)
        .await?
        .kubernetes_version()
        .await
}
