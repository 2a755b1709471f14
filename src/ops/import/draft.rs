//! The stack that an import is writing. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::text::{self, expression};
use super::vocabulary::Vocabulary;
use crate::yaml;

pub(crate) const VARIABLES_FILE: &str = "stack.vars";

/// By path within the stack's folder.
pub(super) type Files = Vec<(PathBuf, Vec<u8>)>;

/// A `component` block.
#[derive(Clone, Default)]
pub(crate) struct Block {
    pub name: String,
    /// What it stands for, such as a Kustomization.
    pub from: String,
    pub(super) settings: Vec<(&'static str, Value)>,
    pub(super) depends_on: BTreeSet<String>,
}

/// Something that the old tool did and that the stack does not.
#[derive(Serialize)]
pub(crate) struct NotCarried {
    pub subject: String,
    pub reason: String,
}

#[derive(Default)]
pub(super) struct Draft {
    /// The cluster block's own.
    pub settings: Vec<(&'static str, Value)>,
    pub blocks: Vec<Block>,
    pub files: Files,
    pub not_carried: Vec<NotCarried>,
    pub locals: Map<String, Value>,
    /// Sensitive ones, with their values.
    pub variables: BTreeMap<String, String>,
    /// If templates made the values, a text that this does not cover may be a secret.
    pub vocabulary: Option<Rc<Vocabulary>>,
    names: BTreeSet<String>,
}

impl Block {
    pub(super) fn new(name: String, from: impl ToString, source: &str) -> Self {
        Self {
            name,
            from: from.to_string(),
            settings: vec![("source", source.into())],
            ..Self::default()
        }
    }

    /// Null leaves it out.
    pub(super) fn set(&mut self, key: &'static str, value: impl Into<Value>) {
        let value = value.into();
        self.settings
            .extend((!value.is_null()).then_some((key, value)));
    }

    pub(super) fn add(&mut self, list: &'static str, item: impl Into<Value>) {
        match self.settings.iter_mut().find(|it| it.0 == list) {
            Some((_, Value::Array(items))) => items.push(item.into()),
            _ => self.set(list, vec![item.into()]),
        }
    }

    pub(crate) fn get(&self, key: &str) -> &Value {
        self.settings
            .iter()
            .find(|it| it.0 == key)
            .map_or(&Value::Null, |it| &it.1)
    }

    fn text(&self) -> String {
        let needs = self.depends_on.iter().filter(|it| **it != self.name);
        let needs: Value = needs
            .map(|it| expression(format!("component{}", text::step(it))))
            .collect();
        let needs = (needs != json!([])).then_some(("depends_on", &needs));
        let settings =
            text::attributes(2, self.settings.iter().map(|it| (it.0, &it.1)).chain(needs));
        text::block(
            &format!("component {}", text::quoted(&self.name)),
            1,
            &[settings],
        )
    }
}

impl Draft {
    /// The first of these that no block has, made fit for a component.
    pub(super) fn take_name(&mut self, wishes: &[&str]) -> String {
        const LONGEST_STEM: usize = 58;
        let plain = |letter: char| {
            if letter.is_ascii_alphanumeric() {
                letter.to_ascii_lowercase()
            } else {
                '-'
            }
        };
        let stems = wishes.iter().map(|it| {
            String::from_iter(it.chars().map(plain).take(LONGEST_STEM))
                .trim_matches('-')
                .to_owned()
        });
        let last = stems.clone().next_back().unwrap_or_default();
        let mut candidates = stems.chain((2..).map(|number| format!("{last}-{number}")));
        candidates
            .find(|it| self.names.insert(it.clone()))
            .unwrap_or_default()
    }

    pub(super) fn block(&mut self, name: &str) -> Option<&mut Block> {
        self.blocks.iter_mut().find(|it| it.name == name)
    }

    pub(super) fn leave(&mut self, subject: impl ToString, reason: impl Into<String>) {
        let (subject, reason) = (subject.to_string(), reason.into());
        if self
            .not_carried
            .iter()
            .all(|it| (&it.subject, &it.reason) != (&subject, &reason))
        {
            self.not_carried.push(NotCarried { subject, reason });
        }
    }

