//! Writes a starter stack.

use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::catalog::{Catalog, Format, Kind, shown_path};
use crate::config;
use crate::embedded::ASSETS;
use crate::secrets::Secrets;

const STARTER: &str = "starter.hcl.tera";
const VARIABLES_FILE: &str = "stack.vars";

/// `config` is a folder, or the file to make. Returns the file.
pub(crate) fn init(platform: &str, config: &Path, secrets: &Secrets) -> Result<PathBuf> {
    let folder = Catalog::new(secrets).find(Kind::Platform, platform, None)?;
    let own_starter = folder.files.get("starter.hcl");
    let example = own_starter
        .or(folder.files.get("example.hcl"))
        .with_context(|| format!("the platform `{platform}` has no example.hcl to start from"))?;
    let is_file = config
        .extension()
        .is_some_and(|extension| extension == "hcl");
    let path = if is_file {
        config.to_owned()
    } else {
        config.join("stack.hcl")
    };
    let directory = config::folder_of(&path);
    fs::create_dir_all(directory)
        .with_context(|| format!("cannot create the folder {}", directory.display()))?;
    if let Some(present) = config::stack_paths(directory)?.first() {
        bail!(
            "{} exists already, so this folder has a stack; add to it, or choose another folder with --config",
            shown_path(present)
        );
    }

    let mut facts = tera::Context::new();
    facts.insert("name", &stack_name(directory));
    facts.insert(
        "version",
        concat!(
            env!("CARGO_PKG_VERSION_MAJOR"),
            ".",
            env!("CARGO_PKG_VERSION_MINOR")
        ),
    );
    facts.insert("has_own_starter", &own_starter.is_some());
    facts.insert("description", &folder.description);
    facts.insert("cluster", example.text.trim());
    facts.insert(
        "has_remote_state",
        &((folder.name != "local" || folder.path.is_some())
            && folder
                .files
                .keys()
                .any(|file| file.starts_with("terraform/"))),
    );
    let template = ASSETS
        .get_file(STARTER)
        .and_then(|file| file.contents_utf8())
        .context("the starter is missing")?;
    let text = tera::Tera::one_off(template, &facts, false)?;
    let written = fs::File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    ignore_variables_file(directory)?;
    Ok(shown_path(&path).into())
}

/// It is where secrets go. What the folder's `.gitignore` says already stays as it is.
pub(super) fn ignore_variables_file(directory: &Path) -> Result<()> {
    let path = directory.join(".gitignore");
    let append = || {
        let mut options = fs::File::options();
        let mut file = options.read(true).append(true).create(true).open(&path)?;
        let mut present = Vec::new();
        file.read_to_end(&mut present)?;
        let present = String::from_utf8_lossy(&present);
        if present.lines().any(|line| line.trim() == VARIABLES_FILE) {
            return Ok(());
        }
        let is_in_a_line = !present.is_empty() && !present.ends_with('\n');
        writeln!(
            file,
            "{}{VARIABLES_FILE}",
            if is_in_a_line { "\n" } else { "" }
        )
    };
    append().with_context(|| format!("cannot add {VARIABLES_FILE} to {}", path.display()))
}

/// The folder's name, as far as it makes a stack's name.
fn stack_name(directory: &Path) -> String {
    let directory = directory.canonicalize().unwrap_or_default();
    let name = directory
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let words: Vec<_> = name
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    Some(words.join("-"))
        .filter(|name| Format::Name.accepts(name))
        .unwrap_or("default".to_owned())
}
