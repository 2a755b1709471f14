//! How a component was last applied and waited for. With that, its record can stand for its block.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::record::{Record, ReleaseId};
use crate::diagnostic::Span;
use crate::fetch::RemoteChart;
use crate::stack::{
    Chart, Component, External, Hooks, IgnoredField, Release, RestartPolicy, WaitFor,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Handling {
    skips_wait: bool,
    runs_hooks_at_once: bool,
    restart_policy: RestartPolicy,
    wait_for: Vec<WaitFor>,
    pub ignore_fields: Vec<IgnoredField>,
    /// With its namespace.
    external: Option<(External, String)>,
}

impl Handling {
    pub(crate) fn of(component: &Component) -> Self {
        let hooks = component.release.as_ref().map(|it| it.hooks);
        Self {
            skips_wait: !component.wait,
            runs_hooks_at_once: hooks == Some(Hooks::AtOnce),
            restart_policy: component.restart_policy,
            wait_for: component.wait_for.clone(),
            ignore_fields: component.ignore_fields.clone(),
            external: (component.external.clone()).map(|it| (it, component.namespace.clone())),
        }
    }

    pub(super) fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

impl Record {
    /// It has no objects and no chart, so it is good only for a status and for a rollback.
    pub(crate) fn as_component(&self, span: &Span) -> Component {
        let handling = self.handling.clone();
        let (external, namespace) = handling.external.unzip();
        Component {
            recorded: self.settings.clone(),
            depends_on: self.depends_on.clone(),
            wait: !handling.skips_wait,
            timeout: Duration::from_secs(self.timeout_seconds),
            wait_for: handling.wait_for,
            ignore_fields: handling.ignore_fields,
            protect: self.protect,
            restart_policy: handling.restart_policy,
            external,
            ..Component::new(
                &self.component,
                &self.source,
                &namespace.unwrap_or_default(),
                span,
            )
        }
    }

    /// For a rollback, which takes the chart and the values from Helm's history.
    pub(crate) fn as_release(&self, id: &ReleaseId) -> Release {
        Release {
            name: id.name.clone(),
            chart: Chart::Remote(RemoteChart {
                repository: None,
                reference: id.name.clone(),
                version: None,
                pin: None,
            }),
            values: Default::default(),
            hooks: match (self.skips_hooks, self.handling.runs_hooks_at_once) {
                (true, _) => Hooks::Skip,
                (_, true) => Hooks::AtOnce,
                _ => Hooks::AfterReady,
            },
            crds: Default::default(),
            patches: Default::default(),
            stand_in: None,
        }
    }
}
