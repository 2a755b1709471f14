//! What Helm's and Argo CD's annotations say of when an object is applied.

use serde_json::Value;

pub(crate) const ARGO: &str = "argocd.argoproj.io/hook";
pub(crate) const HELM: &str = "helm.sh/hook";
const WAVE: &str = "argocd.argoproj.io/sync-wave";

/// The events that a component's own hook runs at. Where an object has both annotations, Argo CD goes by its own.
pub(crate) fn events(object: &Value) -> Vec<&str> {
    let mut events = list(object, [ARGO, HELM]);
    // Helm 2 applied these as it now applies `crds/`.
    events.retain(|it| *it != "crd-install");
    events
}

/// In Helm's words.
pub(crate) fn delete_policies(object: &Value) -> Vec<String> {
    let written = list(
        object,
        [
            "argocd.argoproj.io/hook-delete-policy",
            "helm.sh/hook-delete-policy",
        ],
    );
    let policies = written.into_iter().map(|it| match it {
        "HookSucceeded" => "hook-succeeded",
        "HookFailed" => "hook-failed",
        "BeforeHookCreation" => "before-hook-creation",
        helms => helms,
    });
    policies.map(str::to_owned).collect()
}

/// Lower ones come first. Like both tools, this takes what is no number for 0.
pub(crate) fn wave(object: &Value) -> i64 {
    let keys: &[&str] = if super::is_hook(object) {
        &[WAVE, "helm.sh/hook-weight"]
    } else {
        &[WAVE]
    };
    let written = keys
        .iter()
        .find_map(|key| object["metadata"]["annotations"][key].as_str());
    written
        .and_then(|it| it.trim().parse().ok())
        .unwrap_or_default()
}

fn list<'a>(object: &'a Value, keys: [&str; 2]) -> Vec<&'a str> {
    let written = keys
        .iter()
        .find_map(|key| object["metadata"]["annotations"][key].as_str());
    written
        .into_iter()
        .flat_map(|it| it.split(','))
        .map(str::trim)
        .collect()
}
