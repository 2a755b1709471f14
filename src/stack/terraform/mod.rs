//! A cluster's Terraform module: the platform's files, the user's, and the variables for them.

pub(super) mod declarations;
pub(super) mod identities;
mod own;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Map, Value};

use super::inputs::Inputs;
use super::model::TerraformModule;
use crate::catalog::{Entry, Files, Folder, Placed, TEMPLATE_EXTENSION, declared_twice};
use crate::diagnostic::{Diagnostic, Diagnostics, Source};
pub(crate) use declarations::Declarations;
use declarations::declared;
pub use own::PROVIDERS_FILE;

pub(super) const FOLDER: &str = "terraform/";
const EXTENSIONS: [&str; 3] = [".tf", ".tf.json", ".tftpl"];

pub(super) struct Request<'a> {
    pub folder: &'a Folder,
    pub own_files: Option<&'a Placed<Vec<String>>>,
    /// The values for their variables.
    pub own_variables: Option<Entry>,
    /// `None` if one is wrong.
    pub settings: Option<&'a Map<String, Value>>,
    pub cluster: Value,
    pub stack_name: &'a str,
}

impl Request<'_> {
    /// The module, and the names of its outputs.
    pub(super) fn build(
        &self,
        inputs: &Inputs,
    ) -> Result<(TerraformModule, BTreeSet<String>), Diagnostics> {
        let mut found = Diagnostics::default();
        let mut files = self.platform_files(&mut found);
        let own_files = self.read_own_files(&files, inputs, &mut found);
        let of_platform = declared(&files, inputs, &mut found);
        let of_user = declared(&own_files, inputs, &mut found);

        let mut available = self.settings.cloned().unwrap_or_default();
        available.insert("cluster_name".into(), self.cluster["name"].clone());
        available.insert("stack_name".into(), self.stack_name.into());
        available
            .entry(identities::VARIABLE)
            .or_insert(Map::new().into());
        let mut variables = Map::new();
        for name in of_platform.variables.keys().chain(of_user.variables.keys()) {
            variables.extend(available.remove_entry(name));
        }
        for (name, span) in &of_user.variables {
            if of_platform.variables.contains_key(name) {
                found.push(own::taken_variable(name, span));
            }
        }
        if let Some(entry) = &self.own_variables {
            variables.extend(own::values(entry, &of_user, &inputs.secrets, &mut found));
        }
        if of_user.requires_providers {
            own::lift_required_providers(&mut files);
        }
        let own_paths = own_files.keys().cloned().collect();
        files.extend(own_files);

        let mut outputs = BTreeMap::new();
        for (name, span) in of_platform.outputs.iter().chain(&of_user.outputs) {
            if let Some(first) = outputs.insert(name.clone(), span) {
                found.push(declared_twice(&format!("the output `{name}`"), first, span));
            }
        }
        if self.settings.is_none() && self.folder.files.keys().any(|path| is_template(path)) {
            // Templates could not be rendered, so their outputs are not known.
            return Err(found);
        }
        let files = files
            .into_iter()
            .map(|(path, source)| (path, source.text.clone()));
        let module = TerraformModule {
            files: files.collect(),
            own_paths,
            templates: (self
                .folder
                .files
                .iter()
                .filter(|(path, _)| is_template(path)))
            .map(|(_, it)| it.text.as_str())
            .collect(),
            variables,
        };
        found.or_value((module, outputs.into_keys().collect()))
    }

    fn platform_files(&self, found: &mut Diagnostics) -> Files {
        let mut files = Files::new();
        for (path, source) in &self.folder.files {
            let Some(inner) = path.strip_prefix(FOLDER) else {
                continue;
            };
            match (inner.strip_suffix(TEMPLATE_EXTENSION), self.settings) {
                (None, _) => drop(files.insert(inner.to_owned(), source.clone())),
                (Some(rendered_path), Some(settings)) => {
                    let context = Map::from_iter([
                        ("settings".to_owned(), settings.clone().into()),
                        ("cluster".to_owned(), self.cluster.clone()),
                    ]);
                    if let Some(text) = found.keep(self.folder.templates.render(path, &context)) {
                        let name = format!("{} (rendered)", source.name);
                        let rendered = Source::new(name, &source.directory, text);
                        files.insert(rendered_path.to_owned(), Arc::new(rendered));
                    }
                }
                (Some(_), None) => {}
            }
        }
        files
    }

    fn read_own_files(&self, files: &Files, inputs: &Inputs, found: &mut Diagnostics) -> Files {
        let mut own = Files::new();
        let Some(patterns) = self.own_files else {
            return own;
        };
        for matched in inputs.expand(patterns, &EXTENSIONS, found) {
            let source = inputs.source(&matched.path);
            let Some(source) = found.keep(source.map_err(|error| error.at(&patterns.span))) else {
                continue;
            };
            let name =
                match files.contains_key(&matched.name) || matched.name.starts_with("stackctl") {
                    true => format!("user-{}", matched.name),
                    false => matched.name,
                };
            if let Some(other) = own.insert(name, source.clone()) {
                found.push(
                    Diagnostic::error(format!(
                        "{} and {} would have the same name in the Terraform module",
                        other.name, source.name
                    ))
                    .at(&patterns.span)
                    .help("rename one of them"),
                );
            }
        }
        own
    }
}

fn is_template(path: &str) -> bool {
    path.starts_with(FOLDER) && path.ends_with(TEMPLATE_EXTENSION)
}
