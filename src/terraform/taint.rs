//! Which attributes Terraform computes from our secrets without knowing that they are secret.
//!
//! Terraform follows a variable that its module declares `sensitive`. Any other variable may be given
//! a secret too, and this follows it through the root module's references. The state remembers where it
//! went, so that the old value is masked once the config has it no more.

use std::collections::{BTreeMap, BTreeSet};

use hcl::edit::expr::{Traversal, TraversalOperator};
use hcl::edit::structure::{Block, Structure};
use hcl::edit::visit::{self, Visit};
use serde::Deserialize;
use serde_json::{Value, json};

use super::state::SENSITIVE_OUTPUT;
use super::{Files, VARIABLES_FILE};
use crate::secrets::{MASK, Secrets};
use crate::stack::Outputs;

/// These say how a resource is made, and give it no value.
const META_ARGUMENTS: [&str; 4] = ["depends_on", "lifecycle", "provisioner", "connection"];

/// In the state, it stands for every name.
const EVERYTHING: &str = "*";

/// A dotted name, without its indexes.
type Name = Vec<String>;

#[derive(Default)]
pub(super) struct Taint {
    /// Each local, module, data source, output and resource's argument, with what it refers to.
    references: BTreeMap<Name, BTreeSet<Name>>,
    tainted: BTreeSet<Name>,
    /// Some file could not be read, so anything may be computed from a secret.
    is_everywhere: bool,
    /// The values of the variables that hold secrets.
    given: Vec<Value>,
    /// Where in the variables the secrets are, such as `/tags/token`.
    places: BTreeSet<String>,
    /// The [`Self::names`] of this run and all earlier ones.
    remembered: Vec<String>,
}

/// Has the module add to what its state remembers. Nothing is forgotten, since an apply that fails
/// writes its outputs and may leave the resources as they were.
pub fn note_sensitive(files: &mut Files, remembered: &[String], secrets: &Secrets) -> Vec<String> {
    let mut names: BTreeSet<_> = Taint::of(files, secrets).names().collect();
    names.extend(remembered.iter().cloned());
    if let Some(text) = files.get_mut(VARIABLES_FILE).filter(|_| !names.is_empty())
        && let Ok(Value::Object(mut variables)) = text.parse()
    {
        variables.insert(SENSITIVE_OUTPUT.to_owned(), json!(names));
        *text = format!("{:#}\n", json!(variables));
    }
    names.into_iter().collect()
}

/// An output that is computed from a secret is one too, whatever its module says.
pub fn mark_derived(outputs: &mut Outputs, files: &Files, secrets: &Secrets) {
    let taint = Taint::of(files, secrets);
    for (name, output) in outputs.iter_mut() {
        output.sensitive |= taint.covers(&["output", name]);
    }
    super::hide_sensitive_outputs(outputs, secrets);
}

impl Taint {
    pub(super) fn of(files: &Files, secrets: &Secrets) -> Self {
        let variables = files.get(VARIABLES_FILE).and_then(|text| text.parse().ok());
        let Some(Value::Object(mut variables)) = variables else {
            return Self::default();
        };
        let remembered = variables.remove(SENSITIVE_OUTPUT).unwrap_or_default();
        variables.retain(|_, value| holds_secret(value, secrets));
        let mut taint = Self {
            remembered: Vec::deserialize(remembered).unwrap_or_default(),
            ..Self::default()
        };
        if variables.is_empty() && taint.remembered.is_empty() {
            return taint;
        }
        let mut is_all_read = true;
        for (path, text) in files.iter().filter(|(path, _)| !path.contains('/')) {
            if path.ends_with(".tf.json") || path.ends_with(".tofu.json") {
                is_all_read &= !text.contains("${");
            } else if path.ends_with(".tf") || path.ends_with(".tofu") {
                let body = hcl::edit::parser::parse_body(text);
                is_all_read &= body.is_ok();
                for block in body.iter().flat_map(|body| body.blocks()) {
                    let mark = block.body.get_attribute("sensitive");
                    if block.has_ident("variable")
                        && mark.is_some_and(|mark| mark.value.as_bool() == Some(true))
                    {
                        variables.retain(|name, _| !block.has_labels(&[name]));
                    }
                    taint.read(block);
                }
            }
        }
        taint.is_everywhere = !is_all_read && !variables.is_empty();
        taint.tainted = variables.keys().map(|it| name(&["var", it])).collect();
        for (name, value) in &variables {
            add_places(format!("/{name}"), value, secrets, &mut taint.places);
        }
        taint.given = variables.into_values().collect();
        taint.spread();
        taint
    }

