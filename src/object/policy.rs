//! What Helm's, Flux's and Argo CD's annotations say may be done with an object.

use serde_json::Value;

const FLUX_APPLY: &str = "kustomize.toolkit.fluxcd.io/ssa";
const FLUX_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
const FLUX_RECONCILE: &str = "kustomize.toolkit.fluxcd.io/reconcile";
const ARGO_OPTIONS: &str = "argocd.argoproj.io/sync-options";

/// Each annotation that makes an object a hook, and the events of it that are part of an apply.
/// Where an object has both, Argo CD goes by its own.
const HOOKS: [(&str, &[&str]); 2] = [
    (super::hook::ARGO, &["PreSync", "Sync", "PostSync"]),
    (
        super::hook::HELM,
        &[
            "crd-install",
            "pre-install",
            "post-install",
            "pre-upgrade",
            "post-upgrade",
            "pre-rollback",
            "post-rollback",
        ],
    ),
];

/// It is never deleted.
pub(crate) fn is_kept(object: &Value) -> bool {
    says(object, "helm.sh/resource-policy", "keep")
        || says(object, FLUX_PRUNE, "disabled")
        || says(object, ARGO_OPTIONS, "Prune=false")
        || says(object, ARGO_OPTIONS, "Delete=false")
        || exclusion(object).is_some()
        || super::generated::recipes(object).is_some()
}

/// Of what is never pruned, this is what `--delete-data` takes.
pub(crate) fn goes_with_the_data(id: &super::ObjectId, live: &Value) -> bool {
    id.is_namespace()
        || id.is("", "PersistentVolumeClaim")
        || super::generated::recipes(live).is_some()
}

/// It is created, and after that it is somebody else's to change.
pub(crate) fn is_only_created(object: &Value) -> bool {
    says(object, FLUX_APPLY, "IfNotPresent")
}

/// The mark by which Flux neither applies nor prunes it.
pub(crate) fn exclusion(object: &Value) -> Option<String> {
    let marks = [(FLUX_APPLY, "Ignore"), (FLUX_RECONCILE, "disabled")];
    let (key, word) = (marks.into_iter()).find(|(key, word)| says(object, key, word))?;
    Some(format!("{key}: {word}"))
}

/// The mark that makes it a hook for some other event than an apply, such as a deletion or a test.
pub(crate) fn other_event(object: &Value) -> Option<String> {
    let annotations = &object["metadata"]["annotations"];
    let (key, applying, events) =
        (HOOKS.iter()).find_map(|(key, events)| Some((key, events, annotations[key].as_str()?)))?;
    let runs = applying.iter().any(|event| says(object, key, event)) && !says(object, key, "Skip");
    (!runs).then(|| format!("{key}: {events}"))
}

/// Flux also takes its marks as labels, and the others' may be lists.
fn says(object: &Value, key: &str, word: &str) -> bool {
    let values = ["annotations", "labels"].map(|map| object["metadata"][map][key].as_str());
    let mut words = values.into_iter().flatten().flat_map(|it| it.split(','));
    words.any(|it| it.trim().eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_hook_is_applied_only_if_one_of_its_events_is_part_of_an_apply() {
        let is_applied =
            |annotations| other_event(&json!({"metadata": {"annotations": annotations}})).is_none();
        assert!(is_applied(json!({})));
        assert!(is_applied(json!({"helm.sh/hook": "test, post-upgrade"})));
        assert!(!is_applied(json!({"helm.sh/hook": "test"})));
        assert!(!is_applied(json!({"argocd.argoproj.io/hook": "Sync,Skip"})));
        assert!(is_applied(
            json!({"argocd.argoproj.io/hook": "PreSync", "helm.sh/hook": "pre-delete"})
        ));
    }
}
