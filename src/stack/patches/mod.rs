//! `patches`: changes to a component's objects, with the result that kustomize gives.

mod file;
mod merge;
mod operations;
mod read;
mod target;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;

use crate::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::object::Object;
pub(super) use file::with_files;
pub(super) use read::{read, with_folders};
use target::Target;

/// They remember what they have met, since a component's objects come from several places.
#[derive(Clone, Debug, Default)]
pub struct Patches {
    /// In the order in which they apply.
    list: Vec<Patch>,
    /// Kinds and names.
    seen: RefCell<BTreeSet<(String, String)>>,
}

#[derive(Clone, Debug)]
struct Patch {
    /// Its place in the setting, which the documents of one file share.
    number: usize,
    target: Target,
    edit: Edit,
    /// As written, which is all that decides its effect.
    written: Value,
    span: Span,
    has_matched: Cell<bool>,
}

#[derive(Clone, Debug)]
enum Edit {
    Merge(Value),
    /// From a file, with each scalar as it is spelt there.
    SpeltMerge(Value, Value),
    Operations(Vec<Value>),
}

impl Patches {
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// Changes whenever a patch does. It may hold secrets.
    pub fn identity(&self) -> Value {
        self.list
            .iter()
            .map(|patch| patch.written.clone())
            .collect()
    }

    /// The patched object, or `None` if a patch deletes it. `namespace` is for one that names none.
    pub fn apply(&self, object: Object, namespace: &str) -> Result<Option<Object>, Diagnostic> {
        if self.is_empty() {
            return Ok(Some(object));
        }
        let broken = |error| Diagnostic::error(format!("once {} is patched, {error}", object.id));
        let body = self.apply_to_body(Value::clone(&object.body), namespace)?;
        let patched = body
            .map(|body| Object::new(body).map_err(broken))
            .transpose()?;
        Ok(patched.map(|patched| Object {
            sensitive: object.sensitive.clone(),
            ..patched
        }))
    }

    fn apply_to_body(
        &self,
        mut object: Value,
        namespace: &str,
    ) -> Result<Option<Value>, Diagnostic> {
        self.seen
            .borrow_mut()
            .insert(target::kind_and_name(&object));
        for patch in &self.list {
            if !patch.target.matches(&object, namespace) {
                continue;
            }
            patch.has_matched.set(true);
            let (kind, name) = target::kind_and_name(&object);
            let edited = patch.edit.apply(object).map_err(|error| {
                Diagnostic::error(format!(
                    "patch {} does not fit {kind} {name}: {error:#}",
                    patch.number
                ))
                .at(&patch.span)
            })?;
            let Some(edited) = edited else {
                return Ok(None);
            };
            object = edited;
        }
        Ok(Some(object))
    }

    /// Refuses each patch that has matched no object so far.
    pub fn check_all_matched(&self) -> Result<(), Diagnostics> {
        const MOST_LISTED: usize = 30;
        let (mut found, seen) = (Diagnostics::default(), self.seen.borrow());
        for patch in self.list.iter().filter(|it| !it.has_matched.get()) {
            let mut near: Vec<_> = seen
                .iter()
                .filter(|(kind, _)| patch.target.matches_kind(kind))
                .collect();
            if near.is_empty() {
                near.extend(seen.iter());
            }
            let mut names: Vec<_> = near
                .iter()
                .take(MOST_LISTED)
                .map(|(kind, name)| format!("{kind} {name}"))
                .collect();
            names.extend((near.len() > MOST_LISTED).then(|| "more".to_owned()));
            let remedy = match names.is_empty() {
                true => "this component has no objects; remove the patch".to_owned(),
                false => format!(
                    "change its target, or remove it; the component has {}",
                    names.join(", ")
                ),
            };
            found.push(
                Diagnostic::error(format!("patch {} matches no object", patch.number))
                    .at(&patch.span)
                    .help(remedy),
            );
        }
        found.or_value(())
    }
}

impl Edit {
    fn apply(&self, object: Value) -> Result<Option<Value>> {
        let mut edited = match self {
            Self::Merge(patch) => merge::apply(object, patch)?,
            Self::SpeltMerge(patch, spelt) => {
                let patch = file::with_quotes_of(&object, patch, spelt);
                merge::apply(object, &patch)?
            }
            Self::Operations(operations) => Some(operations::apply(object, operations)?),
        };
        for pointer in ["/metadata/labels", "/metadata/annotations"] {
            let map =
                (edited.as_mut()).and_then(|object| object.pointer_mut(pointer)?.as_object_mut());
            for text in map.into_iter().flat_map(|map| map.values_mut()) {
                if text.is_number() || text.is_boolean() {
                    *text = text.to_string().into();
                }
            }
        }
        Ok(edited)
    }
}
