//! `for_each` and `dynamic`.

use std::collections::BTreeMap;

use hcl::edit::expr::Expression;

use super::body::Nested;
use super::entry::{Entry, Simple};
use crate::config::Value;
use crate::diagnostic::{Diagnostic, Diagnostics};

const MOST_REPEATS: usize = 10_000;
const MOST_NESTED_REPEATS: usize = 100_000;

/// One repeat of a block. A block with no `for_each` has exactly one.
#[derive(Clone)]
pub struct Instance {
    pub block: Nested,
    pub key: Option<String>,
    pub each: Option<Value>,
}

impl Instance {
    pub fn name(&self, label: &str) -> String {
        match &self.key {
            Some(key) => format!("{label}-{key}"),
            None => label.to_owned(),
        }
    }
}

impl Nested {
    pub fn instances(&self) -> Result<Vec<Instance>, Diagnostics> {
        let Some(entry) = self.peek("for_each") else {
            return Ok(vec![Instance {
                block: self.clone(),
                key: None,
                each: None,
            }]);
        };
        self.instances_for(&entry)
    }

    pub fn instances_for(&self, for_each: &Entry) -> Result<Vec<Instance>, Diagnostics> {
        let collection = self.collection(for_each)?;
        let by_key = match collection.items() {
            Some(items) => keyed_by_themselves(items, for_each)?,
            None => collection.fields().cloned().unwrap_or_default(),
        };
        let copies = self.copies * by_key.len();
        let instances = by_key.into_iter().map(|(key, value)| {
            let each = iteration(key.as_str().into(), value);
            let mut block = Nested {
                copies,
                ..self.clone()
            };
            block.bind("each", &each);
            Instance {
                block,
                key: Some(key),
                each: Some(each),
            }
        });
        Ok(instances.collect())
    }

    /// The blocks that a `dynamic` block stands for.
    pub(super) fn expand_dynamic(&self, found: &mut Diagnostics) -> Vec<Nested> {
        let Some(kind) = found.keep(self.label()) else {
            return Vec::new();
        };
        let mut body = self.open(found);
        let (for_each, labels) = (body.take("for_each"), body.take("labels"));
        let iterator = body.take_code("iterator");
        let contents = body.take_blocks("content");
        body.finish("a `dynamic` block", found);
        let (Some(for_each), [content]) = (for_each, contents.as_slice()) else {
            found.push(
                Diagnostic::error("a `dynamic` block needs `for_each` and one `content` block")
                    .at(&self.span),
            );
            return Vec::new();
        };
        let iterator = match iterator.as_deref().map(|code| (&code.expression, code)) {
            None => kind,
            Some((Expression::Variable(name), _)) => name.as_str(),
            Some((_, code)) => {
                found.push(
                    Diagnostic::error("`iterator` must be a name, without quotes").at(&code.span),
                );
                return Vec::new();
            }
        };
        let Some(collection) = found.keep(self.collection(&for_each)) else {
            return Vec::new();
        };
        let iterations = collection.entries().unwrap_or_default();
        let copies = self.copies * iterations.len();
        let blocks = iterations.into_iter().filter_map(|(key, value)| {
            let each = iteration(key, value);
            let mut block = Nested {
                kind: kind.to_owned(),
                span: self.span.clone(),
                copies,
                ..content.clone()
            };
            block.bind(iterator, &each);
            if let Some(mut labels) = labels.clone() {
                labels.bind(iterator, &each);
                block.labels = found.keep(labels.read())??.value;
            }
            Some(block)
        });
        blocks.collect()
    }

    fn collection(&self, for_each: &Entry) -> Result<Value, Diagnostics> {
        let collection = for_each.evaluate()?;
        let refuse = |error: Diagnostic| Err(error.at(for_each.value_span()).into());
        if collection.is_unknown() {
            return Err(for_each.needed_early().into());
        }
        let count = collection.count().ok_or_else(|| {
            let error = for_each.expected("a map, or a set of strings", &collection);
            error.help("for a count, write `toset(range(3))`")
        })?;
        if collection.sensitive {
            return refuse(
                Diagnostic::error("`for_each` cannot be sensitive: its keys become names")
                    .help("loop over `nonsensitive(keys(...))` and look the values up"),
            );
        }
        if count > MOST_REPEATS {
            return refuse(Diagnostic::error(format!(
                "`for_each` has {count} items, and the limit is {MOST_REPEATS}"
            )));
        }
        if count * self.copies > MOST_NESTED_REPEATS {
            return refuse(Diagnostic::error(format!(
                "with the loops around it, `for_each` makes {} blocks, and the limit is {MOST_NESTED_REPEATS}",
                count * self.copies
            )));
        }
        Ok(collection)
    }
}

fn keyed_by_themselves(
    items: &[Value],
    for_each: &Entry,
) -> Result<BTreeMap<String, Value>, Diagnostic> {
    let mut by_key = BTreeMap::new();
    for item in items {
        if item.contains_unknown() {
            return Err(for_each.needed_early());
        }
        let key = String::from_value(item).filter(|_| !item.sensitive);
        let key = key.ok_or_else(|| {
            Diagnostic::error("the items of `for_each` must be strings that are not sensitive")
                .label(for_each.value_span(), format!("holds {}", item.type_name()))
                .help("give each item a key: `{ for item in list : item.name => item }`")
        })?;
        if by_key.insert(key.clone(), item.clone()).is_some() {
            return Err(Diagnostic::error(format!("`for_each` holds `{key}` twice"))
                .at(for_each.value_span())
                .help("remove one, or wrap the list in `toset(...)`"));
        }
    }
    Ok(by_key)
}

fn iteration(key: Value, value: Value) -> Value {
    Value::object([("key", key), ("value", value)])
}
