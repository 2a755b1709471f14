//! Platforms and components as folders: finding them, and reading a user's block against one.
//! docs/reference/folders.md describes the format.

mod body;
mod cache;
mod check;
mod constraint;
mod entry;
mod files;
mod folder;
mod legacy;
mod reference;
mod repeat;
mod reserved;
mod schema;
mod settings;
mod syntax;
mod template;
mod template_limits;
mod template_names;
mod template_text;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use include_dir::Dir;

pub use body::{Body, Nested, declared_twice, is_near, overlay};
pub use cache::Cache;
pub use constraint::{Format, alternatives};
pub use entry::{Content, Entry, Placed, Simple, resolve_path};
pub use files::{Files, parse_hcl, read_source, shown_path, visible_files};
pub use folder::{Folder, Kind, PinnedChart, Subcomponent};
pub use legacy::LegacyRule;
pub use reference::index_page;
pub use repeat::Instance;
pub use reserved::reserved_keys;
pub use schema::{BlockSchema, Schema, Setting};
pub use settings::{Reader, Recorded, Settings, for_each_text};
pub use syntax::{Block, Code};
pub use template::{Dialect, EXTENSION as TEMPLATE_EXTENSION, Templates};

use crate::config::Scope;
use crate::diagnostic::{Diagnostic, Diagnostics, Source, Span};
use crate::embedded::{ASSETS, COMPONENTS, PLATFORMS};
use crate::secrets::Secrets;

const GONE_COMPONENTS: &str = "gone-components.hcl";

type Parsed = Result<Rc<Folder>, Diagnostics>;

/// Parses each folder once, when it is first asked for.
pub struct Catalog {
    /// What a folder's expressions see before anything is bound: functions, and no variables.
    pub scope: Scope,
    /// By the name or the path that was asked for.
    parsed: Cache<(Kind, PathBuf), Rc<Folder>>,
    shared: Cache<String, Schema>,
}

impl Catalog {
    pub fn new(secrets: &Secrets) -> Self {
        Self::with_scope(Scope::new(secrets))
    }

    pub fn with_scope(scope: Scope) -> Self {
        Self {
            scope,
            parsed: Cache::default(),
            shared: Cache::default(),
        }
    }

    /// The built-in folders, sorted by name. Sources such as `helm` count as components.
    pub fn all(&self, kind: Kind) -> Result<Vec<Rc<Folder>>, Diagnostics> {
        let names = built_in(kind).into_keys();
        names.map(|name| self.find(kind, name, None)).collect()
    }

    /// The folder that a name, an older name or a path stands for. `span` is where it was written,
    /// which a path is relative to.
    pub fn find(&self, kind: Kind, written: &str, span: Option<&Span>) -> Parsed {
        let key = match span.filter(|_| is_path(written)) {
            Some(span) => (kind, resolve_path(written, span)),
            None => (kind, written.into()),
        };
        let folder = self.parsed.get(&key, || match is_path(written) {
            true => self.on_disk(kind, &key.1),
            false => self.built_in(kind, written),
        });
        let placed = |error: Diagnostic| match error.labels.is_empty() {
            true => error.at(span),
            false => error,
        };
        folder.map(Rc::unwrap_or_clone).map_err(|errors| {
            let mut found = Diagnostics::default();
            found.extend(errors.into_iter().map(placed));
            found
        })
    }

    fn built_in(&self, kind: Kind, written: &str) -> Parsed {
        let (folders, noun) = (built_in(kind), kind.noun());
        if let Some(folder) = folders.get(written) {
            let files = files::embedded(folder, &format!("{noun}s/{written}"));
            return Folder::parse(kind, written, None, files, &self.scope).map(Rc::new);
        }
        let mut all = folders
            .keys()
            .filter_map(|name| self.find(kind, name, None).ok());
        if let Some(renamed) =
            all.find(|folder| folder.aliases.iter().any(|alias| alias == written))
        {
            return Ok(renamed);
        }
        if let Some(successor) = self.successor(written).filter(|_| kind == Kind::Component) {
            return Err(Diagnostic::error(format!(
                "the component `{written}` is gone: {successor}"
            ))
            .into());
        }
        let own = match kind {
            Kind::Platform => {
                "for a cluster that exists already, use \"self-managed\"; for a folder of your own, write its path: \"./folder\""
            }
            Kind::Component => {
                "for one of your own, set `source` to \"helm\", \"manifests\", \"kustomize\", \"terraform\", \"app\" or a folder's path"
            }
        };
        let error = Diagnostic::error(format!("there is no {noun} `{written}` in the catalog"));
        Err(error.help(own).suggest(written, folders.keys()).into())
    }

    /// The settings that a file of `assets/settings/` declares.
    pub fn shared_schema(&self, name: &str) -> Result<Rc<Schema>, Diagnostics> {
        self.shared.get(name, || {
            let mut found = Diagnostics::default();
            let file = Rc::new(files::shared_settings(name, None)?);
            let mut body = Nested::new(&file, &self.scope).open(&mut found);
            let schema = Schema::parse(&mut body, &self.scope, &mut found);
            body.finish("a file of shared settings", &mut found);
            found.or_value(schema)
        })
    }

    /// What to use in place of a component whose software is gone.
    fn successor(&self, name: &str) -> Option<String> {
        let text = ASSETS.get_file(GONE_COMPONENTS)?.contents_utf8()?;
        let gone = parse_hcl(&Source::new(GONE_COMPONENTS, ".".as_ref(), text)).ok()?;
        let attribute = gone.attributes.iter().find(|gone| gone.name == name)?;
        String::from_value(&attribute.code.evaluate(&self.scope).ok()?)
    }

    fn on_disk(&self, kind: Kind, path: &Path) -> Parsed {
        let definition = kind.definition_file();
        if !path.join(&definition).is_file() {
            let shown = shown_path(path);
            let mut error = Diagnostic::error(match path.is_dir() {
                true => format!("the folder {shown} has no {definition}"),
                false => format!("there is no folder {shown}"),
            });
            if kind == Kind::Component {
                error = error.help("for a chart or for plain YAML, use `source = \"helm\"` or `source = \"manifests\"`");
            }
            return Err(error.into());
        }
        let is_needed = |file: &str| {
            [
                &definition,
                "values.yaml",
                "example.hcl",
                "starter.hcl",
                "notes.md",
            ]
            .contains(&file)
                || file.ends_with(TEMPLATE_EXTENSION)
                || file.starts_with("manifests/")
                || file.starts_with("terraform/")
        };
        let files = files::on_disk(path, is_needed)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Folder::parse(kind, &name, Some(path.to_owned()), files, &self.scope).map(Rc::new)
    }
}

/// Of the built-in folders.
pub fn names(kind: Kind) -> impl Iterator<Item = &'static str> {
    built_in(kind).into_keys()
}

pub fn is_path(written: &str) -> bool {
    written.contains('/') || written.starts_with('.')
}

fn built_in(kind: Kind) -> BTreeMap<&'static str, &'static Dir<'static>> {
    let parents = match kind {
        Kind::Platform => [Some(&PLATFORMS), None],
        Kind::Component => [Some(&COMPONENTS), ASSETS.get_dir("sources")],
    };
    let folders = parents.into_iter().flatten().flat_map(Dir::dirs);
    folders
        .filter_map(|folder| Some((folder.path().file_name()?.to_str()?, folder)))
        .collect()
}