    /// Names each key of `object` that is set, and is not among the `known` words.
    pub(super) fn leave_other_keys(
        &mut self,
        subject: &impl ToString,
        object: &Value,
        known: &str,
    ) {
        let is_set =
            |it: &Value| ![json!(null), json!(false), json!(""), json!([]), json!({})].contains(it);
        for (key, _) in object
            .as_object()
            .into_iter()
            .flatten()
            .filter(|it| is_set(it.1))
        {
            if !known.split_whitespace().any(|it| it == key) {
                self.leave(
                    subject.to_string(),
                    format!("its `{key}` has no counterpart"),
                );
            }
        }
    }

    /// Gives its path.
    pub(super) fn add_file(&mut self, folder: &str, stem: &str, content: String) -> String {
        let stems = [stem.to_owned()].into_iter();
        let stems = stems.chain((2..).map(|it| format!("{stem}-{it}")));
        let path = (stems.map(|stem| format!("{folder}/{stem}.yaml")))
            .find(|path| self.files.iter().all(|it| it.0.as_os_str() != &**path))
            .unwrap_or_default();
        self.files.push((path.clone().into(), content.into()));
        path
    }

    pub(super) fn add_values_file(&mut self, block: &mut Block, values: &Value) -> Result<()> {
        if values.as_object().is_some_and(|it| !it.is_empty()) {
            let path = self.add_file("values", &block.name, yaml::to_string(values)?);
            block.add("values_files", path);
        }
        Ok(())
    }

    /// Gives the expression for it.
    pub(super) fn add_variable(&mut self, wish: &str, secret: &str) -> String {
        let stem = wish
            .to_lowercase()
            .replace(|it: char| !it.is_ascii_alphanumeric(), "_");
        let stem = if stem.starts_with(char::is_alphabetic) {
            stem
        } else {
            format!("secret_{stem}")
        };
        let known = self
            .variables
            .iter()
            .find(|it| it.1 == secret)
            .map(|it| it.0.clone());
        let mut names = [stem.clone()]
            .into_iter()
            .chain((2..).map(|it| format!("{stem}_{it}")));
        let name = known
            .or_else(|| names.find(|it| !self.variables.contains_key(it)))
            .unwrap_or_default();
        self.variables.insert(name.clone(), secret.to_owned());
        format!("var.{name}")
    }

    /// A variable of `substitute` that several blocks give the same text becomes a local.
    fn share_substitutions(&mut self) {
        let mut users: BTreeMap<(String, String), usize> = BTreeMap::new();
        let all = self
            .blocks
            .iter()
            .filter_map(|it| it.get("substitute").as_object())
            .flatten();
        for (name, text) in all.filter_map(|it| Some((it.0.clone(), it.1.as_str()?.to_owned()))) {
            *users.entry((name, text)).or_default() += 1;
        }
        for ((name, text), _) in users
            .into_iter()
            .filter(|it| it.1 > 1 && !it.0.1.is_empty())
        {
            let local = name.to_lowercase();
            if self.locals.contains_key(&local) {
                continue;
            }
            let maps = self
                .blocks
                .iter_mut()
                .flat_map(|it| &mut it.settings)
                .filter(|it| it.0 == "substitute");
            for value in maps
                .filter_map(|it| it.1.get_mut(&name))
                .filter(|it| **it == text)
            {
                *value = expression(format!("local.{local}"));
            }
            self.locals.insert(local, text.into());
        }
    }

    /// The text of stack.hcl. The variables' values join the files.
    pub(super) fn finish(&mut self) -> String {
        self.share_substitutions();
        let declaration = text::attributes(
            1,
            [("type", &expression("string")), ("sensitive", &json!(true))],
        );
        let declared = self.variables.keys().map(|it| {
            text::block(
                &format!("variable \"{it}\""),
                0,
                std::slice::from_ref(&declaration),
            )
        });
        let mut parts = Vec::from_iter(declared);
        if !self.variables.is_empty() {
            let values = Vec::from_iter(self.variables.iter().map(|(name, it)| (name, json!(it))));
            let values = text::attributes(0, values.iter().map(|it| (it.0.as_str(), &it.1)));
            self.files.push((VARIABLES_FILE.into(), values.into()));
        }
        let locals = text::attributes(1, self.locals.iter().map(|it| (it.0.as_str(), it.1)));
        parts.extend((!locals.is_empty()).then(|| text::block("locals", 0, &[locals])));
        let own = text::attributes(1, self.settings.iter().map(|it| (it.0, &it.1)));
        let body = Vec::from_iter([own].into_iter().chain(self.blocks.iter().map(Block::text)));
        parts.push(text::block("cluster \"self-managed\"", 0, &body));
        parts.join("\n")
    }
}
