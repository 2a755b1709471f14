//! What a source makes, and what is done to it whichever source that was.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value;

use crate::catalog::{Format, TEMPLATE_EXTENSION};
use crate::config::{self, find_ciphertext};
use crate::diagnostic::{Diagnostic, Diagnostics, Source, Span};
use crate::object::{Object, is_unnamed_hook, mask};
use crate::stack::model::{External, Module, ObjectOutput, Release};
use crate::stack::names;
use crate::stack::patches::Patches;
use crate::stack::substitution::{Substitution, is_variable_name};

#[derive(Default)]
pub struct Rendered {
    /// Each with the name of the file that it came from.
    pub objects: Vec<(Object, Rc<str>)>,
    pub release: Option<Release>,
    pub external: Option<External>,
    /// Objects are missing, through no mistake of this component's.
    pub is_partial: bool,
    pub module: Option<Module>,
    /// Those that it has besides the block's `outputs`.
    pub outputs: BTreeMap<String, ObjectOutput>,
    /// A mistake hides which those are.
    pub has_untold_outputs: bool,
    /// A hash of an overlay's files, as they are stored.
    pub overlay_digest: Option<String>,
}

impl Rendered {
    pub fn add(&mut self, objects: impl IntoIterator<Item = Object>, origin: &str) {
        let origin: Rc<str> = origin.into();
        self.objects
            .extend(objects.into_iter().map(|object| (object, origin.clone())));
    }

    /// A template may well render nothing, but a file with nothing in it is usually an accident.
    pub fn add_file(
        &mut self,
        objects: Result<Vec<Object>, Diagnostics>,
        source: &Source,
        found: &mut Diagnostics,
    ) {
        let Some(objects) = found.keep(objects) else {
            return;
        };
        let may_be_empty =
            source.name.ends_with(TEMPLATE_EXTENSION) && !source.text.trim().is_empty();
        if objects.is_empty() && !may_be_empty {
            found.push(
                Diagnostic::warning(format!("{} holds no object", source.name))
                    .help("the objects that it held before count as removed; restore the file, or remove it if that is meant"),
            );
        }
        self.add(objects, &source.name);
    }

    /// While a variable is unknown, so are the objects.
    pub(super) fn substitute(
        &mut self,
        variables: &config::Value,
        span: &Span,
        found: &mut Diagnostics,
    ) {
        let written = std::mem::take(&mut self.objects);
        let Some(variables) = variables.fields().filter(|_| !variables.contains_unknown()) else {
            return;
        };
        for name in variables.keys().filter(|it| !is_variable_name(it)) {
            let invalid = Diagnostic::error(format!("`{name}` cannot name a variable")).at(span);
            found.push(invalid.help("use letters, digits and `_`, and start with no digit"));
        }
        let texts = variables
            .iter()
            .filter_map(|(name, it)| Some((name.clone(), it.as_str()?.to_owned())));
        let mut substitution = Substitution::new(texts);
        for (object, origin) in written {
            let about = |error: Diagnostic| {
                error
                    .about(format_args!("{}, from {origin}", object.id))
                    .at(span)
            };
            let made = found.keep(substitution.apply(&object).map_err(about));
            let unset = std::mem::take(&mut substitution.unset);
            for name in &unset {
                let error =
                    Diagnostic::error(format!("the variable `{name}` has no value and no default"));
                let help = format!(
                    "set it in `substitute`, or write `${{{name}:=default}}`, or `$${{{name}}}` for that text itself"
                );
                found.push(about(error.suggest(name, substitution.names()).help(help)));
            }
            self.objects
                .extend(made.filter(|_| unset.is_empty()).map(|it| (it, origin)));
        }
    }

    /// A chart's objects are not there yet, so its release takes the patches along.
    pub(super) fn patch(&mut self, patches: Patches, namespace: &str) -> Result<(), Diagnostics> {
        for (object, origin) in std::mem::take(&mut self.objects) {
            let patched = patch_traced(object, &patches, namespace)?;
            self.objects.extend(patched.map(|object| (object, origin)));
        }
        match &mut self.release {
            Some(release) => release.patches = patches,
            None => patches.check_all_matched()?,
        }
        Ok(())
    }

