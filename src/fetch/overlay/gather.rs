//! Follows a kustomization to every file that it names.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::{Additions, Decrypted, NAMES, Overlay};
use crate::catalog::{shown_path, visible_files};
use crate::config::{self, Encrypted};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fetch::{GitAddress, Store, address, git};
use crate::{json, yaml};

#[derive(Clone, Copy, PartialEq)]
enum Holds {
    /// Files of objects, or other kustomizations.
    Resources,
    /// The same, but their objects configure kustomize's plugins, and may name more files.
    Plugins,
    File,
    /// `path` or `key=path`, of a file that kustomize takes whole and does not read.
    KeyedFile,
}

/// The fields of a kustomization that name files. Lists on the way are gone through.
const FIELDS: [(&str, Holds); 19] = [
    ("resources", Holds::Resources),
    ("bases", Holds::Resources),
    ("components", Holds::Resources),
    ("generators", Holds::Plugins),
    ("transformers", Holds::Plugins),
    ("validators", Holds::Plugins),
    ("crds", Holds::File),
    ("configurations", Holds::File),
    ("openapi.path", Holds::File),
    ("patches.path", Holds::File),
    ("patchesJson6902.path", Holds::File),
    ("patchesStrategicMerge", Holds::File),
    ("replacements.path", Holds::File),
    ("configMapGenerator.env", Holds::File),
    ("configMapGenerator.envs", Holds::File),
    ("configMapGenerator.files", Holds::KeyedFile),
    ("secretGenerator.env", Holds::File),
    ("secretGenerator.envs", Holds::File),
    ("secretGenerator.files", Holds::KeyedFile),
];

/// The same, for the configuration of a built-in plugin.
const PLUGIN_FIELDS: [&str; 7] = [
    "path",
    "paths",
    "env",
    "envs",
    "files",
    "replacements.path",
    "targetFilePath",
];

struct Gatherer<'a> {
    store: &'a Store,
    additions: &'a Additions,
    overlay: Overlay,
    visited: HashSet<PathBuf>,
    found: &'a mut Diagnostics,
}

/// The kustomization that is being read.
#[derive(Clone, Copy)]
struct Within<'a> {
    folder: &'a Path,
    /// If its resources configure plugins: the folder where their paths start.
    plugins_of: Option<&'a Path>,
}

impl Overlay {
    /// A file that cannot be decrypted is reported, and taken as it is.
    pub fn gather(
        folder: &Path,
        name: &str,
        additions: &Additions,
        store: &Store,
        found: &mut Diagnostics,
    ) -> Self {
        let root = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        let overlay = Self {
            name: name.to_owned(),
            has_remotes: false,
            is_opaque: false,
            stored_digest: String::new(),
            digest: String::new(),
            root: root.clone(),
            files: Default::default(),
            decrypted: Default::default(),
            stand_in: None,
        };
        let mut gatherer = Gatherer {
            store,
            additions,
            overlay,
            visited: HashSet::new(),
            found,
        };
        let outcome = gatherer.kustomization(Within {
            folder: &root,
            plugins_of: None,
        });
        gatherer.found.keep(outcome);
        gatherer.overlay.completed()
    }
}

