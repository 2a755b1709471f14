//! `source = "terraform"`: a root module, with values for its variables.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value as Json};

use super::{Rendered, Request, Source};
use crate::catalog::{Files, Settings, for_each_text, resolve_path, shown_path, visible_files};
use crate::config::Value;
use crate::diagnostic::{Diagnostic, Diagnostics, MissingInput};
use crate::stack::inputs::{Inputs, no_such_path};
use crate::stack::model::{Module, OwnBackend};
use crate::stack::purpose::Part;
use crate::stack::terraform::Declarations;
use crate::stack::terraform::declarations::declared;

pub(super) const SOURCE: Source = Source {
    part: Part::Declaration,
    takes_stand_ins: false,
    refused_keys: &[
        "namespace",
        "patches",
        "outputs",
        "wait",
        "wait_for",
        "timeout",
        "ignore_fields",
        "rollback_on_failure",
        "restart_on_config_change",
        "ignore_checks",
    ],
    ..Source::new(render)
};

const EXTENSIONS: [&str; 4] = [".tf", ".tf.json", ".tofu", ".tofu.json"];
const STATE_FILE: &str = "terraform.tfstate";
/// The settings of Terraform's backends that say where a state is, as opposed to how to get at it.
const PLACE_KEYS: [&str; 16] = [
    "address",
    "bucket",
    "container_name",
    "endpoint",
    "endpoints",
    "hostname",
    "key",
    "namespace",
    "organization",
    "path",
    "prefix",
    "schema_name",
    "secret_suffix",
    "storage_account_name",
    "table_name",
    "workspaces",
];

fn render(request: &Request, found: &mut Diagnostics) -> Rendered {
    Rendered {
        module: read(request, found),
        ..Rendered::default()
    }
}

fn read(request: &Request, found: &mut Diagnostics) -> Option<Module> {
    let (settings, inputs) = (request.settings, request.cluster_inputs.inputs);
    let span = settings.place("path");
    if settings.values.get("path")?.is_unknown() && !request.has_mistakes {
        let late = Diagnostic::error("`path` must be known before anything is applied");
        found.push(late.label(span, "this uses an output"));
    }
    let (folder, _) = found.keep(inputs.locate(settings.text("path")?, span))?;
    let files = found.keep(root_files(&folder, inputs).map_err(|error| error.at(span)))?;
    let mut mistakes = Diagnostics::default();
    let declarations = declared(&files, inputs, &mut mistakes);
    found.keep(mistakes.or_value(()))?;
    if settings
        .values
        .get("backend_config")
        .and_then(Value::fields)
        .is_none_or(BTreeMap::is_empty)
    {
        found.keep(check_workspace(&folder).map_err(|error| error.at(span)))?;
    }
    let code = with_local_modules(&folder, files, inputs);
    let variables = variables(request, &folder, &declarations, found);
    let hides_values = variables.iter().any(|(name, it)| {
        it.contains_sensitive()
            || it.to_json().is_none()
            || declarations.sensitive_variables.contains(name)
    });
    Some(Module {
        read_files: hides_values.then(|| read_files(&folder, &code)),
        code,
        variables,
        output_names: declarations.outputs.iter().map(|it| it.0.clone()).collect(),
        earlier_state: Some(folder.join(STATE_FILE))
            .filter(|it| declarations.backend.is_none() && has_state(it)),
        backend: found.keep(backend(request, &folder, &declarations))?,
        folder,
    })
}

fn has_state(path: &Path) -> bool {
    let state = (std::fs::read(path).ok()).and_then(|it| serde_json::from_slice::<Json>(&it).ok());
    state.is_some_and(|it| !it["resources"][0].is_null())
}

