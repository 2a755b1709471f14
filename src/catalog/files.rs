//! The files of a folder, whether it is compiled in or on disk.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use include_dir::Dir;
use walkdir::WalkDir;

use super::syntax::Block;
use crate::config::{self, File};
use crate::diagnostic::{Diagnostic, Diagnostics, Source, Span};
use crate::embedded::ASSETS;

/// By path within the folder.
pub type Files = BTreeMap<String, Arc<Source>>;

/// `shown_as` is the folder's place in the project, for messages.
pub(super) fn embedded(folder: &Dir, shown_as: &str) -> Files {
    let mut files = Files::new();
    let mut pending = vec![folder];
    while let Some(inner) = pending.pop() {
        pending.extend(inner.dirs());
        for file in inner.files() {
            let path = file.path().strip_prefix(folder.path());
            let path = path.unwrap_or(file.path()).to_string_lossy();
            let name = format!("<built in>/{shown_as}/{path}");
            let text = String::from_utf8_lossy(file.contents());
            files.insert(
                path.into(),
                Arc::new(Source::new(name, Path::new("."), text)),
            );
        }
    }
    files
}

/// A folder of `assets/`; empty if there is none.
pub(super) fn asset_folder(path: &str) -> Files {
    let folder = ASSETS.get_dir(path);
    folder.map_or_else(Files::new, |folder| {
        embedded(folder, &format!("assets/{path}"))
    })
}

/// Reads those that `wanted` accepts, by their path within the folder.
pub(super) fn on_disk(folder: &Path, wanted: impl Fn(&str) -> bool) -> Result<Files, Diagnostic> {
    let mut files = Files::new();
    for path in visible_files(folder, usize::MAX)? {
        let inner = path.strip_prefix(folder).unwrap_or(&path).to_string_lossy();
        if wanted(&inner) {
            files.insert(inner.into(), Arc::new(read_source(&path)?));
        }
    }
    Ok(files)
}

/// All files up to `depth` levels down, sorted, and without the hidden ones.
pub fn visible_files(folder: &Path, depth: usize) -> Result<Vec<PathBuf>, Diagnostic> {
    let walk = WalkDir::new(folder).follow_links(true).max_depth(depth);
    let is_hidden = |path: &Path| {
        path != folder
            && path
                .file_name()
                .is_some_and(|it| it.as_encoded_bytes().starts_with(b"."))
    };
    let visible =
        (walk.sort_by_file_name().into_iter()).filter_entry(|entry| !is_hidden(entry.path()));
    // An editor's lock file is a hidden link that leads nowhere.
    let visible = visible.filter(|it| {
        !it.as_ref()
            .is_err_and(|it| it.path().is_some_and(is_hidden))
    });
    let mut files = Vec::new();
    for entry in visible {
        let entry = entry.map_err(|error| {
            Diagnostic::error(format!("cannot read {}: {error}", shown_path(folder)))
        })?;
        if entry.file_type().is_file() {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

pub fn read_source(path: &Path) -> Result<Source, Diagnostic> {
    let folder = path.parent().unwrap_or(path);
    let is_data = |extension| ["yaml", "yml", "json"].map(OsStr::new).contains(&extension);
    let source = Source::new(shown_path(path), folder, config::read_text(path)?);
    // Manifests and values hold secrets that nothing marks as such.
    Ok(source.confidential_if(path.extension().is_none_or(is_data)))
}

/// The path as the user would type it: from the working directory, if it is inside that.
pub fn shown_path(path: &Path) -> String {
    let working_directory = std::env::current_dir().unwrap_or_default();
    let inside = path.strip_prefix(working_directory).ok();
    let inside = inside.filter(|inside| !inside.as_os_str().is_empty());
    inside.unwrap_or(path).display().to_string()
}

pub fn parse_hcl(source: &Source) -> Result<Block, Diagnostics> {
    let copy = Source::new(&source.name, &source.directory, &source.text);
    Ok(Block::from_file(File::parse(copy)?))
}

pub(super) fn shared_settings(
    name: &str,
    included_at: Option<&Span>,
) -> Result<Block, Diagnostics> {
    let files = asset_folder("settings");
    let source = files.get(&format!("{name}.hcl")).ok_or_else(|| {
        Diagnostic::error(format!("there are no shared settings named `{name}`"))
            .at(included_at)
            .suggest(
                name,
                files.keys().filter_map(|file| file.strip_suffix(".hcl")),
            )
            .help("correct the name, or take it out of `include`")
    })?;
    parse_hcl(source)
}
