//! Notes each apply that changes a component in its history.

use anyhow::Result;
use serde_json::{Value, json};

use super::work::Work;
use crate::applier::observe::{ObjectQuery, Observed};
use crate::applier::plan::model::ComponentPlan;
use crate::applier::store::history::{self, Entry, State};
use crate::applier::store::record::{Apply, ApplyOutcome, Origin, Record, ReleaseId};
use crate::applier::store::{keys, retention};
use crate::diagnostic::Diagnostic;
use crate::object::fields;
use crate::stack::Component;
use crate::{actor, git};

impl Work<'_> {
    /// Puts this apply into the record that is about to be written, so that a kill leaves a trace.
    pub(super) async fn begin_apply(
        &self,
        plan: &ComponentPlan,
        component: &Component,
        is_change: bool,
        record: &mut Record,
    ) -> Result<()> {
        let previous = self.cluster.inventory.records.get(&plan.name);
        if previous.is_some_and(|it| it.complete) && !is_change {
            return Ok(());
        }
        if let Some(killed) = record.unfinished.take() {
            self.store_entry(Entry::new(killed), record).await;
        } else if let Some(previous) = previous.filter(|it| it.applies == 0 && it.complete) {
            self.keep_first_state(plan, component, previous).await?;
            record.applies = 1;
        }
        let folder = &self.run.cluster.span.source.directory;
        let head = self.head.get_or_init(|| git::head(folder)).await.as_ref();
        record.applies += 1;
        record.unfinished = Some(Apply {
            number: record.applies,
            time: format!("{:.3}", self.cluster.client.now()),
            user: Some(actor::name()),
            run_url: actor::run_url(),
            commit: head.map(|it| it.commit.clone()),
            dirty: head.is_some_and(|it| it.is_dirty),
            version: record.version.clone(),
            outcome: ApplyOutcome::Incomplete,
            rollback_to: record.rolled_back_to,
        });
        Ok(())
    }

    pub(super) async fn end_apply(
        &self,
        component: &Component,
        record: &mut Record,
        revision_uid: Option<String>,
    ) {
        let Some(apply) = record.unfinished.take() else {
            return;
        };
        let mut entry = Entry::new(Apply {
            outcome: ApplyOutcome::Failed,
            ..apply
        });
        if record.complete {
            let objects = component.objects.iter().map(|object| &*object.body);
            let state = state_of(record, &component.namespace, revision_uid);
            self.succeed(&mut entry, state, objects.collect()).await;
        }
        self.store_entry(entry, record).await;
    }

    /// A stackctl that kept no history applied this component last. What it applied is read back from
    /// the fields that it owns, so that the first change since can be rolled back too.
    async fn keep_first_state(
        &self,
        plan: &ComponentPlan,
        component: &Component,
        record: &Record,
    ) -> Result<()> {
        let cluster = self.cluster;
        let own = || {
            record
                .current_objects()
                .filter(|(_, it)| it.origin == Origin::Config)
        };
        let queried = ObjectQuery::all_of(record).filter(|it| it.origin == Origin::Config);
        let (observed, mut objects) = (Observed::read(cluster, queried).await?, Vec::new());
        for (id, entry) in own() {
            objects.extend(observed.get(id)?.present().map(|live| {
                let mut object = fields::owned(live, &[entry.origin.manager()]);
                let metadata = json!({"name": id.name, "namespace": live["metadata"]["namespace"]});
                let head =
                    json!({"apiVersion": entry.api_version, "kind": id.kind, "metadata": metadata});
                json_patch::merge(&mut object, &head);
                object
            }));
        }
        let release = record.release.as_ref();
        let mut revisions = plan.chart.iter().flat_map(|chart| &chart.revisions);
        let revision = revisions.find(|it| Some(it.number()) == release.map(|it| it.revision));
        let namespace = release.map_or(&component.namespace, |it| &it.id.namespace);
        let state = state_of(record, namespace, revision.map(|it| it.uid.clone()));
        let written = cluster.inventory.written_at.get(&record.component);
        let mut entry = Entry::new(Apply {
            number: 1,
            time: written.cloned().unwrap_or_default(),
            version: record.version.clone(),
            ..Apply::default()
        });
        self.succeed(&mut entry, state, objects.iter().collect())
            .await;
        self.store_entry(entry, record).await;
        Ok(())
    }

    async fn succeed(&self, entry: &mut Entry, mut state: State, objects: Vec<&Value>) {
        let objects = serde_json::to_string(&objects).unwrap_or_default();
        let salt = &self.cluster.inventory.salt;
        let revision = state.release.as_ref().map(|it| it.revision);
        state.fingerprint = salt.fingerprint(&format!("{revision:?}{objects}"));
        state.objects_fingerprint = Some(salt.fingerprint(&objects));
        entry.apply.outcome = ApplyOutcome::Succeeded;
        let kept = entry.keep(state, &objects, &self.keys).await;
        entry.lacks = kept
            .err()
            .map(|error| format!("its objects were not kept: {error:#}"));
    }

    /// The UIDs of the release's revisions that a rollback with no `--to` may need.
    pub(super) async fn revisions_to_keep(&self, release: &ReleaseId) -> Result<Vec<String>> {
        let mut records = self.cluster.inventory.records.values();
        let Some(record) = records.find(|it| it.releases().any(|own| own == release)) else {
            return Ok(Vec::new());
        };
        let entries = history::read(&self.cluster.client, record).await?;
        let states = retention::fallbacks(&entries).flat_map(|it| &it.state);
        Ok(states.filter_map(|it| it.revision_uid.clone()).collect())
    }

    /// The apply itself matters more than the note of it.
    async fn store_entry(&self, entry: Entry, record: &Record) {
        if let Err(error) = entry.store(&self.cluster.client, record).await
            && self.may_go_on().await.is_ok()
        {
            let lost = format!(
                "cannot write the history of `{}`: {error:#}",
                record.component
            );
            self.run.reporter.warn(Diagnostic::warning(lost));
        }
    }
}

fn state_of(record: &Record, namespace: &str, revision_uid: Option<String>) -> State {
    let own = record
        .current_objects()
        .filter(|(_, it)| it.origin == Origin::Config);
    State {
        fingerprint: String::new(),
        objects_fingerprint: None,
        source: record.source.clone(),
        namespace: namespace.to_owned(),
        release: record.release.clone(),
        revision_uid,
        sensitive: record.sensitive(),
        settings: record.settings.clone(),
        key_namespaces: own.map(|(id, _)| keys::namespace_for(id)).collect(),
    }
}
