//! The files that a stack refers to. Each is found, read and parsed once, however many clusters use it.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use globset::GlobBuilder;

use super::purpose::Purpose;
use super::recorded::Recollection;
use super::terraform::Declarations;
use super::values::Layer;
use crate::catalog::{
    Cache, Catalog, Dialect, Files, Folder, Kind, Nested, Placed, Reader, Templates, alternatives,
    read_source, resolve_path, shown_path, visible_files,
};
use crate::config::{self, Scope};
use crate::diagnostic::{Diagnostic, Diagnostics, Source, Span};
use crate::fetch::{self, Additions, Asker, GitAddress, LocalChart, Overlay, Store};
use crate::object::Object;
use crate::secrets::Secrets;

pub(super) const ADDRESS_KEYS: [&str; 6] = [
    "source",
    "chart",
    "repository",
    "path",
    "files",
    "values_files",
];
const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// A file that a pattern stands for.
#[derive(Clone)]
pub struct Matched {
    pub path: PathBuf,
    /// Its path within the folder that was named, or else its file name.
    pub name: String,
}

type Gathered = (Rc<Overlay>, Diagnostics);

pub struct Inputs {
    pub catalog: Catalog,
    pub secrets: Secrets,
    pub store: Rc<Store>,
    pub purpose: Purpose,
    pub included_sets: RefCell<HashSet<String>>,
    /// By the source, all of which live as long as this does.
    pub manifests: Cache<*const Source, Vec<Object>>,
    pub values: Cache<*const Source, Vec<Layer>>,
    templates: Cache<*const Source, Templates>,
    pub charts: Cache<PathBuf, LocalChart, Diagnostic>,
    /// Those with no remote parts, each with what was found in it.
    pub overlays: RefCell<HashMap<(PathBuf, Additions), Gathered>>,
    /// By what kustomize printed.
    pub built: Cache<Rc<str>, Vec<Object>, Diagnostic>,
    /// By the file's text.
    pub declarations: Cache<String, Declarations>,
    /// The files that the present component has read.
    pub read: RefCell<Vec<Arc<Source>>>,
    /// What the clusters that have been looked at have stored, by name.
    pub recollections: RefCell<HashMap<String, Recollection>>,
    cluster: RefCell<String>,
    sources: Cache<PathBuf, Arc<Source>, Diagnostic>,
    matches: Cache<(PathBuf, &'static [&'static str]), Vec<Matched>, Diagnostic>,
}

impl Inputs {
    pub fn new(purpose: Purpose, store: &Rc<Store>, secrets: &Secrets) -> Self {
        Self {
            catalog: Catalog::with_scope(Scope::with_vault(secrets, &store.vault)),
            store: store.clone(),
            purpose,
            read: RefCell::default(),
            recollections: RefCell::default(),
            cluster: RefCell::default(),
            overlays: RefCell::default(),
            built: Cache::default(),
            secrets: secrets.clone(),
            included_sets: RefCell::default(),
            manifests: Cache::default(),
            values: Cache::default(),
            templates: Cache::default(),
            charts: Cache::default(),
            declarations: Cache::default(),
            sources: Cache::default(),
            matches: Cache::default(),
        }
    }

