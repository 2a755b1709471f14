//! Dependencies as a diagram. An arrow points from a component to one that it needs.

use super::model::{Cluster, Component};

pub fn mermaid(clusters: &[Cluster]) -> String {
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
    lines.join("\n")
}

pub fn dot(clusters: &[Cluster]) -> String {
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
    lines.push("}".into());
    lines.join("\n")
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