    /// The tainted names that a plan can show, and the places of the secrets.
    fn names(&self) -> impl Iterator<Item = String> {
        let is_shown = |name: &&Name| !matches!(&*name[0], "var" | "local");
        let shown = self.tainted.iter().filter(is_shown).map(|it| it.join("."));
        let everything = self.is_everywhere.then(|| EVERYTHING.to_owned());
        shown.chain(everything).chain(self.places.iter().cloned())
    }

    /// What has been computed from a secret in any run.
    pub(super) fn ever(&self) -> Self {
        let names = self.remembered.iter().filter(|it| !it.starts_with('/'));
        Self {
            references: self.references.clone(),
            tainted: (names.map(|it| name(&Vec::from_iter(it.split('.'))))).collect(),
            is_everywhere: self.remembered.iter().any(|it| it == EVERYTHING),
            ..Self::default()
        }
    }

    /// Whether some part of a variable held a secret, and holds none now.
    pub(super) fn has_lost_a_secret(&self) -> bool {
        (self.remembered.iter()).any(|it| it.starts_with('/') && !self.places.contains(it))
    }

    /// Whether the module sets it. If not, the provider may keep its old value.
    pub(super) fn is_argument(&self, parts: &[&str]) -> bool {
        self.references.contains_key(&name(parts))
    }

    /// For a name such as `["aws_instance", "web", "user_data"]`, `["module", "network"]` or `["output", "url"]`.
    pub(super) fn covers(&self, parts: &[&str]) -> bool {
        self.is_everywhere || !self.tainted.is_empty() && self.is_tainted(&name(parts))
    }

    /// Terraform's marks for a covered value. A mere copy of what was given is hidden only where that
    /// holds a secret.
    pub(super) fn marks(&self, value: &Value, secrets: &Secrets) -> Value {
        match self.given.iter().any(|given| has_part(given, value)) {
            true => secret_parts(value, secrets),
            false => true.into(),
        }
    }

    /// What a provider computes, such as a checksum, may come from any of the resource's arguments.
    fn is_tainted(&self, reference: &[String]) -> bool {
        let length = if reference[0] == "data" { 3 } else { 2 };
        let argument = reference.get(..=length);
        match argument.filter(|argument| self.references.contains_key(*argument)) {
            Some(argument) => self.tainted.contains(argument),
            None => {
                let whole = &reference[..length.min(reference.len())];
                self.tainted.iter().any(|name| name.starts_with(whole))
            }
        }
    }

    fn spread(&mut self) {
        loop {
            let reached = self.references.iter().filter(|(name, references)| {
                !self.tainted.contains(*name) && references.iter().any(|it| self.is_tainted(it))
            });
            let reached: Vec<_> = reached.map(|(name, _)| name.clone()).collect();
            if reached.is_empty() {
                return;
            }
            self.tainted.extend(reached);
        }
    }

    fn read(&mut self, block: &Block) {
        let labels: Vec<_> = block.labels.iter().map(|label| label.as_str()).collect();
        let loop_over = block.body.get_attribute("for_each").map(|attribute| {
            let mut found = References::default();
            found.visit_attr(attribute);
            found.0
        });
        for structure in &block.body {
            let key = match structure {
                Structure::Attribute(attribute) => attribute.key.as_str(),
                // A `dynamic` block has its real name as its label.
                Structure::Block(nested) if nested.has_ident("dynamic") => {
                    nested.labels.first().map_or("", |label| label.as_str())
                }
                Structure::Block(nested) => nested.ident.as_str(),
            };
            let owner = match block.ident.as_str() {
                "locals" => name(&["local", key]),
                _ if META_ARGUMENTS.contains(&key) => continue,
                "resource" => name(&[&labels[..], &[key]].concat()),
                kind @ ("data" | "module" | "output") => name(&[&[kind], &labels[..]].concat()),
                _ => return,
            };
            let mut found = References::default();
            found.visit_structure(structure);
            if found.0.iter().any(|reference| reference[0] == "each") {
                found.0.extend(loop_over.iter().flatten().cloned());
            }
            self.references.entry(owner).or_default().extend(found.0);
        }
    }
}

