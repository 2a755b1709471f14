//! What the stack's files say at one moment.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::paths;
use super::subjects::{PASSWORD, Subject};
use crate::applying::fixtures::{config_map, manifests, release, stream, write_chart};
use crate::support::{Project, Server};

pub(super) const CHART: &str = "chart";
pub(super) const COMPONENTS: [&str; 3] = ["one", "two", CHART];

#[derive(Clone, Default, PartialEq)]
pub(super) struct Repository {
    pub components: BTreeSet<&'static str>,
    pub objects: BTreeMap<Subject, Declared>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Declared {
    pub component: &'static str,
    pub manifest: Value,
}

impl Repository {
    pub(super) fn put(&mut self, subject: Subject, component: &'static str, manifest: Value) {
        self.components.insert(component);
        let declared = Declared {
            component,
            manifest,
        };
        self.objects.insert(subject, declared);
    }

    /// Whether a fresh install of it can succeed.
    pub(super) fn is_valid(&self) -> bool {
        let has = |subject| self.objects.contains_key(&subject);
        let login = self.objects.get(&Subject::Login);
        (has(Subject::Definition) || !has(Subject::Widget))
            && login.is_none_or(|login| login.component == CHART)
    }

    /// Gives the CRD a schema for just the Widget's `size`, so that the two change in one commit.
    pub(super) fn fit_schema(&mut self) {
        let widget = self.objects.get(&Subject::Widget);
        let schema = match widget.and_then(|it| paths::get(&it.manifest, "spec/size")) {
            Some(Value::String(size)) => Some(json!({"type": "string", "enum": [size]})),
            Some(_) => Some(json!({"type": "array", "items": {"type": "string"}})),
            None => None,
        };
        if let Some(definition) = self.objects.get_mut(&Subject::Definition) {
            let path = "spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/size";
            paths::set(&mut definition.manifest, path, schema);
        }
    }

    pub(super) fn only(&self, component: &str) -> Self {
        let mut part = self.clone();
        part.objects.retain(|_, it| it.component == component);
        part
    }

    /// Whether the component is emptied or removed.
    pub(super) fn has_nothing_in(&self, component: &str) -> bool {
        self.objects.values().all(|it| it.component != component)
    }

    pub(super) fn write(&self, server: &Server, project: &Project, namespace: &str) {
        // `--prune` takes a stack that has none of the installed components for somebody else's.
        let mut blocks = manifests("base", "");
        project.write("base.yaml", stream(&[config_map("base", "")]));
        for name in COMPONENTS {
            let objects = self.only(name).objects.into_values();
            let text = stream(&Vec::from_iter(objects.map(|it| it.manifest)));
            let text = text.replace("NAMESPACE", namespace);
            let block = if name == CHART {
                let template = "{{ $password := randAlphaNum 16 }}\n".to_owned()
                    + &text.replace(PASSWORD, "{{ $password }}");
                write_chart(project, CHART, "1.0.0", &template);
                release(name, CHART, "wait = false")
            } else {
                project.write(&format!("{name}.yaml"), text);
                manifests(name, "wait = false")
            };
            if self.components.contains(name) {
                blocks += &block;
            }
        }
        server.configure(project, &blocks.replace("NAMESPACE", namespace));
    }
}
