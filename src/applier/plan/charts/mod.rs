//! Finds out for each chart whether its release needs a new revision, and renders those that may.

mod elsewhere;
mod lookups;
mod passwords;
mod render;
mod stored_manifests;
mod unread_values;

use std::rc::Rc;

use anyhow::Result;
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::draft::{ChartOutput, Draft};
use super::kinds::Kinds;
use super::model::{ChartPlan, ChartWork};
use super::request::{Render, Request};
use super::{dependencies, revisions, rollback};
use crate::applier::store::fingerprint;
use crate::applier::store::inventory::Inventory;
use crate::applier::store::record::{Capabilities, RecordedRelease};
use crate::applier::store::releases::Releases;
use crate::diagnostic::Diagnostics;
use crate::helm::{self, Content, Fetched, Questions};
use crate::kubernetes::Api;
use crate::stack::{Crds, Release};
use crate::tools;
pub(crate) use passwords::NewPasswords;
pub(super) use passwords::{keep_passwords, mark_passwords};

/// A chart may bring a CRD because it sees another's. In practice the second round is the last.
const MOST_ROUNDS: usize = 5;

/// What is known to have changed since a chart was last rendered.
#[derive(Clone, Copy)]
struct Changes {
    inputs: bool,
    lookups: bool,
}

pub(super) struct Charts<'a> {
    pub request: &'a Request<'a>,
    pub inventory: &'a Inventory,
    pub releases: &'a Releases,
    /// What the cluster has before this run.
    pub served: &'a Kinds,
    pub version: OnceCell<Value>,
}

