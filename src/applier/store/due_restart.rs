//! The note that a workload's pods have older config than the cluster, from before the config changes
//! until they are restarted.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::fingerprint::{self, Salt};
use crate::object::ObjectId;

/// Each is an annotation of its own, so that components which run at once cannot lose each other's.
pub(super) const PREFIX: &str = "stackctl/restart-";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DueRestart {
    pub workload: ObjectId,
    pub config: ObjectId,
    /// The one that changes the config.
    pub component: String,
    /// A fingerprint of the pods' template.
    template: String,
}

impl DueRestart {
    pub(crate) fn new(
        workload: &ObjectId,
        live: &Value,
        config: &ObjectId,
        component: &str,
        salt: &Salt,
    ) -> Self {
        Self {
            workload: workload.clone(),
            config: config.clone(),
            component: component.to_owned(),
            template: fingerprint_of(live, salt),
        }
    }

    /// With another template, its pods have been replaced since.
    pub(crate) fn still_holds(&self, live: &Value, salt: &Salt) -> bool {
        self.template == fingerprint_of(live, salt)
    }
}

pub(super) fn key(workload: &ObjectId) -> String {
    format!("{PREFIX}{}", fingerprint::plain(&json!(workload)))
}

fn fingerprint_of(live: &Value, salt: &Salt) -> String {
    salt.fingerprint(&json!([live["metadata"]["uid"], live["spec"]["template"]]).to_string())
}
