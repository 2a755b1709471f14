//! A StatefulSet's claims and pods, which can outlive it.

use serde_json::Value;

/// Where a claim, and a template of one, has its size.
pub(crate) const SIZE: &str = "/spec/resources/requests/storage";

fn templates(set: &Value) -> impl Iterator<Item = &Value> {
    (set["spec"]["volumeClaimTemplates"].as_array().into_iter()).flatten()
}

/// The template that gives a claim of this name, and the ordinal of the pod that it is for.
pub(crate) fn template_of<'a>(set: &'a Value, claim: &str) -> Option<(&'a Value, u64)> {
    let (start, ordinal) = claim.rsplit_once('-')?;
    let name = (start.strip_suffix(set["metadata"]["name"].as_str()?)?).strip_suffix('-')?;
    let template = templates(set).find(|it| it["metadata"]["name"] == name)?;
    Some((template, ordinal.parse().ok()?))
}

/// Whether Kubernetes deletes this claim when the set goes from `before` to `after`.
pub(crate) fn scales_away(before: &Value, after: &Value, claim: &str) -> bool {
    let has_pod = |set: &Value, ordinal| {
        let first = set["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
        (first..first.saturating_add(set["spec"]["replicas"].as_u64().unwrap_or(1)))
            .contains(&ordinal)
    };
    deletes_when_scaled(after)
        && template_of(after, claim)
            .is_some_and(|(_, ordinal)| has_pod(before, ordinal) && !has_pod(after, ordinal))
}

pub(crate) fn deletes_when_scaled(set: &Value) -> bool {
    set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete"
}

/// Whether the set that replaces `before` can take over its pods. A running pod cannot get other
/// volumes or another subdomain, and one that is not selected would only hold its name.
pub(crate) fn keeps_pods(before: &Value, after: &Value) -> bool {
    let name = |template: &Value| template["metadata"]["name"].clone();
    let is_same = |key| {
        before["spec"][key].as_str().unwrap_or_default()
            == after["spec"][key].as_str().unwrap_or_default()
    };
    before["spec"]["selector"] == after["spec"]["selector"]
        && is_same("serviceName")
        && templates(before).map(name).eq(templates(after).map(name))
}

/// Whether Kubernetes deletes `object` along with `owner`.
pub(crate) fn is_owned_by(object: &Value, owner: &Value) -> bool {
    let mut owners = (object["metadata"]["ownerReferences"].as_array().into_iter()).flatten();
    owners.any(|it| it["uid"] == owner["metadata"]["uid"])
}
