//! The names that an expression can use, and where each is declared.

use std::ops::Range;

use super::Question;
use super::documents::Document;
use super::syntax_tree::{Block, SyntaxTree};
use crate::catalog::visible_files;
use crate::config;

const FIXED: [(&str, &str); 18] = [
    ("var", "The stack's variables."),
    ("local", "The values of the stack's `locals` blocks."),
    (
        "component",
        "The cluster's components, for their outputs and for `depends_on`.",
    ),
    (
        "clusters",
        "The stack's clusters by name, for their outputs and those of their components.",
    ),
    (
        "component_set",
        "The stack's sets of components, for `include`.",
    ),
    ("each", "The item of the nearest `for_each`."),
    (
        "each.key",
        "The item's key in a map, or the item itself in a set.",
    ),
    ("each.value", "The item's value."),
    ("cluster", "The cluster that this block is evaluated for."),
    ("cluster.name", "The cluster's `cluster_name`."),
    ("cluster.platform", "The name of the cluster's platform."),
    ("cluster.each", "The item of the cluster's own `for_each`."),
    ("cluster.each.key", "The key of the cluster's item."),
    ("cluster.each.value", "The value of the cluster's item."),
    (
        "cluster.outputs",
        "Terraform's outputs. They are unknown until it has run.",
    ),
    ("path.module", "The folder of this file."),
    ("path.root", "The folder of this file."),
    ("path.cwd", "The working directory."),
];

pub(super) struct Named<'a> {
    /// In full, such as `var.region`.
    pub name: String,
    /// In Markdown.
    pub description: String,
    pub declared: Option<(&'a Document, Range<usize>)>,
}

impl<'a> Question<'a> {
    /// Of several with one name, the one that counts comes first.
    pub(super) fn names(&self) -> Vec<Named<'a>> {
        let siblings = self.siblings;
        let is_offered = |name: &str| match name.split('.').next() {
            Some("each") => self.cursor.blocks.iter().any(|block| {
                block.body.attribute("for_each").is_some() || block.kind.text == "component_set"
            }),
            Some("cluster") => self.cursor.blocks.iter().any(|block| {
                ["cluster", "component_set", "component"].contains(&block.kind.text.as_str())
            }),
            _ => true,
        };
        let fixed = FIXED.iter().filter(|(name, _)| is_offered(name));
        let mut names: Vec<_> = fixed
            .map(|(name, text)| undeclared(name.to_string(), text))
            .collect();
        for (document, block) in siblings.blocks("variable") {
            names.extend(labelled("var", document, block, variable(document, block)));
        }
        let cluster = self
            .cursor
            .blocks
            .first()
            .filter(|it| it.kind.text == "cluster");
        let own = (cluster.into_iter().flat_map(|it| it.body.blocks("locals")))
            .map(|it| (self.cursor.document, it));
        for (document, block) in own.chain(siblings.blocks("locals")) {
            names.extend(block.body.attributes.iter().map(|local| Named {
                name: format!("local.{}", local.key.text),
                description: format!(
                    "```hcl\n{}\n```",
                    document.text[local.key.range.start..local.value.end].trim()
                ),
                declared: Some((document, local.key.range.clone())),
            }));
        }
        for (document, set) in siblings.blocks("component_set") {
            let members: Vec<_> = set.body.blocks("component").map(Block::label).collect();
            names.extend(labelled(
                "component_set",
                document,
                set,
                format!("Components: {}", members.join(", ")),
            ));
        }
        for (document, block) in self.components() {
            let source = block.body.literal("source").unwrap_or(block.label());
            names.extend(labelled(
                "component",
                document,
                block,
                format!("A component of the source `{source}`."),
            ));
            let prefix = format!("component.{}.outputs", block.label());
            if self
                .cursor
                .word()
                .starts_with(&format!("component.{}.", block.label()))
            {
                let outputs = component_outputs(document, block).into_iter();
                names.extend(
                    outputs.map(|(name, text)| undeclared(format!("{prefix}.{name}"), &text)),
                );
                names.push(undeclared(prefix, "What other components can use of it."));
            }
        }
        names.extend(self.outputs());
        names
    }

    /// The `component` blocks that may share a cluster with the one at the cursor.
    pub(super) fn components(&self) -> Vec<(&'a Document, &'a Block)> {
        let (siblings, document) = (self.siblings, self.cursor.document);
        let outermost = self.cursor.blocks.first().copied();
        let mut holders: Vec<_> = outermost
            .map(|block| (document, block))
            .into_iter()
            .collect();
        if outermost.is_some_and(|block| block.kind.text == "cluster") {
            let mut others: Vec<_> = siblings.blocks("component_set").collect();
            let mut next = 0;
            while let Some(&(document, holder)) = holders.get(next) {
                let include = holder.body.attribute("include");
                let include = include.map_or("", |include| &document.text[include.value.clone()]);
                let words: Vec<_> = include
                    .split(|it: char| !it.is_alphanumeric() && !"_-".contains(it))
                    .collect();
                holders.extend(others.extract_if(.., |(_, set)| words.contains(&set.label())));
                next += 1;
            }
        } else {
            holders.extend(
                siblings
                    .blocks("component_set")
                    .chain(siblings.blocks("cluster")),
            );
        }
        let held = holders.into_iter().flat_map(|(document, holder)| {
            holder
                .body
                .blocks("component")
                .map(move |block| (document, block))
        });
        held.chain(siblings.blocks("component")).collect()
    }

    fn outputs(&self) -> Vec<Named<'a>> {
        let cursor = &self.cursor;
        let cluster = cursor
            .blocks
            .first()
            .filter(|_| cursor.word().starts_with("cluster.outputs."));
        let platform = cluster.and_then(|block| {
            self.vocabulary
                .folder_of(block, cursor.document, self.siblings)
        });
        let mut names = Vec::new();
        for (path, source) in platform.iter().flat_map(|platform| &platform.files) {
            if path.starts_with("terraform/") && path.matches('/').count() == 1 {
                let outputs = declared_outputs(&source.text).into_iter();
                names.extend(
                    outputs
                        .map(|(name, text)| undeclared(format!("cluster.outputs.{name}"), &text)),
                );
            }
        }
        names
    }
}

