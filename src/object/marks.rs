//! The labels and annotations by which stackctl and Helm know their objects.

use super::diff::FieldChange;

/// Finds all of a tenant's objects in one list.
pub(crate) const TENANT_LABEL: &str = "stackctl/owner";
pub(crate) const COMPONENT_ANNOTATION: &str = "stackctl/component";
pub(crate) const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
pub(crate) const RELEASE_NAME_ANNOTATION: &str = "meta.helm.sh/release-name";
pub(crate) const RELEASE_NAMESPACE_ANNOTATION: &str = "meta.helm.sh/release-namespace";
pub(crate) const MARKS: [&str; 4] = [
    TENANT_LABEL,
    COMPONENT_ANNOTATION,
    RELEASE_NAME_ANNOTATION,
    RELEASE_NAMESPACE_ANNOTATION,
];

pub(crate) fn is_mark(field: &FieldChange) -> bool {
    let field_path = &field.path;
    let marks_as_helms = field_path.contains(MANAGED_BY_LABEL)
        && field
            .before
            .iter()
            .chain(&field.after)
            .all(|value| value == "Helm");
    field_path.starts_with("metadata.")
        && (marks_as_helms || MARKS.iter().any(|mark| field_path.contains(mark)))
}

pub(crate) fn is_removed_tracking_mark(field: &FieldChange) -> bool {
    let is_at = |(map, key): &(&str, &str)| {
        field.path == super::diff::with_key(&format!("metadata.{map}"), key)
    };
    field.after.is_none() && super::reconciler::TRACKING_MARKS.iter().any(is_at)
}
