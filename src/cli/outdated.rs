use anyhow::Result;
use serde_json::json;

use super::Invocation;
use crate::ops::outdated::{self, ClusterVersions, Versions};
use crate::tools::Tools;
use crate::ui;

pub(super) async fn run(invocation: &Invocation) -> Result<()> {
    let (options, tools) = (
        invocation.load_options(false),
        Tools::new(invocation.reporter.clone()),
    );
    let (stack, charts, warnings) =
        outdated::outdated(&options, invocation.fetcher(&tools)).await?;
    warnings
        .iter()
        .for_each(|warning| invocation.ui.diagnostic(warning));
    let context = invocation.context(&stack, &tools);
    let clusters = context.each(&stack.clusters, |it| outdated::of_cluster(&context, it));
    let clusters = Vec::from_iter(clusters.await.into_iter().flatten());
    crate::interrupt::check()?;
    let document = json!({"components": charts, "clusters": clusters});
    invocation.ui.data(&document, || match clusters.is_empty() {
        true => chart_table(&charts),
        false => format!(
            "{}\n\n{}",
            cluster_table(&clusters).trim_end(),
            chart_table(&charts)
        ),
    })
}

fn known(version: &Option<String>) -> String {
    version.clone().unwrap_or_else(|| "?".into())
}

fn cluster_table(clusters: &[ClusterVersions]) -> String {
    let rows = clusters.iter().map(|it| {
        let end = match it.supported {
            Some(false) => format!("ended on {}", known(&it.end_of_support)),
            Some(true) => format!("until {}", known(&it.end_of_support)),
            None => "?".into(),
        };
        let next = it.next.clone().unwrap_or_else(|| "-".into());
        [it.name.clone(), known(&it.current), next, end]
    });
    ui::table(["CLUSTER", "KUBERNETES", "NEXT", "SUPPORT"], rows)
}

fn chart_table(charts: &[Versions]) -> String {
    let shown = charts
        .iter()
        .filter(|it| it.outdated || it.latest.is_none());
    let rows = Vec::from_iter(shown.map(|it| {
        let [current, allowed, latest] = [&it.current, &it.allowed, &it.latest].map(known);
        [
            it.name.clone(),
            current,
            allowed,
            latest,
            it.clusters.join(", "),
            it.chart.clone(),
        ]
    }));
    let headings = [
        "COMPONENT",
        "CURRENT",
        "ALLOWED",
        "LATEST",
        "CLUSTERS",
        "CHART",
    ];
    match (charts.is_empty(), rows.is_empty()) {
        (true, _) => "No chart of this stack comes from a repository.".to_owned(),
        (_, true) => "Every chart is at its latest version.".to_owned(),
        _ => ui::table(headings, rows),
    }
}