impl Gatherer<'_> {
    fn kustomization(&mut self, within: Within) -> Result<(), Diagnostic> {
        if !self.visited.insert(within.folder.to_owned()) {
            return Ok(());
        }
        let is_root = within.folder == self.overlay.root;
        let (path, written) = match &kustomizations_in(within.folder)[..] {
            [path] => {
                let (shown, text) = (
                    shown_path(path),
                    self.add(path, &shown_path(path), Holds::File)?,
                );
                let documents = yaml::written_documents(&text).map_err(|error| {
                    Diagnostic::error(format!("{shown} is not valid YAML: {error}"))
                })?;
                (
                    path.clone(),
                    documents.into_iter().next().unwrap_or_default(),
                )
            }
            [] if is_root => (within.folder.join(NAMES[0]), generated_for(within.folder)?),
            [] => {
                let bare = format!(
                    "the folder {} has no kustomization.yaml",
                    shown_path(within.folder)
                );
                return Err(Diagnostic::error(bare).help("name its files one by one, or add one"));
            }
            _ => {
                let several = format!(
                    "the folder {} has several kustomization files",
                    shown_path(within.folder)
                );
                return Err(Diagnostic::error(several).help("keep one"));
            }
        };
        let shown = shown_path(&path);
        if ["helmCharts", "helmChartInflationGenerator"]
            .iter()
            .any(|key| !written[key].is_null())
        {
            return Err(Diagnostic::error(format!("{shown} has kustomize render a chart, which nothing would pin"))
                .help("give the chart a component with `source = \"helm\"`, and move its patches to `patches`"));
        }
        let mut rewritten = written.clone();
        if is_root {
            self.additions.add_to(&mut rewritten);
        }
        for (field, holds) in FIELDS {
            each_text(&mut rewritten, field, &mut |entry| {
                let outcome = self.entry(entry, holds, within);
                self.found
                    .keep(outcome.map_err(|error| error.about(&shown)));
            });
        }
        if rewritten != written || !path.exists() {
            self.overlay
                .files
                .insert(path, json::as_yaml(&rewritten).into());
        }
        Ok(())
    }

    /// Gathers what the entry names. If the copy has that elsewhere, the entry is made to say so.
    fn entry(
        &mut self,
        entry: &mut String,
        holds: Holds,
        within: Within,
    ) -> Result<(), Diagnostic> {
        let plugins_of = match holds {
            Holds::Plugins => Some(within.folder),
            Holds::Resources => within.plugins_of,
            Holds::File | Holds::KeyedFile => None,
        };
        let keyed = entry
            .split_once('=')
            .filter(|_| holds == Holds::KeyedFile && !address::is_url(entry));
        let written = keyed.map_or(entry.as_str(), |(_, path)| path);
        let plain = normalized(&within.folder.join(written));
        let is_inline = written.contains(['\n', '{']) && !plain.exists();
        if is_inline {
            return plugins_of.map_or(Ok(()), |folder| self.plugin_files(written, folder));
        }
        let (path, shown) = self.locate(written, &plain, within.folder)?;
        if path.is_dir() && matches!(holds, Holds::Resources | Holds::Plugins) {
            self.kustomization(Within {
                folder: &path,
                plugins_of,
            })?;
        } else {
            let text = self.add(&path, &shown, holds)?;
            let is_blank = |line: &str| line.is_empty() || line.starts_with('#') || line == "---";
            if holds == Holds::Resources && text.lines().map(str::trim).all(is_blank) {
                self.found.push(
                    Diagnostic::warning(format!("{shown} holds no object"))
                        .help("an apply deletes the objects that the file held before; restore the file, or remove it if that is meant"),
                );
            }
            plugins_of.map_or(Ok(()), |folder| self.plugin_files(&text, folder))?;
        }
        if path != plain || Path::new(written).is_absolute() {
            let to_top = "../".repeat(within.folder.iter().count() - 1);
            let own_name = shown
                .rsplit('/')
                .next()
                .filter(|_| holds == Holds::KeyedFile);
            let key = keyed
                .map(|(key, _)| key)
                .or(own_name)
                .map_or(String::new(), |key| format!("{key}="));
            *entry = format!("{key}{to_top}.{}", path.display());
        }
        Ok(())
    }

    /// Where it is on this machine, and what messages call it.
    fn locate(
        &mut self,
        written: &str,
        plain: &Path,
        folder: &Path,
    ) -> Result<(PathBuf, String), Diagnostic> {
        let real = |path: &Path| {
            (path.canonicalize()).map_err(|error| {
                Diagnostic::error(format!("cannot read {}: {error}", shown_path(path)))
            })
        };
        if plain.exists() {
            let target = real(plain)?;
            if git::checkout_holding(folder).is_some_and(|checkout| !target.starts_with(checkout)) {
                return Err(Diagnostic::error(format!(
                    "`{written}` leads out of its repository"
                )));
            }
            // kustomize follows a link to a folder before it goes on to that folder's `..`.
            let path = if target.is_dir() {
                target
            } else {
                plain.to_owned()
            };
            return Ok((path, shown_path(plain)));
        }
        if let Some(address) = GitAddress::of_kustomize(written, folder) {
            self.overlay.has_remotes = true;
            let address = address.map_err(|error| Diagnostic::error(error.to_string()))?;
            return Ok((real(&self.store.folder(&address)?)?, address.shown()));
        }
        if address::is_url(written) {
            self.overlay.has_remotes = true;
            return Ok((self.store.file(written)?, address::shown(written)));
        }
        Err(Diagnostic::error(format!(
            "there is no file or folder {}",
            shown_path(plain)
        )))
    }

    fn plugin_files(&mut self, text: &str, folder: &Path) -> Result<(), Diagnostic> {
        let mut entries = Vec::new();
        // kustomize says what is wrong with one that is no YAML.
        for mut document in yaml::documents(text).unwrap_or_default() {
            for field in PLUGIN_FIELDS {
                each_text(&mut document, field, &mut |entry| {
                    entries.push(entry.clone())
                });
            }
        }
        for entry in entries {
            let written = entry
                .split_once('=')
                .map_or(entry.as_str(), |(_, path)| path);
            if address::is_url(&entry) || address::is_url(written) {
                return Err(Diagnostic::error(
                    "a plugin's configuration names a URL, which cannot be pinned there",
                )
                .help("name it in the kustomization itself, or keep a copy of the file"));
            }
            let plain = normalized(&folder.join(written));
            if plain.is_file() {
                let (path, shown) = self.locate(written, &plain, folder)?;
                self.add(&path, &shown, Holds::File)?;
            }
        }
        Ok(())
    }

    /// Gives its text.
    fn add(&mut self, path: &Path, shown: &str, holds: Holds) -> Result<String, Diagnostic> {
        let mut content = config::read_bytes(path)?;
        let so_far = [self.overlay.stored_digest.as_bytes(), &content].concat();
        self.overlay.stored_digest = crate::fetch::cache::sha256(so_far);
        if let Some(encrypted) = Encrypted::detect(shown, &String::from_utf8_lossy(&content)) {
            match self.found.keep(self.store.vault.bytes(&encrypted)) {
                Some(plain) => {
                    content = plain.to_vec();
                    let decrypted = Decrypted {
                        file: encrypted,
                        is_taken_whole: holds == Holds::KeyedFile,
                    };
                    self.overlay.decrypted.insert(path.to_owned(), decrypted);
                }
                None => {
                    self.overlay.is_opaque |=
                        holds != Holds::KeyedFile && !encrypted.shows_its_objects()
                }
            }
        }
        let text = String::from_utf8_lossy(&content).into_owned();
        self.overlay.files.entry(path.to_owned()).or_insert(content);
        Ok(text)
    }
}

