//! What a plan may show of the change to a chart's values. A value can end up in a Secret without
//! being marked as sensitive, and no mark says which of the last revision's were.

use serde_json::Value;

use crate::applier::ComponentPlan;
use crate::object::diff::FieldChange;
use crate::plan::ObjectChange;
use crate::secrets::{MASK, Secrets, guess};

/// `objects` are the plan's, masked. If some of what changes there is hidden, or a value looks like a secret,
/// it shows only where it can be read among them anyway.
pub(super) fn masked(
    planned: &ComponentPlan,
    objects: &[ObjectChange],
    secrets: &Secrets,
) -> Vec<FieldChange> {
    let Some(chart) = planned
        .chart
        .as_ref()
        .filter(|it| !it.value_changes.is_empty())
    else {
        return Vec::new();
    };
    let fields = Vec::from_iter(objects.iter().flat_map(|it| it.fields().into_owned()));
    let sides = [
        Vec::from_iter(fields.iter().flat_map(|it| &it.before).map(text)),
        Vec::from_iter(fields.iter().flat_map(|it| &it.after).map(text)),
    ];
    let hides_something = sides.iter().flatten().any(|it| it.contains(MASK))
        || objects.iter().any(|it| it.object.is_secret());
    let shown = |path: &str, value: &Value, side: &[String], may_be_secret: bool| {
        let own = text(value);
        let may_be_secret = may_be_secret || guess::is_suspect(path, &own);
        let is_public =
            value.is_boolean() || !may_be_secret || side.iter().any(|it| has_word(it, &own));
        if is_public {
            secrets.mask_json(value)
        } else {
            MASK.into()
        }
    };
    let masked = chart.value_changes.iter().map(|change| {
        let is_marked = change.after.as_ref().is_some_and(|it| it == MASK);
        FieldChange {
            path: secrets.mask(&change.path).into_owned(),
            before: change.before.as_ref().map(|it| match is_marked {
                true => MASK.into(),
                false => shown(
                    &change.path,
                    it,
                    &sides[0],
                    hides_something || chart.may_have_had_secrets,
                ),
            }),
            after: (change.after.as_ref())
                .map(|it| shown(&change.path, it, &sides[1], hides_something)),
        }
    });
    masked.collect()
}

fn text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

fn has_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(start, _)| {
        !text[..start].ends_with(char::is_alphanumeric)
            && !text[start + word.len()..].starts_with(char::is_alphanumeric)
    })
}
