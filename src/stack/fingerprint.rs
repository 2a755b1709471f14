//! What a plan's digest takes from the config. None of it holds a secret, a comment or a clone's path.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::cluster::ClusterScope;
use super::model::{Cluster, Component, Release};
use super::sources::{Rendered, Request};
use super::values::Layer;
use crate::catalog::{Content, Nested, for_each_text};
use crate::config;
use crate::diagnostic::Diagnostics;
use crate::object::{Object, mask};
use crate::secrets::Secrets;

/// In a cluster's block, these say nothing of its infrastructure. `each.value` counts where it is used.
const NOT_THE_PLATFORMS: [&str; 4] = ["component", "include", "for_each", "locals"];

impl Component {
    /// All but its objects and its chart's files. It names every field, so that a new one is not forgotten.
    pub fn fingerprint(&self) -> Value {
        let Self {
            name,
            span: _,
            source: _,
            namespace,
            version,
            version_is_explicit: _,
            upgrades_by_minor: _,
            // What it renders has them.
            recorded: _,
            depends_on,
            requires,
            wait,
            timeout,
            wait_for,
            ignore_fields,
            protect,
            rollback_on_failure,
            restart_policy,
            ignore_checks,
            // Its release has them.
            given_values: _,
            objects: _,
            release,
            external,
            // The platform's Terraform has it.
            identity: _,
            // `inputs_hash` has its code and its variables.
            module: _,
            outputs,
            references: _,
            precedes_cluster: _,
            awaits_outputs,
            has_stand_ins: _,
            inputs_hash,
        } = self;
        let requires: Vec<_> = requires
            .iter()
            .map(|it| (&it.component, &it.version))
            .collect();
        json!([
            [name, namespace],
            version,
            depends_on,
            requires,
            [wait, protect, rollback_on_failure, awaits_outputs],
            format!("{timeout:?} {wait_for:?} {ignore_fields:?} {external:?} {outputs:?}"),
            format!("{restart_policy:?} {ignore_checks:?}"),
            release.as_ref().map(Release::fingerprint),
            inputs_hash,
        ])
    }

    /// With its objects and its chart, for when there is no plan of it to go by.
    pub fn whole_fingerprint(&self) -> Value {
        let chart = (self.release.as_ref()).and_then(|release| release.chart.identity().ok());
        json!([
            self.fingerprint(),
            self.objects.iter().map(public_body).collect::<Value>(),
            chart
        ])
    }
}

impl Release {
    /// Its values, with the mask in place of those that depend on a secret.
    pub fn public_values(&self) -> Value {
        let values = Value::Object(self.values.clone());
        match &self.stand_in {
            Some(other) => mask::without_differences(values, &Value::Object(other.values.clone())),
            None => values,
        }
    }

    pub fn fingerprint(&self) -> Value {
        let Self {
            name,
            chart: _,
            values: _,
            hooks,
            crds,
            patches,
            stand_in,
        } = self;
        let public_patches = match stand_in {
            Some(other) => mask::without_differences(patches.identity(), &other.patches.identity()),
            None => patches.identity(),
        };
        json!([
            name,
            self.public_values(),
            format!("{hooks:?} {crds:?}"),
            public_patches
        ])
    }
}

fn public_body(object: &Object) -> Value {
    let mut body = Value::clone(&object.body);
    mask::hide(&mut body, &object.sensitive);
    body
}

/// Stands for what a plan cannot show of a component: the fields that depend on a secret or on an
/// output that is not known yet. Its files count as they are stored, so a SOPS file by its ciphertext.
pub(super) fn component_fingerprint(
    request: &Request,
    values: &[Layer],
    rendered: &Rendered,
) -> String {
    let (member, inputs) = (request.member, request.cluster_inputs.inputs);
    let (secrets, read) = (&inputs.secrets, inputs.read.borrow());
    let files = member.folder.files.values().chain(read.iter());
    let files: Vec<_> = files.map(|file| &file.text).collect();
    let values = values.iter().map(|layer| match layer {
        Layer::Public(values) => Value::Object(values.as_ref().clone()),
        Layer::Marked(value) => config::public_part(value, secrets),
    });
    let inputs = json!([
        block_fingerprint(&member.block, &[], secrets),
        match &rendered.module {
            Some(module) => json!([without_comments(&module.code), module.read_files]),
            None => json!(files),
        },
        rendered.overlay_digest,
        values.collect::<Value>(),
        (request.patches).map(|it| config::public_part(&it.value, secrets)),
        (request.chart.filter(|_| !request.is_whole)).and_then(|it| it.chart.identity().ok()),
    ]);
    crate::hash::sha256(inputs.to_string())
}

fn without_comments(files: &BTreeMap<String, String>) -> BTreeMap<&String, String> {
    let plain = files.iter().map(|(path, text)| {
        let parsed = path.ends_with(".tf").then(|| hcl::parse(text).ok());
        let plain = parsed
            .flatten()
            .and_then(|it| hcl::format::to_string(&it).ok());
        (path, plain.unwrap_or_else(|| text.clone()))
    });
    plain.collect()
}

/// A cluster's settings and its Terraform's code. They decide what planned values leave out: unknown
/// attributes, provisioners, and what is put on hosts.
pub(super) fn platform_fingerprint(
    cluster: &Cluster,
    cluster_scope: &ClusterScope,
    secrets: &Secrets,
) -> Value {
    // A template may have printed a setting into the code. Other clusters' secrets must not matter.
    let own_secrets = Secrets::default();
    let mut parts = vec![cluster_scope.settings.value()];
    while let Some(part) = parts.pop() {
        match part.sensitive {
            true => for_each_text(&part, &mut |text| own_secrets.add(text)),
            false => parts.extend(part.parts().filter(|it| it.contains_sensitive()).cloned()),
        }
    }
    let module = cluster.platform.terraform.iter();
    let code = module.flat_map(|module| without_comments(&module.files));
    let code = code.map(|(path, text)| (path, own_secrets.mask(&text).into_owned()));
    let identities = cluster
        .components
        .iter()
        .flat_map(|component| &component.identity);
    json!([
        block_fingerprint(&cluster_scope.block().0, &NOT_THE_PLATFORMS, secrets),
        code.collect::<BTreeMap<_, _>>(),
        identities
            .map(|it| config::public_part(it, secrets))
            .collect::<Value>(),
    ])
}

fn block_fingerprint(block: &Nested, skipped: &[&str], secrets: &Secrets) -> Value {
    let body = block.open(&mut Diagnostics::default());
    let mut settings: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for entry in body
        .entries
        .iter()
        .filter(|entry| !skipped.contains(&entry.name.as_str()))
    {
        settings
            .entry(&entry.name)
            .or_default()
            .push(match &entry.content {
                Content::Written(code, scope) => {
                    scope.public_form(&code.span.source, &code.expression, secrets)
                }
                Content::Converted(value) => config::public_part(value, secrets),
            });
    }
    let nested = body
        .blocks
        .iter()
        .filter(|nested| !skipped.contains(&nested.kind.as_str()));
    let nested: Value = nested
        .map(|nested| block_fingerprint(nested, &[], secrets))
        .collect();
    json!([block.kind, block.labels, settings, nested])
}
