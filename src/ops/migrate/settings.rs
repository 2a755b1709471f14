//! Rewrites old settings by their folders' `legacy` rules, as `catalog::legacy` reads them.
//! What it can't rewrite with certainty it leaves, and that still loads.

use std::collections::BTreeSet;

use hcl::edit::structure::{Block, Structure};

use super::converted::{Converter, Old};
use super::text::{Edit, Text, enclosed, finish, range};
use crate::catalog::{Catalog, Kind, LegacyRule, Schema};
use crate::config::{File, Scope, span_of};

pub(super) struct Rewriter<'a> {
    /// The stack's variables and locals.
    pub scope: &'a Scope,
    pub catalog: &'a Catalog,
}

impl Rewriter<'_> {
    pub(super) fn file(&self, file: &File) -> String {
        let text = &Text::of(file);
        let rewriter = FileRewriter {
            catalog: self.catalog,
            file,
            text,
            converter: Converter {
                text,
                source: &file.source,
                scope: self.scope,
                functions: &self.catalog.scope,
            },
        };
        let edits = file
            .body
            .blocks()
            .filter_map(|block| Some(text.replacement(block, &rewriter.declaration(block)?)));
        finish(&text.edited(0..text.whole().len(), edits.collect()))
    }
}

struct FileRewriter<'a> {
    catalog: &'a Catalog,
    file: &'a File,
    text: &'a Text,
    converter: Converter<'a>,
}

/// What becomes of all that has one old name.
enum Fate {
    NoRule,
    /// It must stay as it is.
    Uncertain,
    Becomes(Vec<String>),
}

