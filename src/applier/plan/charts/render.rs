//! Renders a chart, and tells from the result whether its release needs a new revision.

use anyhow::{Result, bail};

use super::passwords::Inputs;
use super::{Changes, Charts};
use crate::applier::plan::draft::{self, ChartOutput, Draft};
use crate::applier::plan::kinds::Kinds;
use crate::applier::plan::model::{ChartPlan, ChartWork};
use crate::applier::plan::request::Render;
use crate::applier::plan::{in_force, revisions};
use crate::applier::store::record::{Capabilities, Origin};
use crate::diagnostic::Diagnostic;
use crate::helm::chance::ChartCopy;
use crate::helm::{self, Content, Operation, Rendering, Status, Stored, View};
use crate::kubernetes::Api;
use crate::object::Object;
use crate::stack::Release;

/// A Secret holds one mebibyte, which `encode` makes a third longer.
const LARGEST_RELEASE: usize = (1 << 20) / 3 * 4;

impl Charts<'_> {
    pub(super) async fn render(
        &self,
        draft: &Draft<'_>,
        release: &Release,
        plan: &mut ChartPlan,
        changes: Changes,
    ) -> Result<ChartOutput> {
        let id = plan.recorded.id.clone();
        if let Some(other) = self
            .inventory
            .find_foreign(|record| record.releases().any(|own| *own == id))
        {
            let taken = Diagnostic::error(format!("the {id} belongs to {}", other.tenant()));
            bail!(taken.help("set another `release_name` or `namespace`"));
        }
        revisions::check_free(&id, &plan.revisions, !plan.adopts)?;
        let chart = self.fetch(release, plan).await?;
        let rendering = Rendering {
            release,
            namespace: &id.namespace,
            chart: &chart,
        };
        let (mut content, view) = self.open(rendering, plan.apis.clone()).await?;
        let (mut output, mut previous) = match self.request.cluster_client {
            Some(cluster) if self.inventory.sees_secrets => {
                in_force::read(&cluster.client, plan).await?
            }
            _ => Default::default(),
        };
        let mut operation = revisions::operation(&plan.revisions);
        let mut last = plan.revisions.last().map_or(0, |it| it.number());
        let mut is_deployed = plan.recorded.revision > 0;
        if operation == Operation::Install
            && let Some((namespace, stored)) = self.stored_elsewhere(&id).await?
        {
            output.installed.splice(0..0, stored.objects()?);
            (output.earlier_hooks).splice(0..0, stored.hooks()?.into_iter().map(|it| it.object));
            (operation, last) = (Operation::Upgrade, last.max(stored.revision()));
            is_deployed = plan.revisions.is_empty() && stored.status() == Status::Deployed;
            plan.adopts |= plan.revisions.is_empty();
            (plan.stored_in, previous) = (Some(namespace), Some(stored));
        }
        let follows = (operation == Operation::Upgrade).then_some(last);
        let inputs = Inputs {
            draft,
            rendering,
            content: &content,
            follows,
            view: &view,
            output: &output,
            previous: previous.as_ref(),
        };
        let rendered = Box::pin(self.render_keeping_passwords(&inputs)).await;
        plan.can_vary = content.can_vary;
        plan.lookups = view.lookups.borrow().values().cloned().collect();
        plan.recorded.capabilities = Some(Capabilities {
            questions: content.questions.clone(),
            answers: String::new(),
        });
        let rendered = rendered?;
        let mut next = rendered.next;
        if !previous
            .as_ref()
            .is_some_and(|it| it.has_chart_and_values_of(&next))
        {
            plan.findings = Box::pin(self.unread_values(&inputs, &next)).await?;
        }
        let mut objects = next.objects()?;
        let own = (draft.component.objects.iter())
            .chain(&content.definitions)
            .chain(&objects);
        plan.recorded.lookups = self.record_lookups(draft, &plan.lookups, own.clone());
        let own_kinds = own.filter_map(Object::defined_kind);
        content.questions.own_groups = own_kinds.map(|(kind, _)| kind.api_group).collect();
        plan.recorded.capabilities = Some(self.capabilities(&content.questions, &plan.apis).await?);
        plan.version = next.chart_version();

        let previous = previous.as_ref();
        let ignored = |id: &_| draft::ignored_paths(draft.component, id);
        let may_stand = is_deployed && !rendered.outdates_previous;
        let stands = match previous.filter(|it| may_stand && it.has_chart_and_values_of(&next)) {
            Some(deployed) if revisions::is_rendered_as(deployed, [&next; 2], ignored)? => true,
            Some(deployed) if !changes.inputs => {
                self.renders_as(deployed, draft, rendering, &content, view, changes)
                    .await?
            }
            _ => false,
        };
        if stands {
            objects.clone_from(&output.installed);
            next.mark(&mut objects);
            // It is stored where Helm looks for it. Nothing changes, so no hook runs.
            if let Some(mut copy) = previous.filter(|_| plan.stored_in.is_some()).cloned() {
                copy.number(last + 1, previous);
                plan.recorded.revision = last + 1;
                plan.work = ChartWork::Revise(operation, copy);
            }
        } else {
            next.number(last + 1, previous.filter(|_| follows.is_some()));
            if next.encode()?.len() > LARGEST_RELEASE {
                let large = Diagnostic::error(
                    "its release is larger than the mebibyte that Helm can store",
                );
                bail!(large.help(
                    "list the files that its templates don't need in the chart's .helmignore"
                ));
            }
            plan.value_changes = previous
                .map(|it| it.value_changes(release))
                .unwrap_or_default();
            let recorded = draft.previous.and_then(|it| it.release.as_ref());
            plan.may_have_had_secrets = previous.is_some_and(Stored::is_traced)
                || recorded.is_none_or(|it| it.secrets.is_some() || it.revision != last);
            output.hooks = next.hooks()?;
            plan.new_passwords = rendered.new_passwords;
            plan.new_passwords.schedule(&mut output.hooks, operation);
            plan.recorded.revision = last + 1;
            plan.work = ChartWork::Revise(operation, next);
        }
        let definitions = content
            .definitions
            .into_iter()
            .map(|it| (it, Origin::ChartDefinition));
        let objects = objects.into_iter().map(|it| (it, Origin::Release));
        output.objects = Some(definitions.chain(objects).collect());
        Ok(output)
    }

    /// Whether a revision that has the same chart and values would come out the same today. Helm
    /// stores neither its subcharts, nor what it was told of the cluster, nor that a post-renderer ran.
    /// So the chart is rendered as it was then.
    async fn renders_as(
        &self,
        deployed: &Stored,
        draft: &Draft<'_>,
        rendering: Rendering<'_>,
        content: &Content,
        mut view: View<'_>,
        changes: Changes,
    ) -> Result<bool> {
        let looks_again = !matches!(self.request.render, Render::Changed);
        let follows = (!deployed.was_install()).then(|| deployed.revision() - 1);
        let one = self.request.helm.render(rendering, follows, &view).await;
        // The chart's own kinds and objects are no reason to differ. Nor are others, unless the record
        // shows that they have changed.
        if !looks_again {
            let own = &content.questions.own_groups;
            (view.apis).retain(|api| {
                !own.iter()
                    .any(|it| api.resource.api_version.starts_with(&format!("{it}/")))
            });
            view.client = None;
            let lookups = view.lookups.get_mut();
            lookups.retain(|_, _| changes.lookups);
            (lookups.values_mut()).for_each(|it| self.hide_own_objects(draft, it));
        }
        // Nor is the date.
        let earlier = ChartCopy::with_clock_shifted(rendering)?;
        let rendering = ChartCopy::or(earlier.as_ref(), rendering);
        let other = self.request.helm.render(rendering, follows, &view).await;
        let ignored = |id: &_| draft::ignored_paths(draft.component, id);
        match (&one, &other) {
            (Ok(one), other) => {
                revisions::is_rendered_as(deployed, [one, other.as_ref().unwrap_or(one)], ignored)
            }
            (Err(_), _) => Ok(false),
        }
    }

    /// The chart's files, and the cluster as it is to see it: with its own `crds/`, as in Helm.
    pub(super) async fn open(
        &self,
        rendering: Rendering<'_>,
        apis: Vec<Api>,
    ) -> Result<(Content, View<'_>)> {
        let mut content = Content::read(rendering.chart, rendering.release)?;
        let mut view = View {
            version: self.version().await?.clone(),
            apis,
            client: self.request.cluster_client.map(|cluster| &cluster.client),
            lookups: Default::default(),
        };
        let mut own = Kinds::default();
        own.define(&content.definitions);
        view.apis.extend(own.apis());
        if content.subcharts_have_definitions {
            content.definitions = self.request.helm.definitions(rendering, &view).await?;
            own.define(&content.definitions);
            view.apis.extend(own.apis());
        }
        content.definitions = helm::patched(
            content.definitions,
            &rendering.release.patches,
            rendering.namespace,
        )?;
        Ok((content, view))
    }
}
