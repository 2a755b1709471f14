//! `source = "kustomize"`: the objects that an overlay builds.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use serde_json::Value;

use super::{Rendered, Request, Source};
use crate::catalog::shown_path;
use crate::diagnostic::{Diagnostic, Diagnostics, MissingInput, Span};
use crate::fetch::{self, Additions, Overlay};
use crate::object::{self, Object, mask};
use crate::secrets::origin;
use crate::stack::inputs::{Inputs, no_such_path};
use crate::stack::purpose::Purpose;

pub(super) const SOURCE: Source = Source::new(render);

fn render(request: &Request, found: &mut Diagnostics) -> Rendered {
    let (settings, inputs) = (request.settings, request.cluster_inputs.inputs);
    let span = settings.place("path");
    let mut rendered = Rendered {
        is_partial: true,
        ..Rendered::default()
    };
    let Some(written) = settings.text("path") else {
        return rendered;
    };
    let mut problems = Diagnostics::default();
    let Some(additions) = problems.keep(additions(request, written)).flatten() else {
        found.extend(problems);
        return rendered;
    };
    let overlay = gather(written, additions, span, inputs, &mut problems);
    rendered.overlay_digest = overlay.as_ref().map(|it| it.stored_digest.clone());
    // With no key, kustomize can still check all the rest.
    let lacks_only_keys = (problems.iter()).all(|problem| problem.lacks == Some(MissingInput::Key));
    let can_build = |overlay: &Rc<Overlay>| match inputs.purpose {
        Purpose::Change | Purpose::Rehearse | Purpose::Earlier | Purpose::Check
            if !problems.has_errors() =>
        {
            true
        }
        Purpose::Check => lacks_only_keys && !overlay.is_opaque,
        _ => false,
    };
    if let Some(overlay) = overlay.filter(can_build)
        && let Some(objects) = problems.keep(traced_objects(&overlay, inputs))
        && !problems.has_errors()
    {
        if objects.is_empty() {
            problems.push(
                Diagnostic::warning(format!("{} builds no object", overlay.name))
                    .help("an apply with --prune, or a yes at the prompt, deletes the objects that it built before"),
            );
        }
        rendered.add(objects, &overlay.name);
        rendered.is_partial = false;
    }
    found.extend(problems.into_iter().map(|problem| problem.at(span)));
    rendered
}

/// `None` while one is unknown.
fn additions(request: &Request, path: &str) -> Result<Option<Additions>, Diagnostic> {
    let (settings, inputs) = (request.settings, request.cluster_inputs.inputs);
    let known = |name: &str| settings.values.get(name)?.to_json();
    let (Some(namespace), Some(written)) =
        (known("target_namespace"), known("kustomize_components"))
    else {
        return Ok(None);
    };
    let (span, mut components) = (settings.place("kustomize_components"), Vec::new());
    for written in written
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
    {
        // Flux starts from the overlay's folder, and every other path of a stack from its file.
        let from_overlay =
            fetch::normalized(&inputs.locate(path, settings.place("path"))?.0.join(written));
        components.push(match from_overlay.exists() {
            true => written.to_owned(),
            false => {
                let (folder, _) = inputs.locate(written, span)?;
                let real = folder
                    .canonicalize()
                    .map_err(|_| no_such_path("folder", &folder).at(span))?;
                real.display().to_string()
            }
        });
    }
    let namespace = namespace.as_str().map(str::to_owned);
    Ok(Some(Additions {
        namespace,
        components,
    }))
}

fn gather(
    written: &str,
    additions: Additions,
    span: &Span,
    inputs: &Inputs,
    found: &mut Diagnostics,
) -> Option<Rc<Overlay>> {
    let (path, name) = found.keep(inputs.locate(written, span))?;
    let key = (path.clone(), additions);
    if let Some((overlay, problems)) = inputs.overlays.borrow().get(&key) {
        found.extend(problems.clone());
        return Some(overlay.clone());
    }
    found.keep(check_folder(written, &path))?;
    let overlay = Rc::new(Overlay::gather(&path, &name, &key.1, &inputs.store, found));
    if !overlay.has_remotes {
        inputs
            .overlays
            .borrow_mut()
            .insert(key, (overlay.clone(), found.clone()));
    }
    Some(overlay)
}