impl FileRewriter<'_> {
    /// A block's new text, if it changes.
    fn declaration(&self, block: &Block) -> Option<String> {
        let label = block.labels.first()?;
        let folder = |kind, name| {
            self.catalog
                .find(kind, name, Some(&span_of(&self.file.source, label)))
                .ok()
        };
        let edits = match block.ident.as_str() {
            "backend" => self.edits(
                block,
                &*self
                    .catalog
                    .shared_schema(&format!("backend-{}", label.as_str()))
                    .ok()?,
            ),
            "component_set" => self.edits(block, &Schema::default()),
            "cluster" => {
                let folder = folder(Kind::Platform, label.as_str())?;
                let mut edits = self.edits(block, &folder.schema);
                if folder.aliases.iter().any(|alias| alias == label.as_str()) {
                    edits.push((range(label), format!("{:?}", folder.name)));
                }
                edits
            }
            "component" => {
                let source = block.body.get_attribute("source");
                let name = source.map_or(Some(label.as_str()), |source| source.value.as_str())?;
                let folder = folder(Kind::Component, name)?;
                let mut edits = self.edits(block, &folder.schema);
                // The label stays: it is the component's name in the cluster.
                if folder.aliases.iter().any(|alias| alias == name) {
                    let (start, margin) = (
                        self.text.inside(block).start,
                        self.text.margin(range(block).start),
                    );
                    edits.push(match source {
                        Some(source) => (range(&source.value), format!("{:?}", folder.name)),
                        None => (
                            start..start,
                            format!("\n{margin}  source = {:?}", folder.name),
                        ),
                    });
                }
                edits
            }
            _ => return None,
        };
        self.with_edits(block, edits)
    }

    fn with_edits(&self, block: &Block, edits: Vec<Edit>) -> Option<String> {
        if edits.is_empty() {
            return None;
        }
        let (whole, inside) = (range(block), self.text.inside(block));
        let (header_edits, edits) = edits
            .into_iter()
            .partition(|(range, _)| range.start < inside.start);
        let header = self
            .text
            .edited(whole.start..inside.start - 1, header_edits);
        let body = self
            .text
            .at_left_edge(&self.text.edited(inside.clone(), edits), whole.start);
        Some(match body.trim() {
            "" => header + "{}",
            _ if self.text.whole()[inside].contains('\n') => format!("{header}{{{body}}}"),
            was_one_line => header + &enclosed('{', &[was_one_line.to_owned()], '}'),
        })
    }

    fn edits(&self, block: &Block, schema: &Schema) -> Vec<Edit> {
        let mut edits = Vec::new();
        for group in by_name(block) {
            match self.fate("", &group, schema) {
                Fate::Uncertain => {}
                Fate::Becomes(lines) => {
                    let new =
                        std::iter::once(lines.join("\n")).chain(std::iter::repeat(String::new()));
                    edits.extend(
                        group
                            .iter()
                            .zip(new)
                            .map(|(old, new)| self.text.replacement(*old, &new)),
                    );
                }
                Fate::NoRule => edits.extend(group.iter().filter_map(|structure| {
                    let nested = structure.as_block()?;
                    let new = match schema.block(nested.ident.as_str()) {
                        Some(known) => self.with_edits(nested, self.edits(nested, &known.schema)),
                        None => self.declaration(nested),
                    };
                    Some(self.text.replacement(nested, &new?))
                })),
            }
        }
        edits
    }

    /// `prefix` is empty, or ends with a dot.
    fn fate(&self, prefix: &str, group: &[&Structure], schema: &Schema) -> Fate {
        let path = format!("{prefix}{}", name_of(group[0]));
        let blocks: Vec<_> = group
            .iter()
            .filter_map(|structure| structure.as_block())
            .collect();
        let has_inner_rules = schema
            .legacy
            .iter()
            .any(|rule| rule.path.starts_with(&format!("{path}.")));
        match group[0].as_attribute() {
            Some(attribute) => self.apply(&path, &Old::Setting(&attribute.value), schema),
            None if has_inner_rules && blocks.iter().all(|block| !block.is_labeled()) => self
                .dissolve(&path, &blocks, schema)
                .map_or(Fate::Uncertain, Fate::Becomes),
            None => self.apply(
                &path,
                &Old::Blocks(
                    blocks
                        .iter()
                        .map(|block| (*block, block.body.iter().collect()))
                        .collect(),
                ),
                schema,
            ),
        }
    }

    /// The lines that take the place of blocks whose keys have rules of their own.
    fn dissolve(&self, path: &str, blocks: &[&Block], schema: &Schema) -> Option<Vec<String>> {
        let mut lines = Vec::new();
        let mut remainders = Vec::new();
        for block in blocks {
            let mut rest = Vec::new();
            let mut new_lines = std::collections::HashMap::new();
            for group in by_name(block) {
                match self.fate(&format!("{path}."), &group, schema) {
                    Fate::Uncertain => return None,
                    Fate::NoRule => rest.extend(group),
                    Fate::Becomes(new) => _ = new_lines.insert(range(group[0]).start, new),
                }
            }
            self.with_comments(block, &mut lines, |structure| {
                new_lines
                    .remove(&range(structure).start)
                    .unwrap_or_default()
            });
            if block.body.is_empty() || !rest.is_empty() {
                remainders.push((*block, rest));
            }
        }
        let all_empty = remainders.iter().all(|(_, rest)| rest.is_empty());
        if !remainders.is_empty() {
            match self.apply(path, &Old::Remainders(remainders), schema) {
                Fate::Becomes(new) => lines.extend(new),
                Fate::NoRule if all_empty => {}
                _ => return None,
            }
        }
        Some(lines)
    }

    /// Adds the block's own comments, and between them the lines that its keys become.
    fn with_comments(
        &self,
        block: &Block,
        lines: &mut Vec<String>,
        mut new_lines: impl FnMut(&Structure) -> Vec<String>,
    ) {
        let inside = self.text.inside(block);
        let mut position = inside.start;
        let mut follows_setting = false;
        for structure in block.body.iter().map(Some).chain([None]) {
            let next = structure.map_or(inside.end..inside.end, range);
            for (index, comment) in self.text.whole()[position..next.start]
                .split('\n')
                .map(str::trim)
                .enumerate()
            {
                match lines.last_mut() {
                    _ if comment.is_empty() => {}
                    Some(setting) if index == 0 && follows_setting => {
                        *setting += &format!(" {comment}")
                    }
                    _ => lines.push(comment.to_owned()),
                }
            }
            let new = structure.map(&mut new_lines).unwrap_or_default();
            follows_setting = !new.is_empty();
            lines.extend(new);
            position = next.end;
        }
    }

    /// Every comment in and between these structures' blocks.
    fn comments_within<'s>(
        &self,
        structures: impl IntoIterator<Item = &'s Structure>,
    ) -> Vec<String> {
        let blocks = structures.into_iter().filter_map(Structure::as_block);
        blocks.flat_map(|block| self.comments(block)).collect()
    }

    fn comments(&self, block: &Block) -> Vec<String> {
        let mut lines = Vec::new();
        self.with_comments(block, &mut lines, |_| Vec::new());
        lines.extend(self.comments_within(&block.body));
        lines
    }

    fn apply(&self, path: &str, old: &Old, schema: &Schema) -> Fate {
        for rule in schema.legacy.iter().filter(|rule| rule.path == path) {
            let applies = match &rule.when {
                Some(when) => self
                    .converter
                    .evaluate(when, old, rule)
                    .and_then(|answer| answer.as_bool()),
                None => Some(!self.is_todays_form(path, old, schema)),
            };
            match applies {
                Some(false) => {}
                Some(true) => {
                    return self
                        .rewrite(rule, old, schema)
                        .map_or(Fate::Uncertain, Fate::Becomes);
                }
                None => return Fate::Uncertain,
            }
        }
        Fate::NoRule
    }

    fn is_todays_form(&self, path: &str, old: &Old, schema: &Schema) -> bool {
        match old {
            Old::Setting(expression) => schema.setting(path).is_some_and(|setting| {
                let value = self
                    .converter
                    .scope
                    .evaluate(&self.file.source, expression)
                    .ok();
                value
                    .zip(setting.value_type.as_ref())
                    .is_none_or(|(value, wanted)| wanted.convert(&value).is_ok())
            }),
            Old::Blocks(blocks) => {
                schema.block(path).is_some() && blocks.iter().all(|(block, _)| block.is_labeled())
            }
            Old::Remainders(_) => false,
        }
    }

    fn rewrite(&self, rule: &LegacyRule, old: &Old, schema: &Schema) -> Option<Vec<String>> {
        let is_plain_rename = rule.value.is_none() && rule.sets.is_none() && rule.ignored.is_none();
        let mut lines = match (old, schema.block(rule.target()).filter(|_| is_plain_rename)) {
            (Old::Blocks(blocks), Some(target)) => {
                let renamed = blocks.iter().map(|(block, _)| {
                    let mut edits = self.edits(block, &target.schema);
                    edits.push((range(&block.ident), target.name.clone()));
                    self.with_edits(block, edits)
                });
                return renamed.collect();
            }
            (Old::Blocks(blocks), None) => blocks
                .iter()
                .flat_map(|(block, _)| self.comments(block))
                .collect(),
            (Old::Remainders(blocks), _) => {
                self.comments_within(blocks.iter().flat_map(|(_, rest)| rest).copied())
            }
            (Old::Setting(_), _) => Vec::new(),
        };
        match rule.ignored {
            // With other variables, it might mean something.
            Some(_) if rule.when.is_some() && !self.converter.is_constant(old) => return None,
            Some(_) => {}
            None => lines.extend(self.converter.lines(rule, old, schema)?),
        }
        Some(lines)
    }
}

fn name_of(structure: &Structure) -> &str {
    match structure {
        Structure::Attribute(attribute) => attribute.key.as_str(),
        Structure::Block(block) => block.ident.as_str(),
    }
}

/// Each setting alone, and the blocks of each kind together. No group is empty.
fn by_name(block: &Block) -> Vec<Vec<&Structure>> {
    let identity = |structure| (name_of(structure), Structure::is_block(structure));
    let mut seen = BTreeSet::new();
    let firsts = block
        .body
        .iter()
        .filter(|structure| seen.insert(identity(structure)));
    firsts
        .map(|first| {
            block
                .body
                .iter()
                .filter(|other| identity(other) == identity(first))
                .collect()
        })
        .collect()
}
