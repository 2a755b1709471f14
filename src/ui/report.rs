//! What a run that changes something says at its end.

use serde_json::{Value, json};

use crate::diagnostic::Diagnostic;
use crate::infrastructure::Access;
use crate::run::{Outcome, Report};

const OUTCOMES: [(Outcome, &str); 7] = [
    (Outcome::Installed, "installed"),
    (Outcome::Updated, "updated"),
    (Outcome::Removed, "removed"),
    (Outcome::Unchanged, "unchanged"),
    (Outcome::Kept, "kept"),
    (Outcome::Failed, "failed"),
    (Outcome::Skipped, "not started"),
];

/// `success` follows "Cluster NAME" if all went well, such as "is up to date".
pub(crate) fn text(report: &Report, success: &str) -> String {
    let mut parts = Vec::new();
    if report.infrastructure_changes > 0 {
        parts.push(super::counted(
            report.infrastructure_changes,
            "infrastructure change",
        ));
    }
    for (outcome, word) in OUTCOMES {
        let names = report
            .components
            .iter()
            .filter(|(_, found)| *found == outcome)
            .map(|(name, _)| name.as_str());
        let names: Vec<_> = names.collect();
        match outcome {
            _ if names.is_empty() => {}
            Outcome::Kept | Outcome::Failed | Outcome::Skipped => {
                parts.push(format!("{word}: {}", names.join(", ")))
            }
            _ => parts.push(format!(
                "{} {word}",
                super::counted(names.len(), "component")
            )),
        }
    }
    let state = if report.not_started {
        "was not started"
    } else if report.errors.has_errors() {
        "failed"
    } else {
        success
    };
    let details = if parts.is_empty() {
        String::new()
    } else {
        format!(" ({})", parts.join("; "))
    };
    let mut text = format!("Cluster {} {state}{details}.", report.cluster);
    if let Some(access) = report
        .access
        .as_ref()
        .filter(|_| !report.errors.has_errors())
    {
        text += &format!("\nTo reach it: {}", kubectl(&report.cluster, access));
    }
    text
}

pub(crate) fn json(report: &Report) -> Value {
    let components = report
        .components
        .iter()
        .map(|(name, outcome)| json!({"name": name, "outcome": outcome}));
    json!({
        "name": report.cluster,
        "started": !report.not_started,
    "succeeded": !report.errors.has_errors(),
        "outcomes": components.collect::<Vec<_>>(),
        "diagnostics": report.errors.iter().map(Diagnostic::to_json).collect::<Vec<_>>(),
    })
}

fn kubectl(cluster: &str, access: &Access) -> String {
    let quote = |text: &str| shlex::try_quote(text).map_or_else(|_| text.to_owned(), Into::into);
    let files = access.lasting_files();
    let [file] = files.as_slice() else {
        return format!("stackctl cluster kubeconfig --cluster {cluster} > kubeconfig");
    };
    let here = std::env::current_dir().unwrap_or_default();
    let file = quote(&file.strip_prefix(here).unwrap_or(file).to_string_lossy());
    let context = access
        .context
        .as_deref()
        .map(|name| format!(" --context {}", quote(name)));
    format!(
        "kubectl --kubeconfig {file}{} get namespaces",
        context.unwrap_or_default()
    )
}