fn check_folder(written: &str, path: &Path) -> Result<(), Diagnostic> {
    match path.exists() {
        true if path.is_dir() => Ok(()),
        true => Err(Diagnostic::error(format!("{} is a file", shown_path(path)))
            .help("set `path` to the folder that holds the kustomization")),
        false if fetch::is_url(written) || written.contains("?ref=") => {
            Err(Diagnostic::error("`path` takes a folder, or a git address")
                .help("write `git::https://example.com/repository.git//folder?ref=v1`"))
        }
        false => Err(no_such_path("folder", path)),
    }
}

/// They note which fields depend on a secret.
fn traced_objects(overlay: &Rc<Overlay>, inputs: &Inputs) -> Result<Vec<Object>, Diagnostics> {
    let real = objects(overlay, inputs).map(|all| all.to_vec());
    let Some(stand_in) = &overlay.stand_in else {
        return Ok(real?);
    };
    let stand_in = objects(stand_in, inputs);
    let errors = [real.as_ref().err(), stand_in.as_ref().err()];
    let mut lacking = Diagnostics::default();
    let errors = errors.into_iter().flatten();
    lacking.extend(errors.filter(|error| error.lacks.is_some()).cloned());
    lacking.or_value(())?;
    let mut real = real.map_err(|mut error| {
        let said = stand_in.as_ref().err().map_or("", |it| &it.message);
        let public = format!("cannot build {}: kustomize: {said}", overlay.name);
        match origin::mask_words(&mut error, &public) {
            true => error.help("this message may quote a decrypted value; to see it, run `kustomize build` on a decrypted copy"),
            false => error,
        }
    })?;
    let stand_in = stand_in.ok().map(|all| with_hashes_of(&real, &all));
    mask::trace(&mut real, stand_in.as_deref(), &inputs.secrets);
    Ok(real)
}

/// A generated name ends in a hash of the object's data. That must not hide the name, and all that refer to it.
fn with_hashes_of(real: &[Object], stand_ins: &[Object]) -> Vec<Object> {
    let generated: HashMap<_, _> = real.iter().filter_map(by_stem).collect();
    let pairs = stand_ins.iter().filter_map(by_stem);
    let names: HashMap<_, _> = pairs
        .filter_map(|(stem, name)| Some((name, *generated.get(&stem)?)))
        .filter(|(name, _)| real.iter().all(|object| object.id.name != *name))
        .collect();
    let renamed = |object: &Object| {
        let mut body = Value::clone(&object.body);
        rename(&mut body, &names);
        Object::new(body).ok()
    };
    stand_ins.iter().filter_map(renamed).collect()
}

/// A generated object's identity without the hash, and its whole name.
fn by_stem(object: &Object) -> Option<([&str; 3], &str)> {
    const HASH_LENGTH: usize = 10;
    const HASH_LETTERS: &str = "2456789bcdfghkmt";
    let id = &object.id;
    let (stem, hash) = id.name.rsplit_once('-')?;
    let is_hash = hash.len() == HASH_LENGTH && hash.chars().all(|it| HASH_LETTERS.contains(it));
    is_hash.then_some(([&id.kind, &id.namespace, stem], &id.name))
}

fn rename(value: &mut Value, names: &HashMap<&str, &str>) {
    match value {
        Value::String(text) => {
            if let Some(name) = names.get(text.as_str()) {
                *text = name.to_string();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| rename(item, names)),
        Value::Object(fields) => fields.values_mut().for_each(|field| rename(field, names)),
        _ => {}
    }
}

fn objects(overlay: &Rc<Overlay>, inputs: &Inputs) -> Result<Rc<Vec<Object>>, Diagnostic> {
    let yaml = inputs.store.built(overlay)?;
    inputs.built.get(&yaml, || {
        object::parse(&yaml).map_err(|error| {
            Diagnostic::error(format!("in what {} builds, {error:#}", overlay.name))
        })
    })
}
