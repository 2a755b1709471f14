//! Dependencies as a diagram. An arrow points from a component to one that it needs, and from a
//! cluster to one that it comes after.

use super::model::{Cluster, Component, UnitId};
use super::promotion::Promotion;

pub(crate) fn mermaid(clusters: &[Cluster], promotion: &Promotion) -> String {
    let mut lines = vec!["flowchart LR".to_owned()];
    for cluster in clusters {
        // Names hold no `_`, so these are distinct, and none is a keyword such as `end`.
        let identifier = |name: &str| format!("{}__{name}", cluster.name).replace('-', "_");
        lines.push(format!(
            "  subgraph {}[\"{}\"]",
            identifier(""),
            cluster.name
        ));
        for component in &cluster.components {
            lines.push(format!(
                "    {}[\"{}\"]",
                identifier(&component.name),
                component.name
            ));
        }
        for (from, to, range) in edges(cluster) {
            let label = range.map(|range| {
                let range = range
                    .replace('<', "#lt;")
                    .replace('>', "#gt;")
                    .replace('|', "#124;");
                format!("|\"{range}\"|")
            });
            lines.push(format!(
                "    {} -->{} {}",
                identifier(from),
                label.unwrap_or_default(),
                identifier(to)
            ));
        }
        lines.push("  end".into());
    }
    for edge in uses(clusters) {
        let [user, used] = edge.map(|it| {
            format!("{}__{}", it.cluster, it.component.unwrap_or_default()).replace('-', "_")
        });
        lines.push(format!("  {user} -->|outputs| {used}"));
    }
    for (later, earlier) in order(clusters, promotion) {
        let [later, earlier] = [later, earlier].map(|name| name.replace('-', "_"));
        lines.push(format!("  {later}__ -.->|after| {earlier}__"));
    }
    lines.join("\n")
}

pub(crate) fn dot(clusters: &[Cluster], promotion: &Promotion) -> String {
    let mut lines = vec!["digraph stack {".to_owned(), "  rankdir=LR;".to_owned()];
    for cluster in clusters {
        let identifier = |name: &str| match clusters {
            [_] => format!("\"{name}\""),
            _ => format!("\"{}/{name}\"", cluster.name),
        };
        lines.push(format!("  subgraph \"cluster_{}\" {{", cluster.name));
        lines.push(format!("    label=\"{}\";", cluster.name));
        for Component { name, .. } in &cluster.components {
            lines.push(format!("    {} [label=\"{name}\"];", identifier(name)));
        }
        for (from, to, range) in edges(cluster) {
            let label = range.map(|range| format!(" [label=\"{range}\"]"));
            lines.push(format!(
                "    {} -> {}{};",
                identifier(from),
                identifier(to),
                label.unwrap_or_default()
            ));
        }
        lines.push("  }".into());
    }
    for edge in uses(clusters) {
        let [user, used] = edge.map(|it| match (it.component, clusters) {
            (Some(name), [_]) => name,
            (Some(name), _) => format!("{}/{name}", it.cluster),
            (None, _) => it.cluster,
        });
        lines.push(format!("  \"{user}\" -> \"{used}\" [label=\"outputs\"];"));
    }
    for (later, earlier) in order(clusters, promotion) {
        lines.push(format!(
            "  \"{later}\" -> \"{earlier}\" [label=\"after\", style=dashed];"
        ));
    }
    lines.push("}".into());
    lines.join("\n")
}

/// The references that are no dependency of one component on another in its cluster.
fn uses(clusters: &[Cluster]) -> impl Iterator<Item = [UnitId; 2]> {
    let all = clusters.iter().flat_map(|cluster| {
        let own = cluster
            .references
            .iter()
            .map(|used| [cluster.unit(None), used.clone()]);
        own.chain(cluster.components.iter().flat_map(|component| {
            let others = component
                .references
                .iter()
                .filter(|it| it.cluster != cluster.name);
            others.map(|used| [cluster.unit(&component.name), used.clone()])
        }))
    });
    all.filter(|[_, used]| clusters.iter().any(|it| it.name == used.cluster))
}

fn order<'a>(
    clusters: &'a [Cluster],
    promotion: &'a Promotion,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    let is_drawn = |name: &str| clusters.iter().any(|cluster| cluster.name == name);
    (promotion.edges().into_iter())
        .filter(move |(later, earlier)| is_drawn(later) && is_drawn(earlier))
}

/// Each with the range of versions that it requires, if any.
fn edges(cluster: &Cluster) -> impl Iterator<Item = (&str, &str, Option<&str>)> {
    cluster.components.iter().flat_map(|component| {
        component.depends_on.iter().map(|needed| {
            let requirement = component
                .requires
                .iter()
                .find(|required| required.component == *needed);
            let range = requirement.and_then(|requirement| requirement.version.as_deref());
            (component.name.as_str(), needed.as_str(), range)
        })
    })
}
