//! Turns what the applier and the infrastructure have planned into the plan as data.

use serde_json::{Value, json};

use super::context::Context;
use super::planner::{ClusterPlan, Intent};
use crate::applier;
use crate::diagnostic::Diagnostic;
use crate::infrastructure;
use crate::object::diff::LAST_APPLIED;
use crate::object::mask;
use crate::plan::{self, Action, Basis, Document, InfrastructureChange, digest};
use crate::secrets::Secrets;
use crate::stack::{Cluster, Provides};
use crate::terraform;

pub(crate) fn cluster(
    context: &Context<'_>,
    planned: &ClusterPlan<'_>,
    intent: &Intent,
) -> plan::Cluster {
    let (cluster, secrets) = (planned.cluster, context.secrets);
    let mut infrastructure = planned.infrastructure_changes().to_vec();
    for values in infrastructure.iter_mut().flat_map(|it| &mut it.planned) {
        values.basis = portable_hash(cluster, &values.basis);
    }
    let of_components = || planned.components.iter();
    let refusals = refusals(planned, intent).filter(|_| intent.read_only);
    let warnings = of_components().flat_map(|it| it.warnings.iter().cloned());
    let components = of_components().flat_map(|it| &it.components);
    plan::Cluster {
        stack: cluster.stack_name.clone(),
        name: cluster.name.clone(),
        platform: cluster.platform.name.clone(),
        destroys: intent.destroys(),
        certificates: certificates(cluster, &infrastructure),
        load_balancers: (planned.load_balancers.iter())
            .map(|it| it.id.clone())
            .collect(),
        components: components
            .map(|it| component(it, cluster, secrets))
            .collect(),
        postponed_because: (planned.postponed_because.as_ref())
            .map(|it| secrets.mask(it).into_owned()),
        notes: of_components()
            .flat_map(|it| it.claim_notes.clone())
            .collect(),
        warnings: (warnings.chain(refusals))
            .map(|it| secrets.mask(&it.message).into_owned())
            .collect(),
        basis: Basis {
            infrastructure: (!infrastructure.is_empty())
                .then(|| infrastructure_basis(context, cluster, &infrastructure)),
            components: match &planned.postponed_because {
                Some(_) => Some(digest::hash(
                    &cluster
                        .components
                        .iter()
                        .map(|it| it.whole_basis())
                        .collect(),
                )),
                None => planned.components.as_ref().map(|it| it.digest.clone()),
            },
        },
        infrastructure,
    }
}

/// A warning for each thing that an apply with these flags would refuse.
pub(crate) fn refusals(
    planned: &ClusterPlan<'_>,
    intent: &Intent,
) -> impl Iterator<Item = Diagnostic> {
    let objections = planned.objections(intent.consent).into_iter();
    objections.map(|it| it.about("apply would refuse").into_warning())
}

fn component(
    planned: &applier::ComponentPlan,
    cluster: &Cluster,
    secrets: &Secrets,
) -> plan::Component {
    let changes = planned.changes().filter(|_| planned.kept_because.is_none());
    let skipped = Vec::from_iter(planned.skipped_hooks.iter().cloned()).join(", ");
    let skipped = (!skipped.is_empty() && cluster.platform.provides == Provides::LocalControlPlane)
        .then(|| format!("with no nodes, its hooks are skipped: {skipped}"));
    plan::Component {
        name: planned.name.clone(),
        action: planned.action,
        version: planned.version.clone(),
        previous_version: planned.previous_version.clone(),
        kept_because: planned.kept_because.clone(),
        may_render_again: planned.may_render_again,
        notes: planned.notes.iter().cloned().chain(skipped).collect(),
        changes: changes.map(|it| change(it, secrets)).collect(),
    }
}

fn change(planned: &applier::Change, secrets: &Secrets) -> plan::Change {
    // Of an object that is no longer rendered, only the record knows that.
    if planned.sensitive.iter().any(|path| path == "metadata.name") {
        secrets.add(&planned.id.name);
    }
    let mut change = plan::Change {
        action: planned.action,
        object: planned.id.clone(),
        changed_fields: Vec::new(),
        before: None,
        after: None,
        checked: planned.checked,
        adopted_from: planned.adopted_from.clone(),
        hook: planned.hook.map(str::to_owned),
        destroys: planned.destroys(),
        notes: planned.notes.clone(),
    };
    // A first plan may hold thousands of these, so they are not parsed.
    if let Some(text) = planned.after.as_ref().map(applier::Manifest::text)
        && planned.action == Action::Create
        && planned.sensitive.is_empty()
        && !planned.id.is_secret()
        && !text.contains(LAST_APPLIED)
    {
        change.after = Some(Document::from_text(text));
        return change;
    }
    let (objects, fields) = planned.masked(secrets);
    if objects[1].as_ref().is_some_and(mask::is_hidden_whole) {
        change.notes.push(mask::HIDDEN_WHOLE.into());
    }
    [change.before, change.after] = objects.map(|it| it.as_ref().map(Document::new));
    change.changed_fields = fields;
    change
}

/// The changes to the resources that the `local` platform itself declares.
fn certificates(cluster: &Cluster, changes: &[InfrastructureChange]) -> Vec<String> {
    if cluster.platform.provides != Provides::LocalControlPlane || changes.is_empty() {
        return Vec::new();
    }
    let own = terraform::declared_addresses(&infrastructure::local_module());
    let addresses = changes.iter().map(|change| change.address.clone());
    let is_own = |address: &String| own.iter().any(|own| address.split('[').next() == Some(own));
    addresses.filter(is_own).collect()
}

fn infrastructure_basis(
    context: &Context<'_>,
    cluster: &Cluster,
    changes: &[InfrastructureChange],
) -> String {
    // At other times a plan and its apply may well reach the backend with other credentials.
    let moves_state = changes.iter().any(|change| change.address == "state");
    let backend = cluster.backend.as_ref().filter(|_| moves_state);
    let backend = backend.map(|it| context.secrets.mask_json(&json!([it.kind, it.settings])));
    portable_hash(
        cluster,
        &json!([context.stack.platform_outline(cluster), backend]).to_string(),
    )
}

/// The paths that settings hold are absolute, and must not make one clone differ from another.
fn portable_hash(cluster: &Cluster, text: &str) -> String {
    let folder = std::path::absolute(&cluster.span.source.directory).unwrap_or_default();
    let folder: std::path::PathBuf = folder.components().collect();
    let quoted = json!(format!("{}/", folder.display())).to_string();
    digest::hash(&Value::String(text.replace(quoted.trim_matches('"'), "./")))
}