/// stackctl uses the default workspace, whose state would be empty, so all would be made again.
fn check_workspace(folder: &Path) -> Result<(), Diagnostic> {
    let chosen = std::fs::read_to_string(folder.join(".terraform/environment")).unwrap_or_default();
    let states = visible_files(&folder.join("terraform.tfstate.d"), 2).unwrap_or_default();
    let local = states
        .iter()
        .find(|it| it.ends_with(STATE_FILE) && has_state(it));
    let local = local.and_then(|it| it.parent()?.file_name()?.to_str());
    match local.or(Some(chosen.trim()).filter(|it| !["", "default"].contains(it))) {
        None => Ok(()),
        Some(name) => Err(Diagnostic::error(format!("the module is used with the workspace `{name}`, and stackctl uses only the default one"))
            .help("give the module a `backend` block if it has none, and point `backend_config` at that workspace's state")),
    }
}

/// A hash of the files that the code reads by name, as with `templatefile`.
fn read_files(folder: &Path, code: &BTreeMap<String, String>) -> String {
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\b(?:template)?file\w*\(\s*"(?:\$\{path\.(\w+)\}/)?([^"$]+)""#)
            .expect("the pattern is fixed")
    });
    let hashes = code.iter().flat_map(|(path, text)| {
        CALL.captures_iter(text).filter_map(move |call| {
            let file = match call.get(1).is_some_and(|it| it.as_str() == "module") {
                true => folder.join(path).with_file_name(&call[2]),
                false => folder.join(&call[2]),
            };
            std::fs::read(file).ok().map(crate::hash::sha256)
        })
    });
    crate::hash::sha256(hashes.collect::<String>())
}

fn root_files(folder: &Path, inputs: &Inputs) -> Result<Files, Diagnostic> {
    if !folder.is_dir() {
        return Err(no_such_path("folder", folder));
    }
    let mut files = Files::new();
    for path in visible_files(folder, 1)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if EXTENSIONS.iter().any(|it| name.ends_with(it)) {
            files.insert(name.into_owned(), inputs.source(&path)?);
        }
    }
    if files.is_empty() {
        let empty = Diagnostic::error(format!("{} holds no Terraform file", shown_path(folder)));
        return Err(empty.help("set `path` to the folder of a root module"));
    }
    Ok(files)
}

/// Terraform reports a module that is missing or wrong.
fn with_local_modules(folder: &Path, files: Files, inputs: &Inputs) -> BTreeMap<String, String> {
    let (mut code, mut seen) = (BTreeMap::new(), BTreeSet::new());
    let mut pending = vec![(String::new(), files)];
    while let Some((prefix, files)) = pending.pop() {
        let sources = declared(&files, inputs, &mut Diagnostics::default()).module_sources;
        for source in sources.iter().filter(|it| it.starts_with('.')) {
            let prefix = format!("{prefix}{source}/");
            if let Ok(path) = folder.join(&prefix).canonicalize()
                && seen.insert(path.clone())
            {
                pending.extend(root_files(&path, inputs).map(|files| (prefix, files)));
            }
        }
        code.extend((files.iter()).map(|(name, it)| (format!("{prefix}{name}"), it.text.clone())));
    }
    code
}

/// All unknown if the setting as a whole is.
fn variables(
    request: &Request,
    folder: &Path,
    declared: &Declarations,
    found: &mut Diagnostics,
) -> BTreeMap<String, Value> {
    let (settings, secrets) = (request.settings, &request.cluster_inputs.inputs.secrets);
    let span = settings.place("variables");
    let given = match found.keep(object(settings, "variables")) {
        Some(Some(given)) => given,
        _ => {
            return (declared
                .variables
                .keys()
                .map(|it| (it.clone(), Value::unknown())))
            .collect();
        }
    };
    for (name, value) in &given {
        if !declared.variables.contains_key(name) {
            let unknown = Diagnostic::error(format!("the module has no variable `{name}`"));
            found.push(unknown.at(span).suggest(name, declared.variables.keys()));
        }
        if declared.sensitive_variables.contains(name) {
            for_each_text(value, &mut |text| secrets.add(text));
        }
    }
    let files = visible_files(folder, 1).unwrap_or_default();
    let has_values = |file: &PathBuf| {
        let name = file.to_string_lossy();
        let name = name.trim_end_matches(".json");
        name.ends_with("/terraform.tfvars") || name.ends_with(".auto.tfvars")
    };
    for name in (declared.required_variables.iter()).filter(|_| !files.iter().any(has_values)) {
        if !given.contains_key(name) && std::env::var_os(format!("TF_VAR_{name}")).is_none() {
            let missing = Diagnostic::error(format!("the module's variable `{name}` has no value"));
            let missing = missing
                .at(span)
                .label(declared.variables.get(name), "it has no default");
            found.push(
                missing
                    .help(format!("add `variables = {{ {name} = ... }}`"))
                    .lacking(MissingInput::Variable),
            );
        }
    }
    given
}

