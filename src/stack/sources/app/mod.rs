//! `source = "app"`: a workload and the objects around it, from one block.
//! assets/sources/app declares the settings.

mod network;
mod patch;
mod pod;
mod workload;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};

use super::{Rendered, Request, Source};
use crate::catalog::{Settings, declared_twice, is_near};
use crate::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::object::Object;
use crate::stack::members::Member;
use crate::stack::model::RestartPolicy;

pub(super) const SOURCE: Source = Source {
    restart_policy: RestartPolicy::AlwaysForOwn,
    ..Source::new(render)
};

struct App<'a> {
    member: &'a Member,
    settings: &'a Settings,

    found: &'a mut Diagnostics,
    rendered: Rendered,
}

fn render(request: &Request, found: &mut Diagnostics) -> Rendered {
    if !request.is_whole {
        return Rendered::default();
    }
    let mut app = App {
        member: request.member,
        settings: request.settings,

        found,
        rendered: Rendered::default(),
    };
    app.check_controller_settings();
    app.check_container_names();
    app.add_configuration();
    let claim_templates = app.add_claims();
    let pod = app.pod_template();
    app.add_workload(pod, claim_templates);
    app.add_services();
    app.add_ingresses();
    app.rendered
}

impl App<'_> {
    /// An instance of `for_each` adds its key to the name of each object, as it does to its own.
    fn object_name(&self, label: &str) -> String {
        match &self.member.key {
            Some(key) => format!("{label}-{key}"),
            None => label.to_owned(),
        }
    }

    /// The object that a block of this app makes, or else one that something else made.
    fn reference(&mut self, kind: &str, written: &str, span: &Span) -> String {
        let mut labels = self.settings.blocks(kind).iter().map(|(label, _)| label);
        if labels.clone().any(|label| label == written) {
            return self.object_name(written);
        }
        if let Some(near) = labels.find(|label| is_near(written, label)) {
            self.found.push(
                Diagnostic::warning(format!(
                    "this app has no {kind} `{written}`, so something else must make it"
                ))
                .at(span)
                .help(format!("did you mean `{near}`?")),
            );
        }
        written.to_owned()
    }

    fn selector(&self) -> Value {
        let name = &self.member.name;
        json!({"app.kubernetes.io/name": name, "app.kubernetes.io/instance": name})
    }

    fn labels(&self) -> Value {
        let mut labels = self.settings.json("labels").unwrap_or_else(|| json!({}));
        patch::apply(&mut labels, self.selector());
        labels
    }

    /// A whole object, with the `annotations` and the `patch` of its block.
    fn object(
        &self,
        api_version: &str,
        kind: &str,
        name: &str,
        block: &Settings,
        fields: Value,
    ) -> Value {
        let mut object = json!({
            "apiVersion": api_version,
            "kind": kind,
            "metadata": filled(json!({
                "name": name,
                "labels": self.labels(),
                "annotations": block.json("annotations"),
            })),
        });
        patch::apply(&mut object, filled(fields));
        patched(object, block)
    }

    fn add(&mut self, object: Value, block: &Settings) {
        let object = Object::new(object).map_err(|error| {
            Diagnostic::error(format!("after this patch, {error}")).at(block.place("patch"))
        });
        self.rendered
            .add(self.found.keep(object), &block.span.to_string());
    }

    fn check_container_names(&mut self) {
        for (name, container) in self.settings.blocks("container") {
            let mut early = self.settings.blocks("init_container").iter();
            if let Some((_, first)) = early.find(|(other, _)| other == name) {
                let what = format!("the container `{name}`");
                self.found
                    .push(declared_twice(&what, &first.span, &container.span));
            }
        }
    }

    fn add_configuration(&mut self) {
        for (block_kind, kind) in [("config_map", "ConfigMap"), ("secret", "Secret")] {
            for (label, block) in self.settings.blocks(block_kind) {
                let mut data = block.json("data").unwrap_or_default();
                if kind == "Secret" {
                    for value in data.as_object_mut().into_iter().flat_map(Map::values_mut) {
                        *value = STANDARD.encode(value.as_str().unwrap_or_default()).into();
                    }
                }
                let fields = json!({"data": data, "type": block.json("type")});
                let object = self.object("v1", kind, &self.object_name(label), block, fields);
                self.add(object, block);
            }
        }
    }

    /// A StatefulSet's claims are returned as its templates, and the others are added.
    fn add_claims(&mut self) -> Vec<Value> {
        let mut templates = Vec::new();
        for (label, block) in self.settings.blocks("volume_claim") {
            let spec = filled(json!({
                "accessModes": block.json("access_modes"),
                "storageClassName": block.json("storage_class"),
                "resources": {"requests": {"storage": block.json("size")}},
            }));
            if self.controller() == "StatefulSet" {
                // Templates cannot change, so they carry none of the user's labels.
                let metadata =
                    filled(json!({"name": label, "annotations": block.json("annotations")}));
                templates.push(patched(json!({"metadata": metadata, "spec": spec}), block));
            } else {
                let name = self.object_name(label);
                let claim = self.object(
                    "v1",
                    "PersistentVolumeClaim",
                    &name,
                    block,
                    json!({"spec": spec}),
                );
                self.add(claim, block);
            }
        }
        templates
    }
}

/// Without the fields that are null, `[]` or `{}`, so that we own no field that the user did not set.
fn filled(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, field| match field {
            Value::Null => false,
            Value::Array(items) => !items.is_empty(),
            Value::Object(inner) => !inner.is_empty(),
            _ => true,
        });
    }
    object
}

fn patched(mut object: Value, block: &Settings) -> Value {
    if let Some(changes) = block.json("patch") {
        patch::apply(&mut object, changes);
    }
    object
}

/// A port is a number or a name.
fn port_value(text: &str) -> Value {
    text.parse::<u16>()
        .map_or_else(|_| text.into(), Value::from)
}
