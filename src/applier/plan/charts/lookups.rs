//! Notices when something that a chart has looked up changes, so that the chart is rendered again.
//!
//! A chart's own objects do not count. One that makes a thing only where it finds none would otherwise
//! take that away again in the next apply.

use futures::future::join_all;
use serde_json::{Value, json};

use super::Charts;
use crate::applier::plan::draft::{self, Draft};
use crate::applier::store::ownership::Holder;
use crate::applier::store::record::RecordedLookup;
use crate::helm::Lookup;
use crate::object::{self, Object, ObjectId};

impl Charts<'_> {
    pub(super) fn record_lookups<'a>(
        &self,
        draft: &Draft<'_>,
        lookups: &[Lookup],
        own: impl Iterator<Item = &'a Object> + Clone,
    ) -> Vec<RecordedLookup> {
        // Their namespaces are not filled in yet.
        let is_own = |id: &ObjectId| {
            own.clone().any(|it| {
                (&it.id.kind, &it.id.name) == (&id.kind, &id.name)
                    && [&*it.id.namespace, &draft.component.namespace, ""].contains(&&*id.namespace)
            })
        };
        let others = lookups.iter().filter(|it| !it.id.iter().any(is_own));
        let recorded = others.map(|lookup| RecordedLookup {
            path: lookup.path.clone(),
            id: lookup.id.clone(),
            found: self.fingerprint(draft, lookup),
        });
        recorded.collect()
    }

    /// What they find now, if that is what they found then.
    pub(super) async fn repeat_lookups(
        &self,
        draft: &Draft<'_>,
        recorded: &[RecordedLookup],
    ) -> Option<Vec<Lookup>> {
        let repeat = async |then: &RecordedLookup| {
            let client = &self.request.cluster_client?.client;
            let now = Lookup {
                path: then.path.clone(),
                id: then.id.clone(),
                // The render says what is wrong.
                found: Lookup::read(client, &then.path).await.ok()?,
            };
            (self.fingerprint(draft, &now) == then.found).then_some(now)
        };
        let repeated = join_all(recorded.iter().map(repeat)).await;
        repeated.into_iter().collect()
    }

    /// Makes it what a first install would have found.
    pub(super) fn hide_own_objects(&self, draft: &Draft<'_>, lookup: &mut Lookup) {
        let release = draft::release_of(draft.component);
        let is_own = |live: &Value| match self.inventory.tenant.holder_of(live) {
            Holder::Release(holder) => Some(holder) == release,
            Holder::Component(holder) => holder == draft.name(),
            Holder::Nobody => object::is_hook(live),
            Holder::OtherTenant(_) => false,
        };
        lookup.found.take_if(|found| is_own(found));
        let items = lookup.found.as_mut().and_then(|it| it.get_mut("items"));
        if let Some(Value::Array(items)) = items {
            items.retain(|item| !is_own(item));
        }
    }

    fn fingerprint(&self, draft: &Draft<'_>, lookup: &Lookup) -> String {
        let mut lookup = lookup.clone();
        self.hide_own_objects(draft, &mut lookup);
        let found = json!(lookup.lasting_objects()).to_string();
        self.inventory.salt.fingerprint(&found)
    }
}
