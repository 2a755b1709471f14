use anyhow::Result;
use serde_json::{Value, json};

use super::Invocation;
use crate::catalog::shown_path;
use crate::stack::{Cluster, Component};
use crate::{ops, ui};

pub(super) fn clusters(invocation: &Invocation) -> Result<()> {
    let stack = invocation.load(false)?;
    let listed: Vec<_> = (stack.clusters.iter())
        .map(|cluster| {
            json!({
                "name": cluster.name,
                "platform": cluster.platform.name,
                "assetDir": cluster.asset_dir.to_string_lossy(),
                "components": components_json(cluster),
            })
        })
        .collect();
    invocation
        .ui
        .data(&json!({"stack": stack.name, "clusters": listed}), || {
            let rows = stack.clusters.iter().map(|cluster| {
                [
                    cluster.name.clone(),
                    cluster.platform.name.clone(),
                    cluster.components.len().to_string(),
                    shown_path(&cluster.asset_dir),
                ]
            });
            ui::table(["NAME", "PLATFORM", "COMPONENTS", "ASSET DIR"], rows)
        })
}

pub(super) async fn stacks(invocation: &Invocation) -> Result<()> {
    let tenants = ops::live::tenants().await?;
    let listed = tenants.iter().map(|it| {
        let components = Vec::from_iter(it.records.iter().map(|it| &it.component));
        json!({
            "name": it.stack,
            "cluster": it.cluster,
            "shared": it.shared,
            "protect": it.protect,
            "components": components,
            "changedAt": it.changed_at,
        })
    });
    let document = json!({"stacks": listed.collect::<Value>()});
    invocation.ui.data(&document, || {
        let rows = tenants.iter().map(|it| {
            let changed_at = it.changed_at.clone().unwrap_or("-".into());
            [
                it.stack.clone(),
                it.cluster.clone(),
                it.records.len().to_string(),
                changed_at,
            ]
        });
        ui::table(["STACK", "CLUSTER", "COMPONENTS", "LAST CHANGED"], rows)
    })
}

pub(super) fn components(invocation: &Invocation) -> Result<()> {
    let stack = invocation.load(false)?;
    let listed: Vec<_> = (stack.clusters.iter())
        .map(|cluster| json!({"name": cluster.name, "components": components_json(cluster)}))
        .collect();
    invocation.ui.data(&json!({"clusters": listed}), || {
        let rows = stack.clusters.iter().flat_map(|cluster| {
            cluster
                .components
                .iter()
                .map(|component| row(cluster, component))
        });
        ui::table(
            [
                "CLUSTER",
                "NAME",
                "SOURCE",
                "VERSION",
                "NAMESPACE",
                "DEPENDS ON",
            ],
            rows,
        )
    })
}

fn row(cluster: &Cluster, component: &Component) -> [String; 6] {
    [
        cluster.name.clone(),
        component.name.clone(),
        component.source.clone(),
        component.version.clone().unwrap_or_else(|| "-".into()),
        component.namespace.clone(),
        component.depends_on.join(", "),
    ]
}

fn components_json(cluster: &Cluster) -> Value {
    let listed = cluster.components.iter().map(|component| {
        json!({
            "name": component.name,
            "source": component.source,
            "version": component.version,
            "namespace": component.namespace,
            "dependsOn": component.depends_on,
        })
    });
    listed.collect()
}