    /// Refuses what every API server would, and ciphertext.
    pub(super) fn check(&self, span: &Span, found: &mut Diagnostics) {
        for (object, origin) in &self.objects {
            let about = |error: Diagnostic| {
                error
                    .about(format_args!("{}, from {origin}", object.id))
                    .at(span)
            };
            let valid =
                check(object).map_err(|(problem, remedy)| Diagnostic::error(problem).help(remedy));
            found.keep(check_written(object).and(valid).map_err(about));
        }
        for (key, value) in self.release.iter().flat_map(|release| &release.values) {
            let about = |error: Diagnostic| error.about(format_args!("the value `{key}`")).at(span);
            found.keep(check_decrypted(value).map_err(about));
        }
    }
}

/// A patch may copy or move what SOPS had encrypted, so it is also applied with those fields masked.
fn patch_traced(
    object: Object,
    patches: &Patches,
    namespace: &str,
) -> Result<Option<Object>, Diagnostic> {
    if object.sensitive.is_empty() || patches.is_empty() {
        return patches.apply(object, namespace);
    }
    let mut masked = object.clone();
    mask::hide(masked.body_mut(), &object.sensitive);
    let mut patched = patches.apply(object, namespace)?;
    if let Some(patched) = &mut patched {
        let masked = patches.apply(masked, namespace).ok().flatten();
        let public = masked.as_ref().map_or(&Value::Null, |it| &it.body);
        (patched.sensitive).extend(mask::content_differing(&patched.body, public));
        patched.sensitive.sort();
        patched.sensitive.dedup();
    }
    Ok(patched)
}

/// Slips that a server would take, or would report in a misleading way.
pub(super) fn check_written(object: &Object) -> Result<(), Diagnostic> {
    for (field, text) in [
        ("kind", object.id.kind.as_str()),
        ("apiVersion", object.api_version()),
    ] {
        if text.contains(char::is_whitespace) {
            return Err(
                Diagnostic::error(format!("its `{field}`, {text:?}, has a space in it"))
                    .help("remove the space"),
            );
        }
    }
    check_decrypted(&object.body)
}

fn check_decrypted(value: &Value) -> Result<(), Diagnostic> {
    let Some(path) = find_ciphertext(value) else {
        return Ok(());
    };
    let subject = if path.is_empty() {
        "it".to_owned()
    } else {
        format!("`{path}`")
    };
    Err(Diagnostic::error(format!("{subject} is still encrypted by SOPS, and would reach the cluster so"))
        .help("name the whole encrypted file in `files` or `values_files`, or read it with `sops_decrypt_file`"))
}

/// A problem, and its remedy.
fn check(object: &Object) -> Result<(), (String, String)> {
    let id = &object.id;
    // A hook may have only the start of its name.
    let name = format!(
        "{}{}",
        id.name,
        if is_unnamed_hook(&object.body) {
            "0"
        } else {
            ""
        }
    );
    let as_label = || format!("use {}", Format::Name.description());
    let invalid_name = |remedy: String| Err(("its name is not valid".to_owned(), remedy));
    match (id.api_group.as_str(), id.kind.as_str()) {
        ("", "Namespace" | "Service") if !Format::Name.accepts(&id.name) => {
            return invalid_name(as_label());
        }
        ("" | "apps" | "batch" | "networking.k8s.io", kind)
            if kind != "IPAddress" && !names::is_subdomain(&name) =>
        {
            return invalid_name("use at most 253 lower-case letters, digits, `-` and `.`".into());
        }
        _ if id.name.contains(['/', '%']) || id.name == "." || id.name == ".." => {
            return invalid_name("a name holds no `/` or `%`".into());
        }
        _ => {}
    }
    if !id.namespace.is_empty() && !Format::Name.accepts(&id.namespace) {
        return Err(("its namespace is not valid".into(), as_label()));
    }
    let mut text_maps = vec!["/metadata/labels", "/metadata/annotations"];
    if id.is("", "ConfigMap") || id.is("", "Secret") {
        text_maps.extend(["/data", "/stringData"]);
    }
    for pointer in text_maps {
        let mut fields = object
            .body
            .pointer(pointer)
            .and_then(Value::as_object)
            .into_iter()
            .flatten();
        if let Some((key, _)) = fields.find(|(_, value)| !value.is_string() && !value.is_null()) {
            let field = pointer[1..].replace('/', ".");
            let remedy = "put it in quotes: YAML reads 1, yes and no as a number and booleans";
            return Err((
                format!("`{key}` in `{field}` is not a string"),
                remedy.into(),
            ));
        }
    }
    Ok(())
}
