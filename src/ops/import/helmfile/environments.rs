//! One stack from what each environment comes to. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::ops::import::draft::{Block, Draft};
use crate::ops::import::text::{self, expression};

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(^|\$\{|^tonumber\()var\.(\w+)").expect("the pattern is valid"));

pub(super) struct Environment {
    cluster: String,
    context: Option<String>,
    draft: Draft,
}

impl Environment {
    pub(super) fn new(name: &str, context: Option<String>, draft: Draft) -> Self {
        let cluster = (name.to_lowercase()).replace(|it: char| !it.is_ascii_alphanumeric(), "-");
        let mut own = Self {
            cluster,
            context,
            draft,
        };
        let mut used = BTreeSet::new();
        for text in own.settings().flat_map(text::expressions_in) {
            used.extend(VARIABLE.captures_iter(text).map(|it| it[2].to_owned()));
        }
        own.draft.variables.retain(|name, _| used.contains(name));
        own
    }

    fn settings(&mut self) -> impl Iterator<Item = &mut Value> {
        let blocks = self.draft.blocks.iter_mut();
        blocks.flat_map(|it| &mut it.settings).map(|it| &mut it.1)
    }

    fn rename_file(&mut self, old: &Path) {
        let new = old.with_extension(format!("{}.yaml", self.cluster));
        let items = self.settings().filter_map(Value::as_array_mut).flatten();
        for item in items {
            let path = match item.is_object() {
                true => item.get_mut("file"),
                false => Some(item),
            };
            if let Some(path) = path.filter(|it| it.as_str() == old.to_str()) {
                *path = json!(new);
            }
        }
        for file in self.draft.files.iter_mut().filter(|it| it.0 == old) {
            file.0 = new.clone();
        }
    }

    fn rename_variable(&mut self, old: &str, taken: &mut BTreeSet<String>) {
        let Some(secret) = self.draft.variables.remove(old) else {
            return;
        };
        let mut new = format!("{old}_{}", self.cluster.replace('-', "_"));
        while !taken.insert(new.clone()) {
            new.push('_');
        }
        let renamed = |it: &Captures| match &it[2] == old {
            true => format!("{}var.{new}", &it[1]),
            false => it[0].to_owned(),
        };
        for text in self.settings().flat_map(text::expressions_in) {
            *text = VARIABLE.replace_all(text, renamed).into_owned();
        }
        self.draft.variables.insert(new, secret);
    }
}

/// A file or a variable that differs between the environments gets the name of each.
pub(super) fn join(draft: &mut Draft, mut environments: Vec<Environment>) {
    let drafts = || environments.iter().map(|it| &it.draft);
    let files = differing(drafts().flat_map(|it| &it.files).map(|it| (&it.0, &it.1)));
    let variables = differing(drafts().flat_map(|it| &it.variables));
    let mut taken = BTreeSet::from_iter(drafts().flat_map(|it| it.variables.keys().cloned()));
    for environment in &mut environments {
        files.iter().for_each(|it| environment.rename_file(it));
        (variables.iter()).for_each(|it| environment.rename_variable(it, &mut taken));
        let part = &mut environment.draft;
        draft.files.append(&mut part.files);
        draft.variables.append(&mut part.variables);
        for left in part.not_carried.drain(..) {
            draft.leave(left.subject, left.reason);
        }
    }
    draft.files.sort();
    draft.files.dedup();
    if environments.len() > 1 && environments.iter().any(|it| it.context.is_none()) {
        let remedy = "no `kubeContext` says which cluster each is in; set each one's `context`, and `shared = true` if they are in the same";
        draft.leave("the environments", remedy);
    }
    join_blocks(draft, &environments);
}

/// The names that come with more than one content.
fn differing<'a, Name: Ord + Clone + 'a, Content: PartialEq>(
    all: impl Iterator<Item = (&'a Name, Content)>,
) -> BTreeSet<Name> {
    let (mut last, mut names) = (BTreeMap::new(), BTreeSet::new());
    for (name, content) in all {
        if last.get(name).is_some_and(|it| *it != content) {
            names.insert(name.clone());
        }
        last.insert(name, content);
    }
    names
}

/// One block for each release. A setting that differs between the environments goes by the cluster's name.
fn join_blocks(draft: &mut Draft, environments: &[Environment]) {
    let clusters = Vec::from_iter(environments.iter().map(|it| it.cluster.clone()));
    let contexts = environments.iter().map(|it| json!(it.context));
    let blocks = Vec::from_iter(environments.iter().map(|it| &it.draft.blocks));
    let by_cluster = |values: Vec<(&String, Value)>, name: &str| match values
        .iter()
        .all(|it| it.1 == values[0].1)
    {
        true => values.into_iter().next().map(|it| it.1).unwrap_or_default(),
        false => text::indexed(values.into_iter().collect(), name),
    };
    match &clusters[..] {
        [only] => draft
            .settings
            .extend((only != "default").then(|| ("cluster_name", json!(only)))),
        all => draft.settings.extend([
            (
                "for_each",
                expression(format!("toset({})", text::on_one_line(&json!(all)))),
            ),
            ("cluster_name", expression("each.key")),
        ]),
    }
    let context = by_cluster(clusters.iter().zip(contexts).collect(), "each.key");
    draft
        .settings
        .extend((!context.is_null()).then_some(("context", context)));
    for first in blocks.iter().copied().flatten() {
        if draft.block(&first.name).is_some() {
            continue;
        }
        let twins = Vec::from_iter(
            clusters
                .iter()
                .zip(&blocks)
                .map(|(cluster, all)| (cluster, all.iter().find(|it| it.name == first.name))),
        );
        let mut block = Block {
            settings: Vec::new(),
            ..first.clone()
        };
        for (key, _) in twins.iter().flat_map(|it| it.1).flat_map(|it| &it.settings) {
            if block.get(key).is_null() && *key != "enabled" {
                let values = twins
                    .iter()
                    .filter_map(|(cluster, it)| Some((*cluster, it.as_ref()?.get(key).clone())));
                block.set(key, by_cluster(values.collect(), "cluster.name"));
            }
        }
        let enabled = twins.iter().map(|(cluster, it)| {
            (
                *cluster,
                json!(it.is_some_and(|it| *it.get("enabled") != false)),
            )
        });
        block.set(
            "enabled",
            Some(by_cluster(enabled.collect(), "cluster.name")).filter(|it| *it != true),
        );
        block.depends_on.extend(
            twins
                .iter()
                .flat_map(|it| it.1)
                .flat_map(|it| it.depends_on.clone()),
        );
        draft.blocks.push(block);
    }
}
