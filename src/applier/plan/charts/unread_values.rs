//! `UnreadValue`: the keys that the stack sets, that no template names, and without which the chart
//! renders the same.

use anyhow::Result;

use super::Charts;
use super::passwords::Inputs;
use crate::applier::plan::revisions;
use crate::diagnostic::Diagnostic;
use crate::helm::{self, Rendering, Stored, UnreadKey};
use crate::plan::{Check, Finding};

/// Each costs a render.
const MOST_TRIED_SINGLY: usize = 8;

impl Charts<'_> {
    /// `next` is the chart as it renders with all its values.
    pub(super) async fn unread_values(
        &self,
        of: &Inputs<'_>,
        next: &Stored,
    ) -> Result<Vec<Finding>> {
        let (component, rendering) = (of.draft.component, of.rendering);
        let is_wanted = self.request.is_whole
            && of.draft.selected
            && !Check::UnreadValue.is_ignored_by(component);
        if !is_wanted || component.given_values.is_empty() {
            return Ok(Vec::new());
        }
        let mut suspects = helm::unread_keys(rendering.chart, rendering.release)?;
        suspects.retain(|it| component.given_values.place_of(&it.path).is_some());
        if suspects.is_empty() {
            return Ok(Vec::new());
        }
        let render = async |keys: &[UnreadKey]| {
            let release = &rendering.release.without(keys);
            (self
                .request
                .helm
                .render(
                    Rendering {
                        release,
                        ..rendering
                    },
                    of.follows,
                    of.view,
                )
                .await)
                .ok()
        };
        // It shows which fields are left to chance.
        let again = if of.content.can_vary {
            render(&[]).await
        } else {
            None
        };
        let are_idle = async |keys: &[UnreadKey]| {
            let renders = [next, again.as_ref().unwrap_or(next)];
            render(keys).await.is_some_and(|it| {
                revisions::is_rendered_as(&it, renders, |_| Vec::new()).unwrap_or(false)
            })
        };
        let are_all_idle = are_idle(&suspects).await;
        let mut findings = Vec::new();
        for (index, key) in suspects.iter().enumerate() {
            if are_all_idle
                || suspects.len() > 1
                    && index < MOST_TRIED_SINGLY
                    && are_idle(std::slice::from_ref(key)).await
            {
                let unread = Diagnostic::warning(format!(
                    "its chart never reads the value `{}`",
                    key.path.join(".")
                ));
                let help = key.nearest.as_ref().map_or(
                    "remove it, or look up its name in the chart's values.yaml".into(),
                    |it| format!("did you mean `{it}`?"),
                );
                let place = component.given_values.place_of(&key.path);
                let placed = unread
                    .about(format!("component `{}`", component.name))
                    .at(place.as_ref())
                    .help(help);
                findings.push(
                    Check::UnreadValue
                        .finds(placed)
                        .in_component(&component.name),
                );
            }
        }
        Ok(findings)
    }
}