    pub fn reader<'a>(&'a self, scope: &'a Scope, subject: &'a str) -> Reader<'a> {
        Reader {
            scope,
            secrets: &self.secrets,
            subject,
            recorded: None,
        }
    }

    pub fn recollection(&self, cluster: &str) -> Recollection {
        let all = self.recollections.borrow();
        all.get(cluster).cloned().unwrap_or_default()
    }

    /// What is fetched from here on has this cluster's pins.
    pub fn enter_cluster(&self, name: &str) {
        self.cluster.replace(name.to_owned());
        self.store.asked_by(Asker {
            cluster: name.to_owned(),
            ..Asker::default()
        });
    }

    pub fn enter_component(&self, name: &str, block: &Nested) {
        self.read.take();
        let addresses = ADDRESS_KEYS.iter().filter_map(|key| block.peek(key));
        let mut computed =
            addresses.filter(|entry| !entry.code().is_some_and(|code| code.is_literal()));
        self.store.asked_by(Asker {
            cluster: self.cluster.borrow().clone(),
            component: Some(name.to_owned()),
            has_secret_address: computed.any(|entry| {
                entry
                    .evaluate()
                    .is_ok_and(|value| value.contains_sensitive())
            }),
        });
    }

    /// Where a path or a git address leads on this machine, and what messages call it.
    pub fn locate(&self, written: &str, span: &Span) -> Result<(PathBuf, String), Diagnostic> {
        if !fetch::is_git(written) {
            let path = resolve_path(written, span);
            let shown = shown_path(&path);
            return Ok((path, shown));
        }
        let address = GitAddress::parse(written, &span.source.directory);
        let address = address.map_err(|error| Diagnostic::error(error.to_string()).at(span))?;
        let path = self
            .store
            .folder(&address)
            .map_err(|error| error.at(span))?;
        Ok((path, address.shown()))
    }

    /// A platform's or a component's, and the name for it in plans and records.
    pub fn folder(
        &self,
        kind: Kind,
        written: &str,
        span: &Span,
    ) -> Result<(Rc<Folder>, String), Diagnostics> {
        if fetch::is_git(written) {
            let (path, shown) = self.locate(written, span)?;
            return Ok((
                self.catalog
                    .find(kind, &path.to_string_lossy(), Some(span))?,
                shown,
            ));
        }
        if fetch::is_url(written) {
            let error = Diagnostic::error(format!(
                "a {}'s folder cannot come from a plain URL",
                kind.noun()
            ));
            return Err(error
                .at(span)
                .help("write `git::https://example.com/repository.git//folder?ref=v1`")
                .into());
        }
        let folder = self.catalog.find(kind, written, Some(span))?;
        let name = folder
            .path
            .as_ref()
            .map_or(folder.name.as_str(), |_| written)
            .to_owned();
        Ok((folder, name))
    }

    pub fn source(&self, path: &Path) -> Result<Arc<Source>, Diagnostic> {
        let source = self.sources.get(path, || read_source(path).map(Arc::new))?;
        self.read.borrow_mut().push(Arc::clone(&source));
        Ok(Arc::clone(&source))
    }

    pub fn template(&self, source: &Arc<Source>) -> Result<Rc<Templates>, Diagnostics> {
        self.templates.get(&Arc::as_ptr(source), || {
            let files = Files::from([(source.name.clone(), source.clone())]);
            Ok(Templates::compile(&files, Dialect::Yaml)?)
        })
    }

    /// The files that paths, globs, folders and addresses stand for, each once. From a folder come those with
    /// one of `extensions`.
    pub fn expand(
        &self,
        patterns: &Placed<Vec<String>>,
        extensions: &'static [&'static str],
        found: &mut Diagnostics,
    ) -> Vec<Matched> {
        let mut seen = HashSet::new();
        let mut files = Vec::new();
        for pattern in &patterns.value {
            let matches = self.matches(pattern, &patterns.span, extensions);
            if let Some(matches) = found.keep(matches) {
                let new = matches.iter().filter(|file| seen.insert(file.path.clone()));
                files.extend(new.cloned());
            }
        }
        files
    }

    fn matches(
        &self,
        pattern: &str,
        span: &Span,
        extensions: &'static [&'static str],
    ) -> Result<Rc<Vec<Matched>>, Diagnostic> {
        if fetch::is_url(pattern) {
            return Ok(vec![self.download(pattern).map_err(|error| error.at(span))?].into());
        }
        let key = (self.locate(pattern, span)?.0, extensions);
        (self
            .matches
            .get(&key, || matches(pattern, &key.0, span, extensions)))
        .map_err(|error| error.at(span))
    }

    fn download(&self, url: &str) -> Result<Matched, Diagnostic> {
        let (path, shown) = (self.store.file(url)?, fetch::shown(url));
        // Messages name it by its URL, and not by its place in the cache.
        let source = || {
            Ok(Source::new(&shown, &path, config::read_text(&path)?)
                .confidential_if(true)
                .into())
        };
        self.sources.get(&path, source)?;
        let name = shown.rsplit('/').next().unwrap_or_default().to_owned();
        Ok(Matched { path, name })
    }
}

fn matches(
    pattern: &str,
    path: &Path,
    span: &Span,
    extensions: &[&str],
) -> Result<Vec<Matched>, Diagnostic> {
    let is_wanted = |file: &PathBuf| {
        let name = file.to_string_lossy();
        extensions.iter().any(|extension| name.ends_with(extension))
    };
    let named_within = |folder: Option<&Path>, path: PathBuf| {
        let folder = folder.or(path.parent()).unwrap_or(&path);
        let name = path.strip_prefix(folder).unwrap_or(&path);
        let name = name.to_string_lossy().into_owned();
        Matched { path, name }
    };
    if pattern.is_empty() {
        return Err(Diagnostic::error("an empty string names no file"));
    }
    if path.is_dir() {
        let mut files = visible_files(path, usize::MAX)?;
        files.retain(is_wanted);
        if files.is_empty() {
            let (shown, extensions) = (shown_path(path), alternatives(extensions));
            return Err(Diagnostic::error(format!(
                "the folder {shown} holds no {extensions} file"
            )));
        }
        return Ok((files.into_iter().map(|file| named_within(Some(path), file))).collect());
    }
    if path.exists() {
        return Ok(vec![named_within(None, path.to_owned())]);
    }
    let Some(first_wildcard) = pattern.find(WILDCARDS) else {
        return Err(no_such_path("file or folder", path));
    };
    let (base, glob) = pattern.split_at(
        pattern[..first_wildcard]
            .rfind('/')
            .map_or(0, |slash| slash + 1),
    );
    let base = resolve_path(base, span);
    let matcher = (GlobBuilder::new(glob).literal_separator(true).build())
        .map_err(|error| Diagnostic::error(format!("`{pattern}` is not a glob: {}", error.kind())))?
        .compile_matcher();
    let depth = match glob.contains("**") {
        true => usize::MAX,
        false => glob.split('/').count(),
    };
    let mut files = match base.is_dir() {
        true => visible_files(&base, depth)?,
        false => Vec::new(),
    };
    files.retain(|file| {
        file.strip_prefix(&base)
            .is_ok_and(|inner| matcher.is_match(inner))
            && (!glob.ends_with('*') || is_wanted(file))
    });
    if files.is_empty() {
        return Err(Diagnostic::error(format!("`{pattern}` matches no file"))
            .help(format!("it was looked for in {}", base.display())));
    }
    Ok((files.into_iter().map(|file| named_within(None, file))).collect())
}

/// Suggests a name from the folder where it should be.
pub(super) fn no_such_path(what: &str, path: &Path) -> Diagnostic {
    let error = Diagnostic::error(format!("there is no {what} {}", shown_path(path)));
    let written = path.file_name().unwrap_or_default().to_string_lossy();
    let neighbours = path.parent().and_then(|folder| folder.read_dir().ok());
    let near = (neighbours.into_iter().flatten().flatten())
        .map(|neighbour| neighbour.file_name().to_string_lossy().into_owned())
        .filter(|name| crate::catalog::is_near(&written, name));
    (error.suggest(&written, near)).help("a relative path starts at the file that holds it")
}
