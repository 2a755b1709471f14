//! One file for each source. A source only makes objects and a release out of a block's settings;
//! patching and checking them is the same for all.

mod app;
mod chart;
mod external;
mod folder;
mod helm;
mod kustomize;
mod manifests;
mod rendered;
mod secret;
mod terraform;

use super::component::ClusterInputs;
use super::members::Member;
use super::model::RestartPolicy;
use super::patches;
use super::purpose::Part;
use super::values::Layer;
use crate::catalog::{Folder, Placed, Settings};
use crate::config::Value;
use crate::diagnostic::Diagnostics;
pub(super) use chart::ChartChoice;
pub(super) use rendered::Rendered;

/// How a source differs from the others.
#[derive(Clone, Copy)]
pub struct Source {
    /// It takes `chart`, `repository` and `release_name`.
    pub has_chart: bool,
    /// It takes `values` and `values_files`.
    pub has_values: bool,
    /// What its settings count as, for a command that needs only some of the stack.
    pub part: Part,
    /// It has templates of its own, which may read the platform's settings.
    pub is_a_folder: bool,
    /// It renders objects, and can do so from made-up values.
    pub takes_stand_ins: bool,
    /// Those of the settings of every component that mean nothing for it.
    pub refused_keys: &'static [&'static str],
    /// The default of `restart_on_config_change`.
    pub restart_policy: RestartPolicy,
    render: fn(&Request, &mut Diagnostics) -> Rendered,
}

/// All that decides what a component installs. Sensitive values are still marked as such.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub member: &'a Member,
    pub cluster_inputs: &'a ClusterInputs<'a>,
    pub settings: &'a Settings,
    /// `component`, as a folder's templates see it.
    pub facts: &'a Value,
    pub version: Option<&'a Placed<String>>,
    pub chart: Option<&'a ChartChoice>,
    /// `None` while one is unknown.
    pub values: Option<&'a [Layer]>,
    pub patches: Option<&'a Placed<Value>>,
    /// Whether all of these are known and right. If not, a source only checks what it can.
    pub is_whole: bool,
    /// What is unknown may be wrong, and wait for no output.
    pub has_mistakes: bool,
}

impl Source {
    const fn new(render: fn(&Request, &mut Diagnostics) -> Rendered) -> Self {
        Self {
            has_chart: false,
            has_values: false,
            part: Part::Content,
            is_a_folder: false,
            takes_stand_ins: true,
            refused_keys: &[],
            restart_policy: RestartPolicy::IfNeeded,
            render,
        }
    }

    pub fn of(folder: &Folder) -> Self {
        match (folder.name.as_str(), &folder.path) {
            ("app", None) => app::SOURCE,
            ("external", None) => external::SOURCE,
            ("helm", None) => helm::SOURCE,
            ("kustomize", None) => kustomize::SOURCE,
            ("manifests", None) => manifests::SOURCE,
            ("secret", None) => secret::SOURCE,
            ("terraform", None) => terraform::SOURCE,
            _ => folder::source(folder),
        }
    }

    pub fn render(self, request: &Request, found: &mut Diagnostics) -> Rendered {
        let mut mistakes = Diagnostics::default();
        let mut rendered = (self.render)(request, &mut mistakes);
        if let Some(variables) = request
            .settings
            .values
            .get("substitute")
            .filter(|it| !self.is_a_folder && !it.is_null())
        {
            rendered.substitute(
                variables,
                request.settings.place("substitute"),
                &mut mistakes,
            );
        }
        let patches = request
            .patches
            .and_then(|setting| mistakes.keep(patches::read(setting)));
        if let Some(patches) =
            patches.filter(|_| request.is_whole && !rendered.is_partial && !mistakes.has_errors())
        {
            mistakes.keep(rendered.patch(patches, &request.member.namespace));
        }
        rendered.check(&request.member.block.span, &mut mistakes);
        found.extend(mistakes);
        rendered
    }
}
