//! Files as the editor has them, and places in them as the protocol counts them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lsp_types::Position;
use serde_json::{Value, json};
use url::Url;

use super::syntax_tree::{Block, SyntaxTree};
use crate::config;

pub(super) struct Document {
    pub path: PathBuf,
    /// As the editor wrote it, since it may not know another spelling for the same.
    pub uri: String,
    /// `None` if it is not open.
    pub version: Option<i64>,
    pub text: String,
    pub tree: SyntaxTree,
}

pub(super) fn path_of(uri: &str) -> Option<PathBuf> {
    let url = Url::parse(uri).ok().filter(|url| url.scheme() == "file")?;
    url.to_file_path().ok()
}

pub(super) fn uri_of(path: &Path) -> Option<String> {
    Some(Url::from_file_path(path).ok()?.into())
}

pub(super) fn lsp_range(text: &str, range: &Range<usize>) -> Value {
    let position = |offset: usize| {
        let before = &text[..text.floor_char_boundary(offset)];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        Position {
            line: before.matches('\n').count() as u32,
            character: before[line_start..].encode_utf16().count() as u32,
        }
    };
    json!({"start": position(range.start), "end": position(range.end)})
}

impl Document {
    /// `None` for what is no file, such as an editor's view of a commit.
    pub(super) fn opened(uri: String, version: i64, text: &str) -> Option<Self> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        Some(Self {
            path: path_of(&uri)?,
            uri,
            version: Some(version),
            tree: SyntaxTree::of(&text),
            text,
        })
    }

    fn saved(path: &Path) -> Option<Self> {
        let text = config::read_text(path).ok()?;
        Some(Self {
            path: path.to_owned(),
            uri: uri_of(path)?,
            version: None,
            tree: SyntaxTree::of(&text),
            text,
        })
    }

    pub(super) fn folder(&self) -> &Path {
        config::folder_of(&self.path)
    }

    /// Characters are counted in UTF-16 units. A position past the end of its line stands for that end.
    pub(super) fn offset(&self, position: Position) -> usize {
        let earlier = self.text.split_inclusive('\n').take(position.line as usize);
        let start: usize = earlier.map(str::len).sum();
        let mut units = 0;
        let before = self.text[start..].chars().take_while(|character| {
            units += character.len_utf16();
            *character != '\n' && units <= position.character as usize
        });
        start + before.map(char::len_utf8).sum::<usize>()
    }

    pub(super) fn location(&self, range: &Range<usize>) -> Value {
        json!({"uri": self.uri, "range": lsp_range(&self.text, range)})
    }
}

/// What the editor has open. Cloning is cheap.
#[derive(Clone, Default)]
pub(super) struct Documents {
    pub open: BTreeMap<PathBuf, Arc<Document>>,
    /// What `--config` names.
    pub config: PathBuf,
}

/// The files that are read together.
pub(super) struct Siblings {
    /// Their folder, or the one file.
    pub path: PathBuf,
    pub files: Vec<Arc<Document>>,
}

impl Documents {
    /// What `--config` would name to load this document.
    pub(super) fn stack_of<'a>(&self, document: &'a Document) -> &'a Path {
        match document.path == self.config || !config::is_stack_file(&document.path) {
            true => &document.path,
            false => document.folder(),
        }
    }

    /// Saved files are read afresh, so that nothing needs watching.
    pub(super) fn siblings(&self, path: &Path) -> Siblings {
        let open = self
            .open
            .values()
            .filter(|open| self.stack_of(open) == path);
        let mut paths = config::stack_paths(path).unwrap_or_default();
        paths.retain(|path| *path != self.config);
        paths.extend(open.map(|open| open.path.clone()));
        paths.sort();
        paths.dedup();
        let read = |path: &PathBuf| {
            self.open
                .get(path)
                .cloned()
                .or_else(|| Document::saved(path).map(Arc::new))
        };
        Siblings {
            path: path.to_owned(),
            files: paths.iter().filter_map(read).collect(),
        }
    }
}

impl Siblings {
    /// The blocks of one kind at the top of any of the files.
    pub(super) fn blocks<'a>(
        &'a self,
        kind: &'a str,
    ) -> impl Iterator<Item = (&'a Document, &'a Block)> {
        (self.files.iter()).flat_map(move |file| {
            file.tree
                .body
                .blocks(kind)
                .map(move |block| (&**file, block))
        })
    }

    /// Other tools have `.hcl` files too, and an editor sends them all.
    pub(super) fn is_stack(&self) -> bool {
        let has = |kind| self.blocks(kind).next().is_some();
        let has_its_name = |file: &Arc<Document>| {
            file.path.ends_with("stack.hcl")
                || file.path.extension().is_some_and(|it| it == "lokocfg")
        };
        has("cluster") || has("component_set") || self.files.iter().any(has_its_name)
    }
}