fn backend(
    request: &Request,
    folder: &Path,
    declared: &Declarations,
) -> Result<Option<OwnBackend>, Diagnostic> {
    let span = request.settings.place("backend_config");
    let config =
        object(request.settings, "backend_config")?.and_then(|it| Value::object(it).to_json());
    let mut config = match config {
        Some(Json::Object(config)) => config,
        _ if request.has_mistakes => Map::new(),
        _ => {
            let late =
                Diagnostic::error("`backend_config` must be known before anything is applied");
            return Err(late.label(span, "this uses an output"));
        }
    };
    let Some((kind, written)) = &declared.backend else {
        return match config.is_empty() {
            true => Ok(None),
            false => Err(Diagnostic::error(
                "`backend_config` has no use, as the module has no `backend` block",
            )
            .at(span)
            .help("leave it out, and the stack's backend holds the state")),
        };
    };
    let mut place = written.clone();
    place.extend(config.clone());
    place.retain(|key, _| PLACE_KEYS.contains(&key.as_str()));
    if kind == "local" {
        // Terraform runs in a copy of the folder, and the state must stay where it is.
        let path = place
            .get("path")
            .and_then(Json::as_str)
            .unwrap_or(STATE_FILE);
        let path = resolve_path(&folder.join(path).to_string_lossy(), span);
        if request
            .settings
            .text("path")
            .is_some_and(crate::fetch::is_git)
            && !place
                .get("path")
                .and_then(Json::as_str)
                .is_some_and(|it| it.starts_with('/'))
        {
            let lost = Diagnostic::error(
                "the module keeps its state in its own folder, which is only a download",
            );
            return Err(lost
                .at(span)
                .help("set `backend_config = { path = abspath(\"states/name.tfstate\") }`"));
        }
        let stack = resolve_path(".", span);
        let within = path.strip_prefix(stack).unwrap_or(&path);
        place = Map::from_iter([("path".to_owned(), within.to_string_lossy().into())]);
        config.insert("path".into(), path.to_string_lossy().into());
    }
    let place = place.iter().map(|(key, value)| match value.as_str() {
        Some(text) => format!("{key} = {}", crate::fetch::shown(text)),
        None => format!("{key} = {value}"),
    });
    Ok(Some(OwnBackend {
        kind: kind.clone(),
        config,
        place: format!(
            "the `{kind}` backend with {}",
            Vec::from_iter(place).join(", ")
        ),
    }))
}

/// Its fields, each as sensitive as the whole. `None` if it is unknown.
fn object(settings: &Settings, name: &str) -> Result<Option<BTreeMap<String, Value>>, Diagnostic> {
    let Some(value) = settings.values.get(name).filter(|it| !it.is_unknown()) else {
        return Ok(None);
    };
    if value.fields().is_none() && !value.is_null() {
        let error = Diagnostic::error(format!("`{name}` must be an object"));
        return Err(error.label(settings.place(name), format!("found {}", value.describe())));
    }
    let fields = value.fields().into_iter().flatten();
    Ok(Some(
        fields
            .map(|(key, it)| (key.clone(), it.clone().marked(value.sensitive)))
            .collect(),
    ))
}
