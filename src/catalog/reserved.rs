//! The keys that the language itself reads in a `cluster` or a `component` block. A folder's
//! setting of the same name would never get the user's value.

use super::body::Body;
use super::folder::Kind;
use crate::diagnostic::Diagnostic;

const CLUSTER_KEYS: &str = "cluster_name for_each include after soak_time asset_dir shared protect \
    component locals terraform_files terraform_variables dynamic";

const COMPONENT_KEYS: &str = "source namespace version enabled for_each depends_on requires wait \
    timeout wait_for ignore_fields protect rollback_on_failure hooks patches outputs dynamic \
    restart_on_config_change ignore_checks";

/// A folder with no chart is free to use these, as for an image's `repository`.
const CHART_KEYS: &str = "chart repository release_name values values_files crds";

pub fn reserved_keys(kind: Kind, has_chart: bool) -> impl Iterator<Item = &'static str> {
    let lists = match (kind, has_chart) {
        (Kind::Platform, _) => [CLUSTER_KEYS, ""],
        (Kind::Component, false) => [COMPONENT_KEYS, ""],
        (Kind::Component, true) => [COMPONENT_KEYS, CHART_KEYS],
    };
    lists.into_iter().flat_map(str::split_whitespace)
}

/// An error for each `setting` or `block` of a folder's definition that has a reserved name.
pub(super) fn clashes(definition: &Body, kind: Kind, has_chart: bool) -> Vec<Diagnostic> {
    let holder = match kind {
        Kind::Platform => "cluster",
        Kind::Component => "component",
    };
    let declarations = (definition.blocks.iter())
        .filter(|block| matches!(block.kind.as_str(), "setting" | "block"));
    let clashes = declarations.filter_map(|block| {
        let name = block.label().ok()?;
        reserved_keys(kind, has_chart).find(|key| *key == name)?;
        let message = format!("`{name}` is reserved: stackctl reads it in a `{holder}` block");
        let help = format!(
            "give this {} another name, here and in the stacks that use the folder",
            block.kind
        );
        Some(Diagnostic::error(message).at(&block.span).help(help))
    });
    clashes.collect()
}
