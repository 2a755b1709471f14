//! Paths, files, stored secrets and templates.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Call, Function, Reads, function};
use crate::config::failure::{Failure, Outcome};
use crate::config::file::{read_bytes, read_exact_text};
use crate::config::{Encrypted, Type, Value, read_secret};
use crate::diagnostic::Source;

pub(super) const FUNCTIONS: &[Function] = &[
    function("abspath(path)", abspath),
    function("basename(path)", basename),
    function("dirname(path)", |call| {
        let path = call.string(0)?;
        Ok(clean(&path[..path.rfind('/').map_or(0, |slash| slash + 1)]).into())
    }),
    function("pathexpand(path)", |call| Ok(expanded(call)?.into())),
    function("file(path)", |call| Ok(text(call)?.into())),
    function("sops_decrypt_file(path)", sops_decrypt_file),
    function("secret(address)", secret),
    function("fileexists(path)", fileexists),
    function("fileset(folder, pattern)", fileset),
    function("templatefile(path, variables)", |call| {
        template(call, call.string(0), text)
    })
    .reading(Reads::Structure),
    function("templatestring(template, variables)", |call| {
        template(call, Ok("the template".to_owned()), |call| call.string(0))
    })
    .reading(Reads::Structure),
];

/// The first argument, with a leading `~` replaced by the home folder.
fn expanded(call: &Call) -> Outcome<String> {
    let path = call.string(0)?;
    match path.strip_prefix('~') {
        None => Ok(path),
        Some(rest) if rest.is_empty() || rest.starts_with('/') => {
            let home = dirs::home_dir()
                .ok_or_else(|| call.refuse(0, "the home folder is not known; set HOME"))?;
            Ok(clean(&format!("{}{rest}", home.display())))
        }
        Some(_) => Err(call.refuse(0, "only your own home folder can be written with `~`")),
    }
}

fn located(call: &Call) -> Outcome<PathBuf> {
    Ok(call.evaluator.source.directory.join(expanded(call)?))
}

/// A pipe or a device might never end, or give something else the second time.
fn regular_file(call: &Call) -> Outcome<PathBuf> {
    let path = located(call)?;
    match path.exists() && !path.is_file() {
        true => Err(call.refuse(0, format!("{} is not a regular file", path.display()))),
        false => Ok(path),
    }
}

fn text(call: &Call) -> Outcome<String> {
    Ok(read_exact_text(&regular_file(call)?)?)
}

fn sops_decrypt_file(call: &Call) -> Outcome {
    let name = call.string(0)?;
    let file = Encrypted::detect(&name, &text(call)?).ok_or_else(|| {
        call.refuse(
            0,
            format!("SOPS has not encrypted {name}; read it with `file`"),
        )
    })?;
    // `try` must not take a missing key for a reason to use its fallback.
    let plain = call
        .evaluator
        .scope
        .vault
        .text(&file)
        .map_err(Failure::unavailable)?;
    Ok(Value::from(plain).marked(true))
}

fn secret(call: &Call) -> Outcome {
    let secret = read_secret(&call.string(0)?, &call.evaluator.scope.vault);
    // `try` must not take a store that is down for a reason to use its fallback.
    let secret = Value::from(secret.map_err(Failure::unavailable)?).marked(true);
    call.evaluator.scope.keep_secret(&secret);
    Ok(secret)
}

pub(super) fn bytes(call: &Call) -> Outcome<Vec<u8>> {
    let bytes = read_bytes(&regular_file(call)?)?;
    call.evaluator.budget.spend(bytes.len())?;
    Ok(bytes)
}

/// Resolves `.` and `..` without looking at the disk.
fn clean(path: &str) -> String {
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => _ = parts.pop(),
            ".." if !root.is_empty() => {}
            _ => parts.push(part),
        }
    }
    Some(format!("{root}{}", parts.join("/")))
        .filter(|path| !path.is_empty())
        .unwrap_or(".".to_owned())
}

fn abspath(call: &Call) -> Outcome {
    let path = Path::new(".")
        .join(&call.evaluator.source.directory)
        .join(call.string(0)?);
    let absolute = std::path::absolute(path).map_err(|error| call.refuse(0, error))?;
    Ok(clean(&absolute.to_string_lossy()).into())
}

fn basename(call: &Call) -> Outcome {
    let path = call.string(0)?;
    let fallback = if path.is_empty() { "." } else { "/" };
    Ok(path
        .rsplit('/')
        .find(|part| !part.is_empty())
        .unwrap_or(fallback)
        .into())
}

fn fileexists(call: &Call) -> Outcome {
    Ok(regular_file(call)?
        .try_exists()
        .map_err(|error| call.refuse(0, error))?
        .into())
}

fn fileset(call: &Call) -> Outcome {
    /// Looking at a folder's entry costs about as much as this many bytes of other work.
    const ENTRY_WEIGHT: usize = 2048;
    let (folder, pattern) = (located(call)?, clean(&format!("./{}", call.string(1)?)));
    let glob = globset::GlobBuilder::new(&pattern)
        .literal_separator(true)
        .empty_alternates(true)
        .build();
    let glob = glob
        .and_then(|glob| globset::GlobSet::builder().add(glob).build())
        .map_err(|error| call.refuse(1, error))?;
    let fixed: PathBuf = pattern
        .split('/')
        .take_while(|part| !part.contains(['*', '?', '[', '{', '\\']))
        .collect();
    let depth = if pattern.contains("**") {
        usize::MAX
    } else {
        pattern.split('/').count() - fixed.iter().count()
    };
    let start = folder.join(fixed.components().as_path());
    let mut found = Vec::new();
    for entry in walkdir::WalkDir::new(start.components().as_path())
        .follow_links(true)
        .max_depth(depth)
    {
        call.evaluator.budget.spend(ENTRY_WEIGHT)?;
        let entry = match entry {
            Err(error)
                if error
                    .io_error()
                    .is_some_and(|error| error.kind() == std::io::ErrorKind::NotFound) =>
            {
                continue;
            }
            entry => entry.map_err(|error| call.refuse(0, error))?,
        };
        let relative = entry.path().strip_prefix(&folder).unwrap_or(entry.path());
        if entry.file_type().is_file() && glob.is_match(relative) {
            found.push(relative.to_string_lossy().as_ref().into());
        }
    }
    Ok(Value::set(&Type::String, found))
}

fn template(call: &Call, name: Outcome<String>, read: fn(&Call) -> Outcome<String>) -> Outcome {
    let variables: BTreeMap<_, _> = (call.fields(1)?.iter())
        .map(|(name, value)| (name.clone(), value.clone().marked(call.value(1).sensitive)))
        .collect();
    if let Some(name) = variables
        .keys()
        .find(|name| hcl::edit::Ident::try_new(name.as_str()).is_err())
    {
        return Err(call.refuse(
            1,
            format!("{name:?} can't be a template's variable: it must be a name such as `a_1`"),
        ));
    }
    let text = read(call)?;
    let directory = &call.evaluator.source.directory;
    let source = Source::new(name?, directory, text.trim_start_matches('\u{feff}'))
        .confidential_if(call.value(0).sensitive);
    let rendered = call.evaluator.template_source(source, &variables);
    rendered.map_err(|mut failure| {
        for mut error in std::mem::take(&mut failure.diagnostics) {
            // Of templates within templates, the outermost call is the one to show.
            error.labels.truncate(1);
            failure
                .diagnostics
                .push(error.label(&call.value(0).span, "in this template"));
        }
        failure
    })
}