impl Charts<'_> {
    /// A chart sees the APIs that the cluster will have. Which those are is known only once the other
    /// charts are rendered, so one that asks about an API of theirs is rendered once more.
    pub(super) async fn resolve(&self, drafts: &mut [Draft<'_>], kinds: &mut Kinds) {
        for _ in 0..MOST_ROUNDS {
            (drafts.iter()).for_each(|draft| kinds.define(draft.written()));
            dependencies::add_definition_edges(drafts, kinds, self.served);
            let providers = dependencies::providers(drafts);
            let due = drafts.iter().enumerate().filter_map(|(index, draft)| {
                let release = draft.component.release.as_ref()?;
                let asked = draft
                    .chart
                    .as_ref()
                    .map(|it| (it.recorded.questions(), &it.apis));
                if asked
                    .as_ref()
                    .is_some_and(|(questions, _)| !questions.asks_about_apis())
                {
                    return None;
                }
                let apis =
                    dependencies::kinds_seen_by(draft, drafts, &providers, self.served).apis();
                let is_answered = asked.is_some_and(|(questions, told)| {
                    questions.answers(&Value::Null, told) == questions.answers(&Value::Null, &apis)
                });
                (!is_answered)
                    .then_some(async move { (index, self.plan(draft, release, apis).await) })
            });
            let planned = join_all(due).await;
            if planned.is_empty() {
                return;
            }
            for (index, (chart, output)) in planned {
                (drafts[index].chart, drafts[index].output) = (Some(chart), output);
            }
        }
    }

    async fn plan(
        &self,
        draft: &Draft<'_>,
        release: &Release,
        apis: Vec<Api>,
    ) -> (ChartPlan, ChartOutput) {
        let recorded = RecordedRelease::pending(&draft.component.namespace, &release.name);
        let revisions = self.releases.of(&recorded.id).to_vec();
        let mut plan = ChartPlan {
            adopts: revisions::latest(&revisions).is_some()
                && !self.inventory.owns(&recorded.id, &revisions),
            version: draft.previous.and_then(|record| record.version.clone()),
            recorded,
            revisions,
            work: ChartWork::Stands,
            fetched: None,
            apis,
            lookups: Vec::new(),
            can_vary: false,
            value_changes: Vec::new(),
            may_have_had_secrets: false,
            findings: Vec::new(),
            new_passwords: NewPasswords::default(),
            stored_in: None,
        };
        let output = self.decide(draft, release, &mut plan).await;
        let output = output.unwrap_or_else(|error| {
            plan.work = ChartWork::Unrendered(Diagnostics::from_error(&error));
            ChartOutput::default()
        });
        (plan, output)
    }

    async fn decide(
        &self,
        draft: &Draft<'_>,
        release: &Release,
        plan: &mut ChartPlan,
    ) -> Result<ChartOutput> {
        plan.recorded.inputs = match &self.request.render {
            // The chart may have changed on disk since it was planned.
            Render::Again(_, inputs) => inputs.clone(),
            Render::Stored(target) => return rollback::restore(self.request, target, plan).await,
            Render::Changed | Render::All => self.inputs(draft, release, plan).await?,
        };
        let public = (release.stand_in.as_ref()).map(|_| release.fingerprint().to_string());
        plan.recorded.secrets = public.map(|it| self.inventory.salt.fingerprint(&it));
        let deployed = revisions::latest(&plan.revisions).filter(|it| it.is_deployed());
        plan.recorded.revision = deployed.map_or(0, |it| it.number());
        // The record's word counts only for the revision that is deployed.
        let recorded = (draft.previous.and_then(|record| record.release.as_ref()))
            .filter(|_| deployed.is_some() && !plan.adopts)
            .filter(|it| (&it.id, it.revision) == (&plan.recorded.id, plan.recorded.revision));
        let is_as_recorded = recorded.is_some_and(|it| it.inputs == plan.recorded.inputs);
        let told = recorded.and_then(|it| it.capabilities.as_ref());
        let looked_up = recorded.map_or(&[][..], |it| &it.lookups);
        let lookups = self.repeat_lookups(draft, looked_up).await;
        let changes = Changes {
            inputs: told.is_some() && !is_as_recorded,
            lookups: lookups.is_none(),
        };
        let may_stand = is_as_recorded
            && recorded.is_some_and(|it| it.secrets == plan.recorded.secrets)
            && !changes.lookups
            && !self.request.regenerates(draft.name());
        if may_stand && matches!(self.request.render, Render::Changed) {
            let asked = match told {
                Some(told) => Some(told.clone()),
                // An older record does not say what the chart asks. If that can't be found out, it stands.
                None => match self.fetch(release, plan).await {
                    Ok(chart) => (Content::read(&chart, release)?.questions.is_empty())
                        .then(Capabilities::default),
                    Err(_) => return Ok(ChartOutput::default()),
                },
            };
            if let Some(asked) = asked
                && self.is_still_answered(&asked, &plan.apis).await?
            {
                plan.recorded.capabilities = Some(asked);
                plan.recorded.lookups = looked_up.to_vec();
                plan.lookups = lookups.unwrap_or_default();
                return Ok(ChartOutput::default());
            }
        }
        self.render(draft, release, plan, changes).await
    }

    async fn inputs(
        &self,
        draft: &Draft<'_>,
        release: &Release,
        plan: &mut ChartPlan,
    ) -> Result<String> {
        let identity = match helm::identity(&release.chart)? {
            Some(identity) => identity,
            None => self.fetch(release, plan).await?.digest.clone(),
        };
        let ignored = draft.component.ignore_fields.iter();
        let ignored: Vec<_> = ignored
            .map(|it| (&it.objects.kind, &it.objects.name, &it.path))
            .collect();
        let mut inputs = vec![json!(identity), json!(release.values), json!(ignored)];
        // Without these, it stays what older records have.
        inputs.extend((release.crds == Crds::Skip).then(|| json!("without crds/")));
        inputs.extend((!release.patches.is_empty()).then(|| release.patches.identity()));
        Ok(self.inventory.salt.fingerprint(&json!(inputs).to_string()))
    }

    async fn fetch(&self, release: &Release, plan: &mut ChartPlan) -> Result<Rc<Fetched>> {
        let chart = match (&plan.fetched, &self.request.render) {
            (Some(chart), _) | (_, Render::Again(chart, _)) => chart.clone(),
            _ => self.request.helm.fetch(&release.chart).await?.into(),
        };
        Ok(plan.fetched.insert(chart).clone())
    }

    async fn capabilities(&self, questions: &Questions, apis: &[Api]) -> Result<Capabilities> {
        if questions.is_empty() {
            return Ok(Capabilities::default());
        }
        let version = if questions.version {
            self.version().await?
        } else {
            &Value::Null
        };
        Ok(Capabilities {
            questions: questions.clone(),
            answers: fingerprint::plain(&questions.answers(version, apis)),
        })
    }

    /// An API that is down has not gone.
    async fn is_still_answered(&self, told: &Capabilities, apis: &[Api]) -> Result<bool> {
        let mut down = self.request.unavailable_groups();
        Ok(down.any(|group| told.questions.asks_about_group(group))
            || self.capabilities(&told.questions, apis).await? == *told)
    }

    /// Of a cluster that does not exist yet: the one that it is to have, or else that of `local`.
    async fn version(&self) -> Result<&Value> {
        let read = async || {
            if let Some(cluster) = self.request.cluster_client {
                return Ok(serde_json::from_str(
                    &cluster.client.get_text("/version").await?,
                )?);
            }
            let pinned = tools::pinned_package("kube-apiserver")?.version;
            let set = self
                .request
                .cluster
                .platform
                .settings
                .get("kubernetes_version");
            let it = crate::version::parse(set.and_then(Value::as_str).unwrap_or(&pinned))?;
            let [major, minor] = [it.major, it.minor].map(|number| number.to_string());
            anyhow::Ok(json!({"major": major, "minor": minor, "gitVersion": format!("v{it}")}))
        };
        self.version.get_or_try_init(read).await
    }
}
