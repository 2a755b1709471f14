//! The outputs that are fields of live objects.

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::cluster_client::ClusterClient;
use super::plan::model::{Action, ComponentPlan, UnitAction};
use super::store::record::Record;
use crate::kubernetes::Discovery;
use crate::object::{ObjectId, fields, mask};
use crate::secrets::Secrets;
use crate::stack::{Component, ObjectOutput, Output, Outputs};

impl ClusterClient {
    /// As they are now.
    pub(crate) async fn outputs(
        &self,
        component: &Component,
        secrets: &Secrets,
    ) -> Result<Outputs> {
        live(self, &self.discovery, component, None, secrets).await
    }
}

/// `record` is the component's, if it is not the one that was read with `cluster`.
pub(super) async fn live(
    cluster: &ClusterClient,
    discovery: &Discovery,
    component: &Component,
    record: Option<&Record>,
    secrets: &Secrets,
) -> Result<Outputs> {
    let record = record.or(cluster.inventory.records.get(&component.name));
    let mut outputs = Outputs::new();
    for (name, wanted) in &component.outputs {
        // Two API groups may have a kind of one name.
        let mut own = record.into_iter().flat_map(|it| &it.objects);
        let own = own.find(|(id, _)| is_named(id, wanted));
        let kinds = discovery
            .kinds()
            .filter(|(kind, _)| kind.kind == wanted.kind);
        let kinds = kinds.filter(|(kind, _)| own.is_none_or(|it| it.0.api_group == kind.api_group));
        let served = kinds.min_by_key(|(kind, _)| kind.api_group.len());
        let mut live = None;
        if let Some((kind, [resource, ..])) = served {
            let namespace = if resource.namespaced {
                &*wanted.namespace
            } else {
                ""
            };
            let id = ObjectId::new(&kind.api_group, &kind.kind, namespace, &wanted.name);
            let read = cluster.client.get_if_allowed(&resource.path(&id)).await;
            live = read.with_context(|| format!("cannot read {id} for the output `{name}`"))?;
        }
        let sensitive = own.map_or(&[][..], |it| &it.1.sensitive);
        outputs.insert(name.clone(), output(live, wanted, sensitive, secrets));
    }
    Ok(outputs)
}

/// As they will be once the plan is carried out.
pub(crate) async fn planned(
    cluster: Option<&ClusterClient>,
    plan: &ComponentPlan,
    secrets: &Secrets,
) -> Result<Outputs> {
    let Some(component) = plan
        .component
        .as_ref()
        .filter(|_| plan.action != UnitAction::Deferred)
    else {
        return Ok(Outputs::new());
    };
    let mut outputs = match cluster {
        Some(cluster) => {
            live(
                cluster,
                &cluster.discovery,
                component,
                Some(&plan.record),
                secrets,
            )
            .await?
        }
        None => Outputs::new(),
    };
    for (name, wanted) in component.outputs.iter().filter(|_| plan.has_work()) {
        match plan.changes().find(|it| is_named(&it.id, wanted)) {
            // A new object's status is not the one that its manifest has.
            Some(change)
                if !component.has_stand_ins
                    && !plan.may_render_again
                    && (change.action == Action::Update || wanted.path[0] != "status") =>
            {
                let after = change.after.as_ref().map(|it| it.parse());
                outputs.insert(
                    name.clone(),
                    output(after, wanted, &change.sensitive, secrets),
                );
            }
            // If its pods change it after all, what uses it is planned again.
            None if !plan.may_render_again => {}
            _ => drop(outputs.remove(name)),
        }
    }
    Ok(outputs)
}

fn is_named(id: &ObjectId, wanted: &ObjectOutput) -> bool {
    (&id.kind, &id.name) == (&wanted.kind, &wanted.name)
        && (id.namespace.is_empty() || id.namespace == wanted.namespace)
}

fn output(
    object: Option<Value>,
    wanted: &ObjectOutput,
    sensitive: &[String],
    secrets: &Secrets,
) -> Output {
    let mut object = object.unwrap_or_default();
    let value = fields::at(&object, &wanted.path)
        .filter(|it| !it.is_null() && (*it != "" || wanted.is_base64))
        .cloned();
    mask::hide(&mut object, sensitive);
    let is_masked = fields::at(&object, &wanted.path) != value.as_ref()
        || secrets.appear_in(&serde_json::json!(value).to_string());
    // kubectl keeps a copy of the data in an annotation.
    let is_public = matches!(&wanted.path[..], [first, second, ..] if first == "metadata" && second != "annotations");
    let is_secrets_data = wanted.kind == "Secret" && !is_public;
    Output {
        sensitive: is_secrets_data || value.is_some() && is_masked,
        value: value.map(|it| if wanted.is_base64 { decoded(&it) } else { it }),
        expected: None,
    }
}

fn decoded(field: &Value) -> Value {
    let bytes = STANDARD.decode(field.as_str().unwrap_or_default());
    String::from_utf8_lossy(&bytes.unwrap_or_default()).into()
}
