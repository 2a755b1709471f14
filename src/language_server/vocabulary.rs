//! The settings and blocks that a block takes: the language's own, and those of its folder.

use std::path::PathBuf;
use std::rc::Rc;

use super::documents::{Document, Siblings};
use super::syntax_tree::Block;
use crate::catalog::{self, BlockSchema, Catalog, Folder, Kind, Schema, Setting};
use crate::diagnostic::Diagnostics;
use crate::embedded::ASSETS;
use crate::secrets::Secrets;
use crate::stack::Source;

/// Those that are written with no label.
const UNLABELLED: [&str; 4] = ["stack", "locals", "validation", "content"];

/// What stays the same for as long as the server runs.
pub(super) struct Vocabulary {
    language: Rc<Schema>,
    catalog: Catalog,
    pub backends: Vec<(&'static str, Rc<Schema>)>,
}

/// All that may be written in one block.
#[derive(Default)]
pub(super) struct Terms<'a> {
    pub settings: Vec<&'a Setting>,
    pub blocks: Vec<&'a BlockSchema>,
}

impl<'a> Terms<'a> {
    pub(super) fn setting(&self, name: &str) -> Option<&'a Setting> {
        self.settings.iter().copied().find(|it| it.name == name)
    }

    pub(super) fn block(&self, name: &str) -> Option<&'a BlockSchema> {
        self.blocks.iter().copied().find(|it| it.name == name)
    }

    /// Of two with one name, the first stays.
    fn add(&mut self, schema: &'a Schema) {
        for setting in &schema.settings {
            if self.setting(&setting.name).is_none() {
                self.settings.push(setting);
            }
        }
        for block in &schema.blocks {
            if self.block(&block.name).is_none() {
                self.blocks.push(block);
            }
        }
    }
}

pub(super) fn takes_label(block: &BlockSchema) -> bool {
    !UNLABELLED.contains(&block.name.as_str())
}

impl Vocabulary {
    pub(super) fn new() -> Result<Self, Diagnostics> {
        let catalog = Catalog::new(&Secrets::default());
        // Parsed now, so that the first completion need not wait for it.
        catalog.all(Kind::Component)?;
        catalog.all(Kind::Platform)?;
        let shared = ASSETS
            .get_dir("settings")
            .into_iter()
            .flat_map(|it| it.files());
        let backends = shared.filter_map(|file| {
            let name = file.path().file_stem()?.to_str()?;
            let kind = name.strip_prefix("backend-")?;
            Some(catalog.shared_schema(name).map(|schema| (kind, schema)))
        });
        Ok(Self {
            backends: backends.collect::<Result<_, _>>()?,
            language: catalog.shared_schema("language")?,
            catalog,
        })
    }

    pub(super) fn built_in(&self, kind: Kind) -> Vec<Rc<Folder>> {
        self.catalog.all(kind).unwrap_or_default()
    }

    /// The folder that a name or a path in `document` stands for.
    pub(super) fn folder(
        &self,
        kind: Kind,
        written: &str,
        document: &Document,
    ) -> Option<Rc<Folder>> {
        if !catalog::is_path(written) {
            return self.catalog.find(kind, written, None).ok();
        }
        // A catalog remembers what it has read, and the user's own folders change.
        let path: PathBuf = document.folder().join(written).components().collect();
        let afresh = Catalog::new(&Secrets::default());
        afresh.find(kind, &path.to_string_lossy(), None).ok()
    }

    /// The platform of a `cluster` block, or the source of a `component` block.
    pub(super) fn folder_of(
        &self,
        block: &Block,
        document: &Document,
        siblings: &Siblings,
    ) -> Option<Rc<Folder>> {
        match block.kind.text.as_str() {
            "cluster" => return self.folder(Kind::Platform, block.label(), document),
            "component" => {}
            _ => return None,
        }
        let overridden = siblings
            .blocks("component_set")
            .flat_map(|(document, set)| {
                let components = set.body.blocks("component");
                components
                    .filter(|it| it.label() == block.label())
                    .map(move |it| (document, it))
            });
        let mut layers = [(document, block)].into_iter().chain(overridden);
        match layers.find_map(|(document, block)| Some((document, block.body.attribute("source")?)))
        {
            Some((document, source)) => {
                self.folder(Kind::Component, source.literal.as_ref()?, document)
            }
            None => self.folder(Kind::Component, block.label(), document),
        }
    }

    /// `folder` is that of the innermost cluster or component among `blocks`.
    pub(super) fn terms<'a>(&'a self, blocks: &[&Block], folder: Option<&'a Folder>) -> Terms<'a> {
        let mut terms = self.groups(Terms::default(), &["file"]);
        let mut is_in_folder = false;
        let mut blocks = blocks.iter().peekable();
        while let Some(block) = blocks.next() {
            let mut kind = block.kind.text.as_str();
            if kind == "dynamic" {
                if blocks
                    .next_if(|inner| inner.kind.text == "content")
                    .is_none()
                {
                    return self.groups(Terms::default(), &["dynamic"]);
                }
                kind = block.label();
            }
            let Some(declared) = terms.block(kind) else {
                return Terms::default();
            };
            terms = Terms::default();
            let own_folder = folder.filter(|folder| match folder.kind {
                Kind::Platform => kind == "cluster",
                Kind::Component => kind == "component",
            });
            let backend = (self.backends.iter())
                .find(|(name, _)| kind == "backend" && *name == block.label());
            let own = own_folder
                .map(|folder| &folder.schema)
                .or(backend.map(|(_, schema)| &**schema));
            own.into_iter()
                .chain([&declared.schema])
                .for_each(|schema| terms.add(schema));
            let mut groups = own_folder.map(groups_of).unwrap_or_default();
            match kind {
                "component" => groups.push("component"),
                "requires" => {}
                _ if is_in_folder => groups.push("repeated"),
                _ => {}
            }
            is_in_folder |= own_folder.is_some();
            terms = self.groups(terms, &groups);
            if !terms.blocks.is_empty() && kind != "variable" {
                terms = self.groups(terms, &["holder"]);
            }
        }
        terms
    }

    fn groups<'a>(&'a self, mut terms: Terms<'a>, names: &[&str]) -> Terms<'a> {
        for group in names.iter().filter_map(|name| self.language.block(name)) {
            terms.add(&group.schema);
        }
        terms
    }
}

/// The groups of assets/settings/language.hcl that only some folders take.
fn groups_of(folder: &Folder) -> Vec<&'static str> {
    let source = (folder.kind == Kind::Component).then(|| Source::of(folder));
    let has_terraform = folder
        .files
        .keys()
        .any(|path| path.starts_with("terraform/"));
    let groups = [
        ("chart", source.is_some_and(|source| source.has_chart)),
        ("values", source.is_some_and(|source| source.has_values)),
        ("terraform", source.is_none() && has_terraform),
    ];
    groups
        .into_iter()
        .filter_map(|(name, is_taken)| is_taken.then_some(name))
        .collect()
}