/// Each with its description: the keys of its `outputs`, or those of its module if that is a folder.
fn component_outputs(document: &Document, block: &Block) -> Vec<(String, String)> {
    let written = block
        .body
        .attribute("outputs")
        .map(|it| &document.text[it.value.clone()]);
    if let Some(Ok(hcl::edit::expr::Expression::Object(fields))) =
        written.map(|it| it.trim().parse())
    {
        let names = fields
            .iter()
            .filter_map(|(key, _)| Some(key.as_ident()?.to_string()));
        return names
            .map(|it| (it, "A field of a live object.".into()))
            .collect();
    }
    let path = block
        .body
        .literal("path")
        .filter(|_| block.body.literal("source") == Some("terraform"));
    let files = path.and_then(|it| visible_files(&document.path.with_file_name(it), 1).ok());
    let code = files
        .into_iter()
        .flatten()
        .filter(|it| it.extension().is_some_and(|it| it == "tf"));
    code.filter_map(|it| config::read_text(&it).ok())
        .flat_map(|it| declared_outputs(&it))
        .collect()
}

fn declared_outputs(code: &str) -> Vec<(String, String)> {
    let described = |output: &Block| {
        let description = output
            .body
            .literal("description")
            .unwrap_or("An output of Terraform.");
        (output.label().to_owned(), description.to_owned())
    };
    SyntaxTree::of(code)
        .body
        .blocks("output")
        .map(described)
        .collect()
}

fn undeclared<'a>(name: String, description: &str) -> Named<'a> {
    Named {
        name,
        description: description.to_owned(),
        declared: None,
    }
}

fn labelled<'a>(
    root: &str,
    document: &'a Document,
    block: &Block,
    description: String,
) -> Option<Named<'a>> {
    let label = block.labels.first()?;
    Some(Named {
        name: format!("{root}.{}", label.text),
        description,
        declared: Some((document, label.range.clone())),
    })
}

/// It never shows a value that the variable was given, nor a sensitive one's default.
fn variable(document: &Document, block: &Block) -> String {
    let written = |key| Some(document.text[block.body.attribute(key)?.value.clone()].trim());
    let shown = match written("sensitive") {
        Some(_) => ["type", "sensitive"],
        None => ["type", "default"],
    };
    let lines = shown.map(|key| written(key).map(|value| format!("{key} = {value}\n")));
    let lines: String = lines.into_iter().flatten().collect();
    let description = block.body.literal("description").unwrap_or_default();
    match lines.is_empty() {
        true => description.to_owned(),
        false => format!("{description}\n\n```hcl\n{lines}```")
            .trim_start()
            .to_owned(),
    }
}
