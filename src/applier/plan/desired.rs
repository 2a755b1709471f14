//! An object that the config asks for, with its final identity.

use std::collections::BTreeSet;
use std::rc::Rc;

use serde_json::{Value, json};

use super::model::Phase;
use crate::applier::observe::ObjectQuery;
use crate::applier::store::fingerprint::{Paths, Salt};
use crate::applier::store::record::Origin;
use crate::helm::DeletePolicy;
use crate::object::{ObjectId, diff, dropped, fields, ignore, server_side};
use crate::secrets::Secrets;

/// An object's JSON, kept as text: parsed, ten thousand of them would fill a hundred megabytes.
#[derive(Clone, PartialEq)]
pub(crate) struct Manifest(Rc<str>);

impl Manifest {
    pub(crate) fn of(object: &Value) -> Self {
        Self(object.to_string().into())
    }

    pub(crate) fn from_text(json: &str) -> Self {
        Self(json.into())
    }

    pub(crate) fn text(&self) -> &str {
        &self.0
    }

    pub(crate) fn parse(&self) -> Value {
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

#[derive(Clone)]
pub(crate) struct Desired {
    pub id: ObjectId,
    pub api_version: String,
    pub origin: Origin,
    /// With its marks. `None` for a chart's object that is known only from the record.
    pub body: Option<Manifest>,
    /// The paths of `ignore_fields`.
    pub ignored: Vec<Vec<String>>,
    pub hook: Option<Box<HookRun>>,
    /// The paths of the fields that depend on a secret.
    pub sensitive: Vec<String>,
    /// It is marked as never to be deleted.
    pub is_kept: bool,
    /// It is marked as not to be touched once it exists.
    pub is_only_created: bool,
    /// Argo CD's sync wave, or a hook's weight.
    pub wave: i64,
}

/// One run of a hook.
#[derive(Clone)]
pub(crate) struct HookRun {
    pub event: &'static str,
    pub phase: Phase,
    /// Its place among the release's hooks. `None` for one of the component's own.
    pub index: Option<usize>,
    pub delete_policies: Vec<DeletePolicy>,
}

impl Desired {
    pub(crate) fn hook_phase(&self) -> Option<Phase> {
        Some(self.hook.as_ref()?.phase)
    }

    /// It covers what is ignored too, so that a field is compared again once it no longer is.
    pub(crate) fn fingerprint(&self, salt: &Salt) -> Option<String> {
        let body = self.body.as_ref()?.text();
        Some(salt.fingerprint(&format!("{body}{}", json!(self.ignored))))
    }

    /// Those that depend on a secret, and those in which one is found.
    pub(crate) fn sensitive_paths(&self, secrets: &Secrets) -> Vec<String> {
        let body = self
            .body
            .iter()
            .filter(|body| secrets.appear_in(body.text()));
        let found = body.flat_map(|body| diff::sensitive_paths(&body.parse(), secrets));
        let paths: BTreeSet<_> = found.chain(self.sensitive.iter().cloned()).collect();
        paths.into_iter().collect()
    }

    /// `Null` if it has no body.
    pub(crate) fn parsed(&self) -> Value {
        self.body.as_ref().map(Manifest::parse).unwrap_or_default()
    }

    /// What to apply over `live`, where we take over the fields of `predecessors`.
    pub(crate) fn as_sent(&self, live: Option<&Value>, predecessors: &[String]) -> Value {
        let (id, mut body) = (&self.id, self.parsed());
        server_side::tidy(id, &mut body);
        server_side::leave_to_controllers(id, &mut body);
        let Some(live) = live else {
            return body;
        };
        let managers = [predecessors, &[self.origin.manager().to_owned()]].concat();
        let owned = fields::owned(live, &managers);
        server_side::align_account_names(id, &mut body, &owned);
        server_side::reset_address_families(id, &mut body, &owned);
        server_side::keep_enforced_selectors(&mut body, live);
        for path in self.ignored_as_stored() {
            ignore::keep_live(&mut body, live, &path);
        }
        body
    }

    /// The paths of `ignore_fields`, where the live object has them.
    pub(crate) fn ignored_as_stored(&self) -> Vec<Vec<String>> {
        let mut paths = self.ignored.clone();
        let tops = paths.iter_mut().filter_map(|path| path.first_mut());
        for top in tops.filter(|it| self.id.is_secret() && *it == "stringData") {
            *top = "data".into();
        }
        paths
    }

    /// `known`, and the fields that this sets.
    pub(crate) fn fields_with(&self, known: &Paths, salt: &Salt) -> Paths {
        known.with(&dropped::paths(&self.id, &self.as_sent(None, &[])), salt)
    }

    /// Whether this hook is deleted on that occasion.
    pub(crate) fn is_deleted_by(&self, policy: DeletePolicy) -> bool {
        let mut policies = self.hook.iter().flat_map(|hook| &hook.delete_policies);
        !self.is_spared() && policies.any(|own| *own == policy)
    }

    /// Of hooks, Helm spares only CRDs. We spare all that is never pruned, and apply over it.
    pub(crate) fn is_spared(&self) -> bool {
        self.id.holds_data() || self.is_kept && !self.runs()
    }

    pub(crate) fn is_own_hook(&self) -> bool {
        self.hook.as_ref().is_some_and(|it| it.index.is_none())
    }

    fn runs(&self) -> bool {
        self.hook.is_some() && (self.id.is_job() || self.id.is("", "Pod"))
    }

    /// Whether this hook deletes its earlier self. Applied over, a Job or a Pod would not run again.
    pub(crate) fn is_made_anew(&self) -> bool {
        self.runs() || self.is_deleted_by(DeletePolicy::BeforeHookCreation)
    }

    pub(crate) fn query(&self) -> ObjectQuery<'_> {
        ObjectQuery {
            id: &self.id,
            api_version: &self.api_version,
            origin: self.origin,
        }
    }
}
