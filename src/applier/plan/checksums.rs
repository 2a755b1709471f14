//! Pods of an `app` that 0.1.0 installed carry checksums of their config. Taking those away would restart
//! them, so they stay until the pods change anyway. No I/O.

use serde_json::{Value, json};

use super::desired::{Desired, Manifest};
use crate::applier::store::fingerprint::Salt;
use crate::applier::store::record::Entry;
use crate::object::estimate;
use crate::object::server_side;

const CHECKSUMS: [&str; 2] = ["stackctl/config-checksum", "stackctl/secret-checksum"];

pub(super) fn carry_over(
    desired: &mut Desired,
    live: &Value,
    recorded: Option<&Entry>,
    salt: &Salt,
) {
    let Some(template) = server_side::pod_spec(&desired.id).and_then(|it| it.strip_suffix("/spec"))
    else {
        return;
    };
    let annotations = live
        .pointer(&format!("{template}/metadata/annotations"))
        .unwrap_or(&Value::Null);
    let present = CHECKSUMS
        .into_iter()
        .filter_map(|it| Some((it, annotations.get(it)?.clone())));
    let present: Value = present.collect();
    if present == json!({}) || desired.body.is_none() {
        return;
    }
    let mut body = desired.parsed();
    if let Some(own) = body.pointer_mut(template) {
        json_patch::merge(own, &json!({"metadata": {"annotations": present}}));
    }
    let kept = Desired {
        body: Some(Manifest::of(&body)),
        ..desired.clone()
    };
    let path = template[1..].replace('/', ".");
    let keeps_pods = || {
        !estimate::differences(live, &body, desired.origin.manager())
            .iter()
            .any(|it| it.path.starts_with(&path))
    };
    if recorded.map(|it| &it.wanted) == kept.fingerprint(salt).as_ref() || keeps_pods() {
        *desired = kept;
    }
}
