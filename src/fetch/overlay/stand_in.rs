//! A decrypted file with a stand-in for each secret, for the build that shows which fields depend on one.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use crate::config::{Encrypted, EncryptedFormat, Value, drop_identity};
use crate::secrets::origin::StandIns;
use crate::{json, yaml};

pub(super) struct Decrypted {
    pub file: Encrypted,
    /// A generator makes one field of it, with its comments and its layout.
    pub is_taken_whole: bool,
}

pub(super) struct Swap {
    stand_ins: StandIns,
    /// Where `replacements` split a text. A stand-in keeps these, so that it has the part they ask for.
    delimiters: BTreeSet<String>,
}

impl Swap {
    /// `files` are all of the overlay's.
    pub(super) fn new<'a>(files: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut delimiters = BTreeSet::new();
        for content in files {
            add_delimiters(&String::from_utf8_lossy(content).into(), &mut delimiters);
        }
        Self {
            stand_ins: StandIns::default(),
            delimiters,
        }
    }

    pub(super) fn file(&mut self, decrypted: &Decrypted, content: &[u8]) -> String {
        let (file, text) = (&decrypted.file, String::from_utf8_lossy(content));
        if decrypted.is_taken_whole {
            return self.text(&text);
        }
        let documents = yaml::documents(&text).unwrap_or_default();
        let is_yaml = file.format != EncryptedFormat::Dotenv
            && !documents.is_empty()
            && documents.iter().all(|it| it.is_object() || it.is_array());
        if !is_yaml {
            return self.variables(file, &text);
        }
        let mut public = documents.clone();
        public.iter_mut().for_each(drop_identity);
        let marks = file.marked(&public);
        let swap = |(mut document, marked): (Json, &Value)| {
            self.replace_marked("", &mut document, marked);
            format!("---\n{}\n", json::as_yaml(&document))
        };
        documents.into_iter().zip(&marks).map(swap).collect()
    }

    /// Lines of `KEY=value`, for a generator's `envs`.
    fn variables(&mut self, file: &Encrypted, text: &str) -> String {
        let readable: BTreeSet<_> = file.text.lines().collect();
        let lines = text.lines().filter(|line| !line.trim().starts_with('#'));
        let swap = |line| match readable.contains(line) {
            true => format!("{line}\n"),
            false => self.assignment(line) + "\n",
        };
        lines.map(swap).collect()
    }

    fn assignment(&mut self, text: &str) -> String {
        match text.split_once('=') {
            Some((key, value)) => format!("{key}={}", self.text(value)),
            None => self.text(text),
        }
    }

    /// `key` is the last one on the way to `value`.
    fn replace_marked(&mut self, key: &str, value: &mut Json, marked: &Value) {
        match value {
            Json::Object(fields) => {
                for (key, field) in fields {
                    if let Some(marked) = marked.fields().and_then(|fields| fields.get(key)) {
                        self.replace_marked(key, field, marked);
                    }
                }
            }
            Json::Array(items) => {
                for (item, marked) in items.iter_mut().zip(marked.parts()) {
                    self.replace_marked(key, item, marked);
                }
            }
            _ if !marked.sensitive => {}
            Json::String(text) if key == "literals" => *text = self.assignment(text),
            Json::String(text) => *text = self.text(text),
            Json::Number(number) => *number = StandIns::number(number.as_i64()).into(),
            Json::Bool(_) | Json::Null => {}
        }
    }

    /// Even an empty part gets a stand-in, or a password of nothing but delimiters would be its own.
    fn text(&mut self, secret: &str) -> String {
        if secret.is_empty() {
            return String::new();
        }
        let mut part = |text: &str| self.stand_ins.text(&format!("{text}."));
        let (mut swapped, mut start) = (String::new(), 0);
        for (offset, _) in secret.char_indices() {
            // Of those that start alike, the longest sorts last.
            let mut delimiters = self.delimiters.iter();
            if offset >= start
                && let Some(delimiter) = delimiters.rfind(|it| secret[offset..].starts_with(*it))
            {
                swapped += &part(&secret[start..offset]);
                swapped += delimiter;
                start = offset + delimiter.len();
            }
        }
        swapped + &part(&secret[start..])
    }
}

/// A text is searched as YAML, since a kustomization may hold a plugin's configuration as one.
fn add_delimiters(value: &Json, found: &mut BTreeSet<String>) {
    const KEY: &str = "delimiter";
    match value {
        Json::String(text) if text.contains(KEY) => {
            let documents = yaml::documents(text).unwrap_or_default();
            let inner = documents.iter().filter(|document| !document.is_string());
            inner.for_each(|document| add_delimiters(document, found));
        }
        Json::Array(items) => items.iter().for_each(|item| add_delimiters(item, found)),
        Json::Object(fields) => {
            let own = value[KEY].as_str().filter(|it| !it.is_empty());
            found.extend(own.map(str::to_owned));
            fields.values().for_each(|it| add_delimiters(it, found));
        }
        _ => {}
    }
}