fn name(parts: &[&str]) -> Name {
    parts.iter().map(|part| part.to_string()).collect()
}

fn holds_secret(value: &Value, secrets: &Secrets) -> bool {
    match value {
        Value::String(text) => text == MASK || secrets.contains(text),
        Value::Number(number) => secrets.contains(&number.to_string()),
        Value::Array(items) => items.iter().any(|item| holds_secret(item, secrets)),
        Value::Object(fields) => fields.values().any(|field| holds_secret(field, secrets)),
        Value::Null | Value::Bool(_) => false,
    }
}

fn add_places(path: String, value: &Value, secrets: &Secrets, found: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => (items.iter().enumerate())
            .for_each(|(index, item)| add_places(format!("{path}/{index}"), item, secrets, found)),
        Value::Object(fields) => (fields.iter())
            .for_each(|(key, field)| add_places(format!("{path}/{key}"), field, secrets, found)),
        leaf => found.extend(holds_secret(leaf, secrets).then_some(path)),
    }
}

fn secret_parts(value: &Value, secrets: &Secrets) -> Value {
    match value {
        Value::Array(items) => items
            .iter()
            .map(|item| secret_parts(item, secrets))
            .collect(),
        Value::Object(fields) => (fields.iter())
            .map(|(key, field)| (key, secret_parts(field, secrets)))
            .collect(),
        leaf => holds_secret(leaf, secrets).into(),
    }
}

fn has_part(whole: &Value, part: &Value) -> bool {
    match whole {
        Value::Null => false,
        _ if whole == part => true,
        Value::Array(items) => items.iter().any(|item| has_part(item, part)),
        Value::Object(fields) => fields.values().any(|field| has_part(field, part)),
        _ => false,
    }
}

#[derive(Default)]
struct References(BTreeSet<Name>);

impl Visit for References {
    /// hcl-edit's own visit leaves the collection out.
    fn visit_for_template_expr(&mut self, node: &hcl::edit::template::ForTemplateExpr) {
        self.visit_expr(&node.collection_expr);
        hcl::edit::visit::visit_for_template_expr(self, node);
    }

    fn visit_traversal(&mut self, node: &Traversal) {
        if let Some(root) = node.expr.as_variable() {
            let keys = node.operators.iter().filter_map(|it| match it.value() {
                TraversalOperator::GetAttr(key) => Some(key.as_str().to_owned()),
                _ => None,
            });
            let root = root.as_str().to_owned();
            self.0.insert([root].into_iter().chain(keys).collect());
        }
        visit::visit_traversal(self, node);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_followed_through_locals_loops_modules_and_other_resources() {
        let module = r#"
            variable "declared" { sensitive = true }
            locals { loud = upper(local.text) }
            locals { text = "a %{ for key, it in var.plain }${it}%{ endfor }" }
            resource "a" "one" {
              direct   = local.loud
              public   = var.public
              declared = var.declared
              dynamic "rule" {
                for_each = [var.plain]
                content { x = rule.value }
              }
            }
            resource "a" "looped" {
              for_each = { key = a.one.direct }
              item     = each.value
              fixed    = a.one.public
            }
            resource "a" "apart" {
              depends_on = [a.one]
              size       = 1
            }
            module "inner" { given = a.looped["key"].item }
            output "url" { value = module.inner.url }
        "#;
        let variables = r#"{"plain": {"password": "one"}, "declared": "two", "public": "x"}"#;
        let files = [("main.tf", module), (VARIABLES_FILE, variables)];
        let secrets = Secrets::default();
        secrets.add("one");
        secrets.add("two");
        let taint = Taint::of(&files.map(|(a, b)| (a.into(), b.into())).into(), &secrets);
        let covers = |name: &str| taint.covers(&name.split('.').collect::<Vec<_>>());
        for name in "a.one.direct a.one.rule a.one.checksum a.looped.item module.inner output.url"
            .split(' ')
        {
            assert!(covers(name), "{name}");
        }
        for name in "a.one.public a.one.declared a.looped.fixed a.apart.size a.apart.id".split(' ')
        {
            assert!(!covers(name), "{name}");
        }
    }
}
