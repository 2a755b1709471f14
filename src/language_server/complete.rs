//! What can be written at the cursor.

use std::collections::HashSet;
use std::ops::Range;

use lsp_types::CompletionItemKind as Icon;
use serde_json::{Value, json};

use super::Question;
use super::cursor::Spot;
use super::documents::lsp_range;
use super::explain::{block_text, folder_text, setting_text};
use super::syntax_tree::{Attribute, Block};
use super::vocabulary::takes_label;
use crate::catalog::{Kind, Setting};
use crate::config;

struct Offer {
    label: String,
    icon: Icon,
    detail: String,
    /// In Markdown.
    documentation: String,
    /// What to insert, if not the label.
    text: Option<String>,
    snippet: Option<String>,
}

impl Offer {
    fn new(label: impl Into<String>, icon: Icon, documentation: impl Into<String>) -> Self {
        Self {
            label: label.into(),
            icon,
            detail: String::new(),
            documentation: documentation.into(),
            text: None,
            snippet: None,
        }
    }
}

impl Question<'_> {
    pub(super) fn complete(&self, takes_snippets: bool) -> Value {
        let cursor = &self.cursor;
        let mut replaced = cursor.word.clone();
        let offers = match cursor.spot {
            Spot::Key { is_alone } if !cursor.is_in_quotes => self.keys(is_alone),
            Spot::Label(block) => self.labels(block),
            Spot::Value(attribute) => self.values(attribute, &mut replaced),
            _ => Vec::new(),
        };
        let range = lsp_range(&cursor.document.text, &replaced);
        let mut seen = HashSet::new();
        let offers = offers
            .into_iter()
            .filter(|offer| seen.insert(offer.label.clone()));
        let items = offers.enumerate().map(|(position, offer)| {
            let snippet = offer.snippet.filter(|_| takes_snippets);
            json!({
                "kind": offer.icon,
                "detail": offer.detail,
                "documentation": {"kind": "markdown", "value": offer.documentation},
                "sortText": format!("{position:05}"),
                "insertTextFormat": if snippet.is_some() { 2 } else { 1 },
                "textEdit": {"range": range, "newText": snippet.or(offer.text).as_ref().unwrap_or(&offer.label)},
                "label": offer.label,
            })
        });
        items.collect()
    }

    /// Required settings first. Those that are set already are left out.
    fn keys(&self, is_alone: bool) -> Vec<Offer> {
        let (cursor, mut terms) = (&self.cursor, self.terms());
        terms
            .settings
            .retain(|it| it.name == cursor.word() || cursor.body.attribute(&it.name).is_none());
        terms
            .settings
            .sort_by_key(|setting| setting.default.is_some());
        let settings = terms.settings.iter().map(|setting| Offer {
            detail: match setting.default {
                Some(_) => setting.type_text(),
                None => format!("{}, required", setting.type_text()),
            },
            text: is_alone.then(|| format!("{} = ", setting.name)),
            ..Offer::new(&setting.name, Icon::Property, setting_text(setting))
        });
        let blocks = terms.blocks.iter().map(|block| {
            let label = if takes_label(block) { " \"$1\"" } else { "" };
            Offer {
                detail: "block".into(),
                snippet: is_alone.then(|| format!("{}{label} {{\n\t$0\n}}", block.name)),
                ..Offer::new(&block.name, Icon::Struct, block_text(block))
            }
        });
        settings.chain(blocks).collect()
    }

    fn labels(&self, block: &Block) -> Vec<Offer> {
        if block
            .labels
            .first()
            .is_some_and(|first| first.range.end < self.cursor.offset)
        {
            return Vec::new();
        }
        let terms = self.terms();
        let plain = |name: &str| Offer::new(name, Icon::Value, "");
        self.quoted(match block.kind.text.as_str() {
            "cluster" => self.folders(Kind::Platform),
            "component" => {
                // A block with the name of an included one overrides it.
                let others = self
                    .components()
                    .into_iter()
                    .map(|(_, other)| other.label());
                let is_written = |label: &&str| {
                    self.cursor
                        .body
                        .blocks("component")
                        .any(|own| own.label() == *label)
                };
                let mut offers = self.folders(Kind::Component);
                offers.extend(others.filter(|label| !is_written(label)).map(plain));
                offers
            }
            "backend" => (self.vocabulary.backends.iter())
                .map(|(name, _)| plain(name))
                .collect(),
            "requires" => self.other_components(),
            "dynamic" => {
                let kinds = terms.blocks.iter().filter(|block| block.name != "dynamic");
                kinds
                    .map(|block| Offer::new(&block.name, Icon::Struct, block_text(block)))
                    .collect()
            }
            kind => {
                let allowed = terms
                    .block(kind)
                    .into_iter()
                    .flat_map(|block| &block.labels.allowed);
                allowed.map(|label| plain(label)).collect()
            }
        })
    }

    fn values(&self, attribute: &Attribute, replaced: &mut Range<usize>) -> Vec<Offer> {
        let cursor = &self.cursor;
        let before = &cursor.document.text[attribute.value.start..cursor.word.start];
        let setting = self.terms().setting(&attribute.key.text);
        if cursor.is_in_quotes {
            return self.strings(attribute, setting);
        }
        // After an index or a call, only the value could tell what follows.
        if before.ends_with('.') {
            return Vec::new();
        }
        let typed = &cursor.document.text[cursor.word.start..cursor.offset];
        if let Some((parent, _)) = typed.rsplit_once('.') {
            replaced.start += parent.len() + 1;
            let rest = &cursor.document.text[replaced.clone()];
            replaced.end = replaced.start + rest.find('.').unwrap_or(rest.len());
            return self.parts_of(&format!("{parent}."));
        }
        let mut offers = Vec::new();
        if before.trim().is_empty() || before.trim_end().ends_with(['[', ',', '?', ':']) {
            offers.extend(self.strings(attribute, setting));
            let words: &[&str] = match setting {
                Some(_) if self.is_in("variable") && attribute.key.text == "type" => &[
                    "string", "number", "bool", "any", "list", "set", "map", "object", "tuple",
                ],
                Some(setting) if setting.type_text() == "bool" => &["true", "false"],
                _ => &[],
            };
            offers.extend(words.iter().map(|word| Offer::new(*word, Icon::Value, "")));
        }
        // A variable's own settings can use no names.
        if !self.is_in("variable") {
            let is_bound = |offer: &Offer| match offer.label.as_str() {
                "component" => attribute.key.text == "depends_on",
                "component_set" => attribute.key.text == "include",
                _ => true,
            };
            offers.extend(self.parts_of("").into_iter().filter(is_bound));
            offers.extend(config::function_signatures().map(function));
        }
        offers
    }

    fn strings(&self, attribute: &Attribute, setting: Option<&Setting>) -> Vec<Offer> {
        self.quoted(match attribute.key.text.as_str() {
            "source" if self.is_in("component") => self.folders(Kind::Component),
            "depends_on" if self.cursor.is_in_quotes => self.other_components(),
            _ => {
                let allowed = setting.into_iter().flat_map(|it| &it.constraints.allowed);
                let offers = allowed.map(|value| Offer::new(value, Icon::Value, ""));
                match setting.is_some_and(|setting| setting.type_text() == "number") {
                    true => return offers.collect(),
                    false => offers.collect(),
                }
            }
        })
    }

    /// What may follow `prefix`, up to the next dot.
    fn parts_of(&self, prefix: &str) -> Vec<Offer> {
        let own = self
            .own_component()
            .map(|label| format!("component.{label}"));
        let names = self
            .names()
            .into_iter()
            .filter(|named| Some(&named.name) != own.as_ref());
        let parts = names.filter_map(|named| {
            let part = named.name.strip_prefix(prefix)?.split('.').next()?;
            Some(Offer::new(part, Icon::Variable, named.description))
        });
        parts.collect()
    }

    fn other_components(&self) -> Vec<Offer> {
        self.parts_of("component.")
    }

    fn own_component(&self) -> Option<&str> {
        let mut blocks = self.cursor.blocks.iter();
        Some(blocks.find(|block| block.kind.text == "component")?.label())
    }

    fn folders(&self, kind: Kind) -> Vec<Offer> {
        let folders = self.vocabulary.built_in(kind);
        let offers = folders.iter().map(|folder| Offer {
            detail: folder.description.clone(),
            ..Offer::new(&folder.name, Icon::Module, folder_text(folder))
        });
        offers.collect()
    }

    fn quoted(&self, mut offers: Vec<Offer>) -> Vec<Offer> {
        for offer in offers.iter_mut().filter(|_| !self.cursor.is_in_quotes) {
            offer.text = Some(format!("\"{}\"", offer.label));
        }
        offers
    }
}

fn function(signature: &str) -> Offer {
    let name = signature.split('(').next().unwrap_or_default();
    Offer {
        detail: signature.to_owned(),
        snippet: Some(format!("{name}($0)")),
        ..Offer::new(name, Icon::Function, "")
    }
}
