//! What would keep a rollout from working. Each check is a pure function of the cluster as it will be,
//! and says nothing of what it cannot know. docs/guides/checks.md describes them.

pub(super) mod image_not_found;
pub(super) mod missing_reference;
pub(super) mod no_endpoints;
pub(super) mod pod_refused;
pub(super) mod quota_exceeded;
pub(super) mod still_in_use;
pub(super) mod unschedulable;

use crate::diagnostic::Diagnostic;
use crate::object::ObjectId;
use crate::plan::Check;

pub(super) struct Problem {
    pub check: Check,
    pub object: ObjectId,
    /// The other object whose change brings it about.
    pub cause: Option<ObjectId>,
    /// What does not exist, so that the nearest name that does can be looked for.
    pub missing: Option<ObjectId>,
    pub diagnostic: Diagnostic,
}

impl Problem {
    pub(super) fn new(check: Check, object: &ObjectId, message: String) -> Self {
        Self {
            check,
            object: object.clone(),
            cause: None,
            missing: None,
            diagnostic: match check {
                Check::PodRefused => Diagnostic::error(message),
                _ => Diagnostic::warning(message),
            },
        }
    }

    fn caused_by(self, cause: Option<&ObjectId>) -> Self {
        let cause = cause.cloned();
        Self { cause, ..self }
    }

    fn help(self, help: impl Into<String>) -> Self {
        let diagnostic = self.diagnostic.help(help);
        Self { diagnostic, ..self }
    }

    pub(super) fn suggest(
        self,
        written: &str,
        known: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let diagnostic = self.diagnostic.suggest(written, known);
        Self { diagnostic, ..self }
    }
}
