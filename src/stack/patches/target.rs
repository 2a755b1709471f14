//! Which objects a patch is for.

use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow};
use kube::core::{Expression, SelectorExt};
use regex::Regex;
use serde_json::Value;

use crate::object::GroupKind;

/// A part that is `None` matches all.
#[derive(Clone, Debug, Default)]
pub(super) struct Target {
    pub api_group: Option<Regex>,
    pub kind: Option<Regex>,
    pub name: Option<Regex>,
    pub namespace: Option<Regex>,
    pub labels: Vec<Expression>,
}

/// As in kustomize, a regular expression that must match the whole text.
pub(super) fn pattern(written: &str) -> Result<Regex> {
    Regex::new(&format!("^(?:{written})$"))
        .map_err(|_| anyhow!("`{written}` is not a regular expression; for any text, write `.*`"))
}

/// The form that `kubectl --selector` takes.
pub(super) fn label_selector(written: &str) -> Result<Vec<Expression>> {
    static REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?x) ^\s* (?: ! \s* (?<absent>[\w./-]+) | (?<key>[\w./-]+)
            (?: \s* (?<sign>==?|!=) \s* (?<value>[\w.-]*) | \s+ (?<word>in|notin) \s* \( (?<values>[\w.,\s-]*) \) )? )
            \s* (?:,|$)";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let (mut requirements, mut rest) = (Vec::new(), written);
    while !rest.trim().is_empty() {
        let found = REQUIREMENT.captures(rest).with_context(|| {
            format!("`{written}` is not a label selector, such as \"app=web,tier in (a, b)\"")
        })?;
        let part = |name| found.name(name).map(|part| part.as_str());
        let key = part("key")
            .or(part("absent"))
            .unwrap_or_default()
            .to_owned();
        let values = part("value").or(part("values"));
        let values = values.map(|all| all.split(',').map(|it| it.trim().to_owned()).collect());
        requirements.push(match (values, part("sign").or(part("word"))) {
            (Some(values), Some("!=" | "notin")) => Expression::NotIn(key, values),
            (Some(values), _) => Expression::In(key, values),
            _ if part("absent").is_some() => Expression::DoesNotExist(key),
            _ => Expression::Exists(key),
        });
        rest = &rest[found[0].len()..];
    }
    Ok(requirements)
}

impl Target {
    pub(super) fn matches(&self, object: &Value, default_namespace: &str) -> bool {
        let api_group = text(&object["apiVersion"])
            .rsplit_once('/')
            .map_or("", |(group, _)| group);
        let kind = GroupKind {
            api_group: api_group.to_owned(),
            kind: text(&object["kind"]).to_owned(),
        };
        let namespace = match text(&object["metadata"]["namespace"]) {
            _ if kind.is_built_in_cluster_wide() => "",
            "" => default_namespace,
            written => written,
        };
        let labels = || {
            let written = object["metadata"]["labels"]
                .as_object()
                .into_iter()
                .flatten();
            written.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
        };
        self.matches_kind(&kind.kind)
            && accepts(&self.api_group, api_group)
            && accepts(&self.name, name(object))
            && accepts(&self.namespace, namespace)
            && self.labels.iter().all(|it| it.matches(&labels().collect()))
    }

    pub(super) fn matches_kind(&self, kind: &str) -> bool {
        accepts(&self.kind, kind)
    }
}

pub(super) fn kind_and_name(object: &Value) -> (String, String) {
    (text(&object["kind"]).to_owned(), name(object).to_owned())
}

/// A hook may have only the start of a name.
fn name(object: &Value) -> &str {
    let metadata = &object["metadata"];
    metadata["name"]
        .as_str()
        .unwrap_or(text(&metadata["generateName"]))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn accepts(pattern: &Option<Regex>, text: &str) -> bool {
    pattern
        .as_ref()
        .is_none_or(|pattern| pattern.is_match(text))
}
