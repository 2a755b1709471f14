//! Passes the cloud permissions that components ask for to the platform's Terraform.

use serde_json::{Map, Value as Json};

use crate::catalog::{Folder, Settings};
use crate::config::Value;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::stack::model::{Cluster, Component};
use crate::stack::values::Given;

pub(super) const VARIABLE: &str = "component_identities";
const ROLE_ANNOTATION: &str = "eks.amazonaws.com/role-arn";
const DERIVED: &str = "service_account_identity";

/// `None` if the component needs no identity.
pub(crate) fn asked_for(folder: &Folder, settings: &Settings, values: &Given) -> Option<Value> {
    let mut derived = folder.schema.derived.iter();
    derived.find(|(name, _)| name == DERIVED)?;
    // EKS would prefer a new identity to the role that its service account has.
    if values.has_key(ROLE_ANNOTATION) || settings.value().has_key(ROLE_ANNOTATION) {
        return None;
    }
    let asked = settings.values.get(DERIVED);
    asked.filter(|asked| !asked.is_null()).cloned()
}

pub(crate) fn are_granted_by(cluster: &Cluster) -> bool {
    let module = cluster.platform.terraform.as_ref();
    module.is_some_and(|module| module.variables.contains_key(VARIABLE))
}

/// `have_errors` says that the components were read only for this, and that some are wrong.
pub(crate) fn grant(
    cluster: &mut Cluster,
    components: &[Component],
    have_errors: bool,
    found: &mut Diagnostics,
) {
    if !are_granted_by(cluster) {
        return;
    }
    let mut identities = Map::new();
    for component in components {
        let Some(asked) = &component.identity else {
            continue;
        };
        if let Some(agent) = own_agent(cluster) {
            let message = format!(
                "a cloud identity for `{}` brings {agent}, which your `terraform_files` install too",
                component.name
            );
            found.push(Diagnostic::error(message).at(&component.span).help(
                "give it its permissions in your own Terraform and set `cloud_identity = false`, or leave the agent to stackctl",
            ));
            continue;
        }
        match asked.to_json() {
            Some(Json::Object(mut identity)) => {
                identity.insert("namespace".into(), component.namespace.as_str().into());
                identities.insert(component.name.clone(), identity.into());
            }
            Some(_) => found.push(
                Diagnostic::error(format!("`{DERIVED}` must be an object, or null"))
                    .at(&component.span),
            ),
            None if have_errors => found
                .push(left_out(component, "its settings cannot be read").help(
                    "`stackctl validate` says why; an identity that it has would be deleted",
                )),
            None => found.extend(awaits_outputs(cluster, component, asked)),
        }
    }
    if let Some(module) = &mut cluster.platform.terraform {
        module.variables.insert(VARIABLE.into(), identities.into());
    }
}

/// The agent that the platform installs along with its first identity, if the user's files do so too.
fn own_agent(cluster: &Cluster) -> Option<&str> {
    let agent = cluster.platform.capabilities.identity_agent.as_deref()?;
    let own = cluster.platform.terraform.as_ref()?.own_files();
    own.values()
        .any(|text| text.contains(agent))
        .then_some(agent)
}

fn left_out(component: &Component, reason: &str) -> Diagnostic {
    let message = format!("`{}` gets no cloud identity: {reason}", component.name);
    Diagnostic::warning(message).at(&component.span)
}

/// With no name, what is unknown is whether it needs one: its credentials are an output.
fn awaits_outputs(cluster: &Cluster, component: &Component, asked: &Value) -> Option<Diagnostic> {
    let (name, namespace) = (asked.fields()?.get("name")?.as_str()?, &component.namespace);
    let blocks = cluster.platform.settings.get("service_account");
    let mut blocks = blocks.and_then(Json::as_object).into_iter().flatten();
    if blocks.any(|(_, block)| block["name"] == name && block["namespace"] == **namespace) {
        return None;
    }
    let reason = "its permissions depend on outputs, which come after the platform's Terraform";
    Some(left_out(component, reason).help(format!(
        "write the bucket's or the zone's name itself, or give it permissions in `service_account \"{name}\" {{ namespace = \"{namespace}\" ... }}`"
    )))
}
