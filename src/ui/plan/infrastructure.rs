//! The lines for Terraform's resources and for hosts.

use super::{Detail, Line, at_most};
use crate::diagnostic::excerpt::abridged;
use crate::object::diff;
use crate::plan::{Action, ResourceChange};

const MOST_ATTRIBUTES: usize = 12;

pub(super) fn lines(
    changes: &[ResourceChange],
    certificates: &[String],
    detail: Detail,
) -> Vec<Line> {
    let (certificates, others): (Vec<_>, Vec<_>) = changes
        .iter()
        .partition(|change| detail != Detail::Everything && certificates.contains(&change.address));
    let mut lines = Vec::new();
    for action in [
        Action::Create,
        Action::Update,
        Action::Replace,
        Action::Delete,
    ] {
        let count = certificates
            .iter()
            .filter(|one| one.action == action)
            .count();
        if count > 0 {
            let resources = crate::ui::counted(count, "resource");
            lines.push(heading(
                action,
                &format!("the control plane's certificates and keys ({resources})"),
            ));
        }
    }
    let mut last_body = (None, Vec::new());
    for change in others {
        lines.push(heading(change.action, &change.address));
        let body = (Some(change.action), body(change, detail));
        if detail == Detail::Normal && body.1.len() > 1 && body == last_body {
            lines.push(Line::new(2, None, "the same"));
        } else {
            lines.extend_from_slice(&body.1);
            last_body = body;
        }
    }
    lines
}

fn heading(action: Action, what: &str) -> Line {
    let replaced = if action == Action::Replace {
        " (Replace)"
    } else {
        ""
    };
    Line::new(0, action, format!("{what}{replaced}"))
}

fn body(change: &ResourceChange, detail: Detail) -> Vec<Line> {
    let in_full = detail == Detail::Everything;
    if detail == Detail::Summary {
        return Vec::new();
    }
    let details = change.details.iter();
    let mut lines: Vec<_> = details.map(|text| Line::new(2, None, text)).collect();
    if let Some(planned) = change
        .planned
        .as_ref()
        .filter(|_| change.action == Action::Create)
    {
        let attributes = diff::all_leaves(&planned.after).into_iter();
        let says_something = |text: &str| in_full || !matches!(text, "[]" | "{}" | "\"\"");
        let attributes = attributes.filter_map(|(path, value)| {
            let value = Some(value.to_string()).filter(|text| says_something(text))?;
            let name = if path.is_empty() { "value" } else { &path };
            let value = if in_full { value } else { abridged(value) };
            Some(Line::new(2, None, format!("{name}: {value}")))
        });
        let most = if in_full { usize::MAX } else { MOST_ATTRIBUTES };
        lines.extend(at_most(most, attributes.collect(), "attributes"));
    }
    lines
}
