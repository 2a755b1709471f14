//! What a plan does to one Terraform resource, host or Kubernetes object.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::object::diff::{self, FieldChange};
use crate::object::{ObjectId, marks};

pub(crate) const UNKNOWN: &str = "(known after apply)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum Action {
    Create,
    Update,
    Replace,
    Delete,
}

impl Action {
    pub fn destroys(self) -> bool {
        matches!(self, Self::Replace | Self::Delete)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ResourceChange {
    pub address: String,
    pub action: Action,
    /// What differs, a line each, with secrets masked.
    pub details: Vec<String>,
    /// `None` for what is not Terraform's, such as a host.
    #[serde(flatten)]
    pub planned: Option<Planned>,
}

/// A resource or an output, as it will be.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Planned {
    /// `None` for an output.
    #[serde(rename = "type")]
    pub resource_type: Option<String>,
    /// Masked.
    pub after: Value,
    /// Mirrors `after`, with `true` where a part is known only after the apply.
    pub after_unknown: Value,
    /// For the digest. It is masked by origin alone, so it does not depend on what the secrets are.
    #[serde(skip)]
    pub fingerprint: String,
}

impl ResourceChange {
    pub fn new(address: impl Into<String>, action: Action) -> Self {
        Self {
            address: address.into(),
            action,
            details: Vec::new(),
            planned: None,
        }
    }

    pub fn detail(mut self, detail: impl Into<String>) -> Self {
        self.details.push(detail.into());
        self
    }
}

/// What happens to one object.
pub(crate) struct ObjectChange {
    pub action: Action,
    pub object: ObjectId,
    /// Empty for a new object: see [`Self::fields`].
    pub changed_fields: Vec<FieldChange>,
    pub before: Option<Document>,
    pub after: Option<Document>,
    /// Whether the server has accepted it in a dry run.
    pub checked: bool,
    pub adopted_from: Option<String>,
    /// The event that runs it, if it is a chart's hook.
    pub hook: Option<String>,
    /// Something is lost that would not be made again anyway, as a hook would.
    pub destroys: bool,
    pub notes: Vec<String>,
}

impl ObjectChange {
    pub(crate) fn new(action: Action, object: &ObjectId) -> Self {
        Self {
            action,
            object: object.clone(),
            changed_fields: Vec::new(),
            before: None,
            after: None,
            checked: true,
            adopted_from: None,
            hook: None,
            destroys: action.destroys(),
            notes: Vec::new(),
        }
    }

    /// `other` is the same change, planned with other stand-ins for the outputs that are not known yet.
    pub(crate) fn mark_unknown(&mut self, other: &Self) {
        if let Some((own, other)) = self.after.as_mut().zip(other.after.as_ref()) {
            let mut after = own.parse();
            mark_differences(&mut after, &other.parse());
            *own = Document::new(&after);
        }
        self.changed_fields.retain_mut(|field| {
            let twin = other.changed_fields.iter().find(|it| it.path == field.path);
            if twin.is_some_and(|it| it.after != field.after) {
                field.after = Some(UNKNOWN.into());
            }
            twin.is_some()
        });
    }

    /// Whether the object is made afresh, with no earlier one to compare it with. A hook is, each time.
    pub(crate) fn is_new(&self) -> bool {
        self.action == Action::Create || self.hook.is_some()
    }

    /// A new object's are worked out only when asked for: a first plan may hold thousands.
    pub(crate) fn fields(&self) -> Cow<'_, [FieldChange]> {
        match self.after.as_ref().filter(|_| self.is_new()) {
            Some(after) => {
                let mut fields = diff::between(&Value::Null, &after.parse());
                fields.retain(|field| !marks::is_mark(field));
                fields.into()
            }
            None => self.changed_fields.as_slice().into(),
        }
    }
}

/// A workload whose pods are replaced.
#[derive(Clone)]
pub(crate) struct Restart {
    pub object: ObjectId,
    /// The ConfigMap or Secret that it restarts for. `None` if its own change does it.
    pub config: Option<ObjectId>,
    /// Why none of its pods serves for a while.
    pub downtime: Option<&'static str>,
}

/// An object's JSON, kept as text: parsed, ten thousand of them would fill a hundred megabytes.
#[derive(Serialize)]
pub(crate) struct Document(Box<RawValue>);

impl Document {
    pub(crate) fn new(object: &Value) -> Self {
        Self(serde_json::value::to_raw_value(object).unwrap_or_default())
    }

    pub(crate) fn from_text(json: &str) -> Self {
        Self(RawValue::from_string(json.to_owned()).unwrap_or_default())
    }

    pub(crate) fn parse(&self) -> Value {
        serde_json::from_str(self.0.get()).unwrap_or_default()
    }
}

fn mark_differences(value: &mut Value, other: &Value) {
    match (&mut *value, other) {
        (Value::Object(own), Value::Object(other)) if own.keys().eq(other.keys()) => {
            (own.values_mut().zip(other.values())).for_each(|it| mark_differences(it.0, it.1))
        }
        (Value::Array(own), Value::Array(other)) if own.len() == other.len() => {
            (own.iter_mut().zip(other)).for_each(|it| mark_differences(it.0, it.1))
        }
        (own, other) if own == other => {}
        _ => *value = UNKNOWN.into(),
    }
}
