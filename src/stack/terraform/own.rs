//! Makes room in a platform's module for the user's own files, and gives their variables values.

use std::sync::Arc;

use hcl::edit::Ident;
use hcl::edit::structure::{Block, Body};
use serde_json::{Map, Value};

use super::Declarations;
use crate::catalog::{Entry, Files, for_each_text};
use crate::diagnostic::{Diagnostic, Diagnostics, Source, Span};
use crate::secrets::Secrets;

pub(super) const REQUIRED: &str = "required_providers";

/// Overrides apply in the order of their names, so the user's own still win.
pub const PROVIDERS_FILE: &str = "0-stackctl_override.tf";

/// Terraform takes one `required_providers` block, but merges an override's into it. The platform's
/// becomes the override, so that its pins hold.
pub(super) fn lift_required_providers(files: &mut Files) {
    let lifted = root_files(files).find_map(|source| {
        let mut body: Body = source.text.parse().ok()?;
        let required = (body.get_blocks_mut("terraform"))
            .find_map(|terraform| terraform.body.remove_blocks(REQUIRED).pop())?;
        let terraform = Block::builder(Ident::new("terraform")).block(required);
        let lifted = Body::builder().block(terraform).build();
        let lifted = with_text(source, lifted.to_string());
        *source = with_text(source, body.to_string());
        Some(lifted)
    });
    files.extend(lifted.map(|source| (PROVIDERS_FILE.to_owned(), source)));
}

/// Terraform would refuse the module too, but only once it runs, and with no remedy.
pub(super) fn taken_variable(name: &str, span: &Span) -> Diagnostic {
    Diagnostic::error(format!("the platform has a variable `{name}` already"))
        .at(span)
        .help("rename yours, here and in `terraform_variables`; to use the platform's, remove this block")
}

/// Reads `terraform_variables`.
pub(super) fn values(
    entry: &Entry,
    declared: &Declarations,
    secrets: &Secrets,
    found: &mut Diagnostics,
) -> Map<String, Value> {
    let mut values = Map::new();
    let written = found.keep(entry.evaluate());
    let Some(written) = written.filter(|written| !written.is_null() && !written.is_unknown())
    else {
        return values;
    };
    let Some(fields) = written.fields() else {
        found.push(entry.expected(
            "an object of values, such as `{ zone = var.zone }`",
            &written,
        ));
        return values;
    };
    for (name, value) in fields {
        if !declared.variables.contains_key(name) {
            found.push(
                Diagnostic::error(format!("no file of `terraform_files` declares the variable `{name}`"))
                    .at(entry.value_span())
                    .suggest(name, declared.variables.keys())
                    .help(format!("declare it there with `variable \"{name}\" {{}}`; a setting of the platform is written in the `cluster` block itself")),
            );
        }
        if declared.sensitive_variables.contains(name) {
            for_each_text(value, &mut |text| secrets.add(text));
        }
        values.extend(value.to_json().map(|json| (name.clone(), json)));
    }
    values
}

fn root_files(files: &mut Files) -> impl Iterator<Item = &mut Arc<Source>> {
    (files.iter_mut())
        .filter(|(path, _)| path.ends_with(".tf") && !path.contains('/'))
        .map(|(_, source)| source)
}

fn with_text(source: &Source, text: String) -> Arc<Source> {
    Arc::new(Source::new(source.name.clone(), &source.directory, text))
}
