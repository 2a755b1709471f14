//! All that a plan warns of or refuses. Whoever plans gives findings, and reads no flag.

use serde::Serialize;

use crate::diagnostic::{Diagnostic, Diagnostics, Severity};
use crate::object::ObjectId;
use crate::stack::{Component, IGNORABLE_CHECKS};

/// The names are a promise, and docs/reference/plans.md explains them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) enum Check {
    Adoption,
    StillManaged,
    Replacement,
    Protected,
    ProtectionLifted,
    Rejected,
    Unreadable,
    Unchecked,
    Locked,
    Kept,
    NotApplied,
    NotReady,
    MissingOutput,
    MadeTwice,
    Hosts,
    RemovedApi,
    NotEnforced,
    PodRefused,
    QuotaExceeded,
    MissingReference,
    StillInUse,
    Unschedulable,
    ImageNotFound,
    UnreadValue,
    NoEndpoints,
    /// Any other error.
    Invalid,
    /// Any other warning.
    Notice,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) enum Flag {
    #[serde(rename = "--adopt")]
    Adopt,
    #[serde(rename = "--allow-replace")]
    AllowReplace,
}

#[derive(Clone, Debug)]
pub(crate) struct Finding {
    pub check: Check,
    pub component: Option<String>,
    pub object: Option<ObjectId>,
    /// The flag that would allow it.
    pub needs: Option<Flag>,
    pub diagnostic: Diagnostic,
}

impl Check {
    pub(crate) fn is_ignorable(self) -> bool {
        IGNORABLE_CHECKS.contains(&format!("{self:?}").as_str())
    }

    pub(crate) fn is_ignored_by(self, component: &Component) -> bool {
        component.ignore_checks.contains(&format!("{self:?}"))
    }

    pub(crate) fn finds(self, diagnostic: Diagnostic) -> Finding {
        Finding {
            check: self,
            component: None,
            object: None,
            needs: None,
            diagnostic,
        }
    }
}

impl From<Diagnostic> for Finding {
    fn from(diagnostic: Diagnostic) -> Self {
        match diagnostic.severity {
            Severity::Error => Check::Invalid.finds(diagnostic),
            Severity::Warning => Check::Notice.finds(diagnostic),
        }
    }
}

impl Finding {
    pub(crate) fn unless(self, flag: Flag) -> Self {
        let needs = Some(flag);
        Self { needs, ..self }
    }

    pub(crate) fn in_component(self, name: &str) -> Self {
        let component = Some(name.to_owned());
        Self { component, ..self }
    }

    pub(crate) fn of_object(self, id: &ObjectId) -> Self {
        let object = Some(id.clone());
        Self { object, ..self }
    }

    pub(crate) fn is_error(&self) -> bool {
        self.diagnostic.severity == Severity::Error
    }

    /// An apply goes on past what it cannot read, since it may be what mends that.
    pub(crate) fn stops_an_apply(&self) -> bool {
        self.is_error() && self.check != Check::Unreadable
    }

    /// A plan succeeds if its apply would lack only a flag, or the handover that comes after the review.
    pub(crate) fn fails_a_plan(&self) -> bool {
        self.is_error() && self.needs.is_none() && self.check != Check::StillManaged
    }

    pub(crate) fn as_warning(&self) -> Diagnostic {
        match self.stops_an_apply() {
            true => (self.diagnostic.clone().about("apply would refuse")).into_warning(),
            false => self.diagnostic.clone().into_warning(),
        }
    }
}

/// The flags that a run was given.
#[derive(Clone, Copy, Default)]
pub(crate) struct Consent {
    pub adopt: bool,
    pub allow_replace: bool,
}

impl Consent {
    pub(crate) fn allows(self, finding: &Finding) -> bool {
        match finding.needs {
            Some(Flag::Adopt) => self.adopt,
            Some(Flag::AllowReplace) => self.allow_replace,
            None => false,
        }
    }

    /// The one place where a plan is refused.
    pub(crate) fn judge<'a>(
        self,
        findings: impl IntoIterator<Item = &'a Finding>,
    ) -> Result<(), Diagnostics> {
        let refused = (findings.into_iter()).filter(|it| it.stops_an_apply() && !self.allows(it));
        let mut errors = Diagnostics::default();
        errors.extend(refused.map(|it| it.diagnostic.clone()));
        errors.or_value(())
    }
}

/// The first few, for a message.
pub(crate) fn listed(items: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    const MOST_NAMED: usize = 5;
    let mut items: Vec<_> = items.into_iter().map(|it| it.to_string()).collect();
    if items.len() > MOST_NAMED {
        let more = items.split_off(MOST_NAMED).len();
        items.push(format!("and {more} more"));
    }
    (!items.is_empty()).then(|| items.join(", "))
}
