//! The stack's file, laid out as a person would write it.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Imported, Origin};
use crate::applier::Installed;

/// Flux adds these to a release's objects after Helm has rendered them.
const FLUX_LABELS: [&str; 2] = [
    "helm.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/namespace",
];

pub(super) fn stack<'a>(
    name: Option<&String>,
    context: Option<&str>,
    components: impl Iterator<Item = (&'a Imported, &'a Installed)>,
) -> Result<String> {
    let settings = [
        ("cluster_name", name.map(String::as_str)),
        ("context", context),
    ];
    let settings: Vec<_> = settings
        .into_iter()
        .filter_map(|(key, text)| Some((key, quoted(text?))))
        .collect();
    let mut text = format!("cluster \"self-managed\" {{\n{}", aligned("  ", &settings));
    for (imported, release) in components {
        let (settings, patches) = (
            aligned("    ", &component(imported)),
            flux_patches(release)?,
        );
        text += &format!(
            "\n  component \"{}\" {{\n{settings}{patches}  }}\n",
            imported.name
        );
    }
    Ok(text + "}\n")
}

fn component(imported: &Imported) -> Vec<(&'static str, String)> {
    let mut settings = vec![
        ("source", quoted("helm")),
        ("namespace", quoted(&imported.namespace)),
    ];
    settings.extend(
        (imported.release != imported.name).then(|| ("release_name", quoted(&imported.release))),
    );
    let in_repository = |url| {
        [
            ("repository", url),
            ("chart", quoted(&imported.chart)),
            ("version", quoted(&imported.version)),
        ]
    };
    match &imported.origin {
        Origin::Folder(path) => settings.push(("chart", quoted(&format!("./{path}")))),
        Origin::Repository(url) => settings.extend(in_repository(quoted(url))),
        Origin::Unknown => settings.extend(in_repository(
            "\"FILL IN\" # the chart's https:// or oci:// repository".into(),
        )),
    }
    settings.extend(
        imported
            .values_file
            .iter()
            .map(|path| ("values_files", format!("[{}]", quoted(path)))),
    );
    settings
}

/// Without them, the first apply would make a revision only to take the labels off.
fn flux_patches(release: &Installed) -> Result<String> {
    // Tests are no part of an apply.
    let hooks = release.stored.hooks()?.into_iter();
    let hooks = hooks.filter(|it| it.events != ["test"]).map(|it| it.object);
    let mut names = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for object in release.stored.objects()?.into_iter().chain(hooks) {
        let label = |key: &str| {
            Some(format!(
                "\"{key}\" = {}",
                quoted(object.body["metadata"]["labels"][key].as_str()?)
            ))
        };
        let labels = Vec::from_iter(FLUX_LABELS.into_iter().filter_map(label)).join(", ");
        let name = regex::escape(&object.id.name).replace("\\-", "-");
        let of_kind = names.entry(object.id.kind).or_default();
        of_kind.entry(labels).or_default().push(name);
    }
    // A name may differ in each render, so objects are named only where their kind does not tell.
    let (mut kinds, mut targets) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for (kind, by_labels) in &names {
        // Those in `crds/` are in no release, and have no labels.
        let is_told = by_labels.len() == 1 && kind != "CustomResourceDefinition";
        for (labels, names) in by_labels.iter().filter(|(labels, _)| !labels.is_empty()) {
            if is_told {
                kinds.entry(labels).or_default().push(kind.as_str());
            } else {
                let (kind, names) = (quoted(kind), quoted(&names.join("|")));
                targets.push((format!("kind = {kind}, name = {names}"), labels));
            }
        }
    }
    let by_kind = (kinds.into_iter())
        .map(|(labels, kinds)| (format!("kind = {}", quoted(&kinds.join("|"))), labels));
    let patches = by_kind.chain(targets).map(|(target, labels)| {
        format!("      {{ target = {{ {target} }}, merge = {{ metadata = {{ labels = {{ {labels} }} }} }} }},\n")
    });
    Ok(match patches.collect::<String>().as_str() {
        "" => String::new(),
        patches => format!(
            "\n    # Flux added these labels. Removing the patches takes them off, in a new revision.\n    patches = [\n{patches}    ]\n"
        ),
    })
}

fn aligned(indent: &str, settings: &[(&str, String)]) -> String {
    let width = settings.iter().map(|(key, _)| key.len()).max().unwrap_or(0);
    settings
        .iter()
        .map(|(key, value)| format!("{indent}{key:width$} = {value}\n"))
        .collect()
}

fn quoted(text: &str) -> String {
    hcl::Expression::from(text).to_string()
}
