//! Reading the user's files.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hcl::edit::structure::Body;

use super::limits::{LARGEST_FILE, MEBIBYTE};
use super::syntax;
use crate::diagnostic::{Diagnostic, Diagnostics, Source};

#[derive(Clone)]
pub struct File {
    pub source: Arc<Source>,
    pub body: Body,
}

impl File {
    pub fn read(path: &Path) -> Result<Self, Diagnostics> {
        Self::parse(source_of(path, read_text(path)?))
    }

    pub fn parse(source: Source) -> Result<Self, Diagnostics> {
        let source = Arc::new(source);
        let body = syntax::parse_body(&source)?;
        Ok(Self { source, body })
    }
}

pub(super) fn source_of(path: &Path, text: String) -> Source {
    let name = path.strip_prefix(".").unwrap_or(path).display().to_string();
    Source::new(name, folder_of(path), text)
}

pub fn folder_of(file: &Path) -> &Path {
    let parent = file
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

/// One file, or the `*.hcl` and `*.lokocfg` files of a folder in the order of their names.
pub fn stack_files(path: &Path) -> Result<Vec<File>, Diagnostics> {
    if !path.is_dir() {
        return Ok(vec![File::read(path)?]);
    }
    let mut diagnostics = Diagnostics::default();
    let files = stack_paths(path)?
        .iter()
        .filter_map(|path| diagnostics.keep(File::read(path)))
        .collect();
    diagnostics.or_value(files)
}

pub fn stack_paths(path: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    let mut paths = std::fs::read_dir(path)
        .and_then(|entries| {
            entries
                .map(|entry| Ok(entry?.path()))
                .collect::<Result<Vec<_>, _>>()
        })
        .map_err(|error| unreadable(path, &error))?;
    paths.retain(|path| is_stack_file(path) && !path.is_dir());
    paths.sort();
    Ok(paths)
}

/// By its name alone.
pub fn is_stack_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    (name.ends_with(".hcl") || name.ends_with(".lokocfg")) && !name.starts_with('.')
}

/// UTF-8 text, without a byte-order mark and with Unix line endings.
pub fn read_text(path: &Path) -> Result<String, Diagnostic> {
    let text = read_exact_text(path)?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

pub(super) fn read_exact_text(path: &Path) -> Result<String, Diagnostic> {
    String::from_utf8(read_bytes(path)?).map_err(|error| {
        let bytes = error.as_bytes();
        let cause = match encoding_rs::Encoding::for_bom(bytes) {
            Some((encoding, _)) if encoding != encoding_rs::UTF_8 => {
                format!("it is {}", encoding.name())
            }
            _ => {
                let valid = bytes.iter().take(error.utf8_error().valid_up_to());
                format!(
                    "line {} has another encoding",
                    valid.filter(|byte| **byte == b'\n').count() + 1
                )
            }
        };
        Diagnostic::error(format!("{} is not UTF-8 text: {cause}", path.display()))
            .help("save it as UTF-8")
    })
}

pub fn read_bytes(path: &Path) -> Result<Vec<u8>, Diagnostic> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(path, &error))?;
    if bytes.len() > LARGEST_FILE {
        let limit = LARGEST_FILE / MEBIBYTE;
        let message = format!("{} is too large: the limit is {limit} MiB", path.display());
        return Err(Diagnostic::error(message).help("split it into several files"));
    }
    check_not_lfs_pointer(path, &bytes)?;
    Ok(bytes)
}

/// Where git-lfs is not set up, git checks out a pointer in place of a large file.
pub fn check_not_lfs_pointer(path: &Path, content: &[u8]) -> Result<(), Diagnostic> {
    const LARGEST: usize = 1024;
    let is_pointer = content.len() < LARGEST
        && content.starts_with(b"version https://git-lfs.github.com/spec/")
        && String::from_utf8_lossy(content).contains("\noid sha256:");
    if !is_pointer {
        return Ok(());
    }
    let path = path.display();
    Err(Diagnostic::error(format!("{path} is a git LFS pointer, and not the file that it stands for"))
        .help("install git-lfs and run `git lfs install`; then run `git lfs pull` in your own checkout, or `stackctl lock --upgrade` for a pinned source"))
}

fn unreadable(path: &Path, error: &std::io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot read {}: {error}", path.display()))
}
