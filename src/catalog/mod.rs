//! Platforms and components as folders: finding them, and reading a user's block against one.
//! docs/extending.md describes the format.

mod body;
mod check;
mod constraint;
mod entry;
mod files;
mod folder;
mod legacy;
mod reference;
mod repeat;
mod schema;
mod settings;
mod syntax;
mod template;
mod template_names;
mod template_text;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::rc::Rc;

use include_dir::Dir;

pub use body::{Body, Nested, declared_twice, is_near, overlay};
pub use constraint::{Format, alternatives};
pub use entry::{Content, Entry, Placed, Simple, resolve_path};
pub use files::{Files, parse_hcl, read_source, shown_path, visible_files};
pub use folder::{Brought, Folder, Kind, PinnedChart};
pub use legacy::LegacyRule;
pub use reference::index_page;
pub use repeat::Instance;
pub use schema::{BlockSchema, Schema, Setting};
pub use settings::{Reader, Settings, for_each_text};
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
    parsed: RefCell<HashMap<(Kind, PathBuf), Parsed>>,
}

impl Catalog {
    pub fn new(secrets: &Secrets) -> Self {
        Self {
            scope: Scope::new(secrets),
            parsed: RefCell::default(),
        }
    }

    /// The built-in folders, sorted by name. Sources such as `helm` count as components.
    pub fn all(&self, kind: Kind) -> Result<Vec<Rc<Folder>>, Diagnostics> {
        let folders = built_in(kind).into_iter();
        folders
            .map(|(name, folder)| self.embedded(kind, name, folder))
            .collect()
    }

    /// The folder that a name, an older name or a path stands for. `span` is where it was written,
    /// which a path is relative to.
    pub fn find(&self, kind: Kind, written: &str, span: Option<&Span>) -> Parsed {
        if is_path(written) {
            let path = match span {
                Some(span) => resolve_path(written, span),
                None => PathBuf::from(written),
            };
            return self.on_disk(kind, path, span);
        }
        if let Some(parsed) = self.parsed.borrow().get(&(kind, written.into())) {
            return parsed.clone();
        }
        let folders = built_in(kind);
        if let Some(folder) = folders.get(written) {
            return self.embedded(kind, written, folder);
        }
        let renamed = (folders.iter())
            .filter_map(|(name, folder)| self.embedded(kind, name, folder).ok())
            .find(|folder| folder.aliases.iter().any(|alias| alias == written));
        if let Some(folder) = renamed {
            return Ok(folder);
        }
        let noun = kind.noun();
        Err(match self.successor(written).filter(|_| kind == Kind::Component) {
            Some(successor) => {
                Diagnostic::error(format!("the component `{written}` is gone: {successor}")).at(span)
            }
            None => Diagnostic::error(format!("there is no {noun} `{written}` in the catalog"))
                .at(span)
                .suggest(written, folders.keys())
                .help(match kind {
                    Kind::Platform => "for a folder of your own, write its path: \"./folder\"",
                    Kind::Component => {
                        "for one of your own, set `source` to \"helm\", \"manifests\", \"app\" or a folder's path"
                    }
                }),
        }
        .into())
    }

    /// The settings that a file of `assets/settings/` declares.
    pub fn shared_schema(&self, name: &str) -> Result<Schema, Diagnostics> {
        let mut found = Diagnostics::default();
        let file = Rc::new(files::shared_settings(name, None)?);
        let mut body = Nested::new(&file, &self.scope).open(&mut found);
        let schema = Schema::parse(&mut body, &self.scope, &mut found);
        body.finish("a file of shared settings", &mut found);
        found.or_value(schema)
    }

    /// What to use in place of a component whose software is gone.
    fn successor(&self, name: &str) -> Option<String> {
        let text = ASSETS.get_file(GONE_COMPONENTS)?.contents_utf8()?;
        let gone = parse_hcl(&Source::new(GONE_COMPONENTS, ".".as_ref(), text)).ok()?;
        let attribute = gone.attributes.iter().find(|gone| gone.name == name)?;
        String::from_value(&attribute.code.evaluate(&self.scope).ok()?)
    }

    fn embedded(&self, kind: Kind, name: &str, folder: &Dir) -> Parsed {
        self.once(kind, name.into(), || {
            let files = files::embedded(folder, &format!("{}s/{name}", kind.noun()));
            Folder::parse(kind, name, None, files, &self.scope)
        })
    }

    fn on_disk(&self, kind: Kind, path: PathBuf, span: Option<&Span>) -> Parsed {
        let definition = kind.definition_file();
        let is_parsed = self.parsed.borrow().contains_key(&(kind, path.clone()));
        if !is_parsed && !path.join(&definition).is_file() {
            let shown = shown_path(&path);
            let error = Diagnostic::error(match path.is_dir() {
                true => format!("the folder {shown} has no {definition}"),
                false => format!("there is no folder {shown}"),
            });
            return Err(match kind {
                Kind::Platform => error.at(span),
                Kind::Component => error.at(span).help(
                    "for a chart or for plain YAML, use `source = \"helm\"` or `source = \"manifests\"`",
                ),
            }
            .into());
        }
        self.once(kind, path.clone(), || {
            let is_needed = |file: &str| {
                [&definition, "values.yaml", "example.hcl", "notes.md"].contains(&file)
                    || file.ends_with(TEMPLATE_EXTENSION)
                    || file.starts_with("manifests/")
                    || file.starts_with("terraform/")
            };
            let files = files::on_disk(&path, is_needed).map_err(|error| error.at(span))?;
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            Folder::parse(kind, &name, Some(path.clone()), files, &self.scope)
        })
    }

    fn once(
        &self,
        kind: Kind,
        key: PathBuf,
        parse: impl FnOnce() -> Result<Folder, Diagnostics>,
    ) -> Parsed {
        let mut parsed = self.parsed.borrow_mut();
        let folder = parsed.entry((kind, key));
        folder.or_insert_with(|| parse().map(Rc::new)).clone()
    }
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