fn kustomizations_in(folder: &Path) -> Vec<PathBuf> {
    NAMES
        .iter()
        .map(|name| folder.join(name))
        .filter(|it| it.is_file())
        .collect()
}

/// As in Flux: all its YAML files, but a folder that has a kustomization is built by that.
fn generated_for(folder: &Path) -> Result<Value, Diagnostic> {
    let mut resources = Vec::new();
    for file in visible_files(folder, usize::MAX)? {
        let inner = file.ancestors().skip(1).take_while(|it| *it != folder);
        let built_by = inner.filter(|it| !kustomizations_in(it).is_empty()).last();
        let is_yaml = file
            .extension()
            .is_some_and(|it| it == "yaml" || it == "yml");
        let resource = built_by
            .or(is_yaml.then_some(&file))
            .and_then(|it| it.strip_prefix(folder).ok());
        resources.extend(resource.map(|it| it.display().to_string()));
    }
    resources.dedup();
    if resources.is_empty() {
        let empty = format!(
            "the folder {} has no kustomization.yaml, and no other YAML file",
            shown_path(folder)
        );
        return Err(Diagnostic::error(empty).help("check `path`"));
    }
    Ok(serde_json::json!({"resources": resources}))
}

impl Additions {
    fn add_to(&self, kustomization: &mut Value) {
        let Some(fields) = kustomization.as_object_mut() else {
            return;
        };
        fields.extend(
            self.namespace
                .clone()
                .map(|it| ("namespace".to_owned(), it.into())),
        );
        if !self.components.is_empty() {
            let own = fields
                .get("components")
                .and_then(Value::as_array)
                .cloned()
                .unwrap_or_default();
            let added = self
                .components
                .iter()
                .map(|it| it.as_str().into())
                .filter(|it| !own.contains(it));
            fields.insert(
                "components".into(),
                own.iter().cloned().chain(added).collect(),
            );
        }
    }
}

/// `field` is keys joined by dots. Like kustomize, it takes a key in any case.
fn each_text(value: &mut Value, field: &str, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| each_text(item, field, visit)),
        Value::String(text) if field.is_empty() => visit(text),
        Value::Object(fields) => {
            let (key, rest) = field.split_once('.').unwrap_or((field, ""));
            let named = fields
                .iter_mut()
                .filter(|(name, _)| name.eq_ignore_ascii_case(key));
            named.for_each(|(_, inner)| each_text(inner, rest, visit));
        }
        _ => {}
    }
}

/// Without looking at the disk, as kustomize joins paths.
pub fn normalized(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(normal.pop()),
            part => normal.push(part),
        }
    }
    normal
}
