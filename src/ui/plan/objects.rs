//! The lines for a component's objects. What repeats across them is said once.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::fields::{self, Difference};
use super::overview::counted_as;
use super::{Detail, Line, highlights};
use crate::diagnostic::excerpt::abridged;
use crate::plan::{Action, ClusterPlan, ObjectChange};
use crate::ui::counted;

const UNCHECKED: &str = "not yet checked by the server";
/// Fewer objects than this each have the remark on their own line.
const FEWEST_SHARING_A_REMARK: usize = 3;
/// More objects than this that share a change are counted by kind, and not named.
const MOST_NAMED: usize = 3;
const MOST_KINDS: usize = 4;

/// How much can be said of each new object, before the plan is too long to be read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Room {
    Ample,
    Tight,
    OnlyHighlights,
}

impl Room {
    pub(super) fn in_plan_of(cluster: &ClusterPlan) -> Self {
        let changes = cluster.components.iter().flat_map(|one| &one.objects);
        match changes.filter(|change| change.is_new()).count() {
            ..=15 => Self::Ample,
            16..=200 => Self::Tight,
            _ => Self::OnlyHighlights,
        }
    }
}

pub(super) fn lines(changes: &[ObjectChange], detail: Detail, room: Room) -> Vec<Line> {
    let whole = |change: &ObjectChange| heading(change, remarks(change));
    match detail {
        Detail::Summary => changes.iter().map(whole).collect(),
        Detail::Normal => for_a_reviewer(changes, room),
        Detail::Everything => {
            let lines = changes.iter().flat_map(|change| {
                let highlights = change
                    .is_new()
                    .then(|| highlighted(change, Room::Tight, |text| text));
                let fields = fields::in_full(&change.fields());
                [
                    vec![whole(change)],
                    highlights.flatten().unwrap_or_default(),
                    fields,
                ]
            });
            lines.flatten().collect()
        }
    }
}

fn for_a_reviewer(changes: &[ObjectChange], room: Room) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut remarks: Vec<_> = changes.iter().map(remarks).collect();
    for (remark, holders) in sharing(&remarks, FEWEST_SHARING_A_REMARK) {
        let whose = match holders.len() {
            all if all == changes.len() => format!("all {all} objects"),
            most if remark == UNCHECKED
                || remark.starts_with("adopted") && most > changes.len() / 2 =>
            {
                format!("{most} of {} objects", changes.len())
            }
            _ => continue,
        };
        lines.push(Line::note(format!("{whose}: {remark}")));
        remarks
            .iter_mut()
            .for_each(|own| own.retain(|other| *other != remark));
    }

    let compared = |change: &ObjectChange| match change.is_new() {
        true => Vec::new(),
        false => fields::differences(change),
    };
    let differences: Vec<_> = changes.iter().map(compared).collect();
    let shared = sharing(&differences, 2);
    let is_shared: HashSet<&Difference> = shared.iter().map(|(what, _)| what).collect();
    for ((change, remarks), differences) in changes.iter().zip(remarks).zip(&differences) {
        let own = differences.iter().filter(|one| !is_shared.contains(one));
        let own: Vec<_> = own.flatten().cloned().collect();
        let is_told_below =
            change.action == Action::Update && own.is_empty() && !differences.is_empty();
        if !is_told_below || !remarks.is_empty() {
            lines.push(heading(change, remarks));
            lines.extend(own);
        }
        if change.is_new() {
            lines.extend(of_new(change, room));
        }
    }

    // What few objects share is the most particular, and comes first.
    let mut groups: BTreeMap<_, Vec<Line>> = BTreeMap::new();
    for (difference, holders) in &shared {
        let group = groups.entry((holders.len(), holders)).or_default();
        group.extend_from_slice(difference);
    }
    for ((_, holders), group) in groups {
        let holders: Vec<_> = holders.iter().map(|index| &changes[*index]).collect();
        lines.push(Line::new(0, Action::Update, named(&holders)));
        lines.extend(group);
    }
    lines
}

/// Each item that at least `fewest` of the lists have, with the indexes of those.
fn sharing<T: Clone + Eq + std::hash::Hash>(
    lists: &[Vec<T>],
    fewest: usize,
) -> Vec<(T, Vec<usize>)> {
    let mut holders: HashMap<&T, Vec<usize>> = HashMap::new();
    for (index, list) in lists.iter().enumerate() {
        for item in list {
            let holders = holders.entry(item).or_default();
            if holders.last() != Some(&index) {
                holders.push(index);
            }
        }
    }
    let in_order = lists.iter().flatten();
    let shared = in_order.filter_map(|item| {
        holders
            .remove_entry(item)
            .filter(|(_, holders)| holders.len() >= fewest)
    });
    shared
        .map(|(item, holders)| (item.clone(), holders))
        .collect()
}

fn named(changes: &[&ObjectChange]) -> String {
    if changes.len() <= MOST_NAMED {
        let names: Vec<_> = changes
            .iter()
            .map(|change| change.object.to_string())
            .collect();
        return names.join(", ");
    }
    let mut kinds = BTreeMap::new();
    for change in changes {
        *kinds.entry(&change.object.kind).or_insert(0) += 1;
    }
    let mut kinds = Vec::from_iter(kinds);
    kinds.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let others: usize = kinds.iter().skip(MOST_KINDS).map(|(_, count)| count).sum();
    let mut parts: Vec<_> = (kinds.iter().take(MOST_KINDS))
        .map(|(kind, count)| format!("{count} {kind}"))
        .collect();
    parts.extend((others > 0).then(|| counted(others, "other")));
    format!("{} objects ({})", changes.len(), parts.join(", "))
}

fn remarks(change: &ObjectChange) -> Vec<String> {
    let hook = (change.hook.iter()).map(|event| format!("{event} hook"));
    let adopted = (change.adopted_from.iter()).map(|holder| format!("adopted from {holder}"));
    let unchecked = (!change.checked).then(|| UNCHECKED.to_owned());
    let notes = change.notes.iter().cloned();
    hook.chain(adopted).chain(notes).chain(unchecked).collect()
}

fn heading(change: &ObjectChange, mut remarks: Vec<String>) -> Line {
    let action = counted_as(change);
    if action == Action::Replace {
        remarks.insert(0, "Replace".into());
    }
    if let Some(new) = change
        .after
        .as_ref()
        .filter(|_| change.is_new() && change.object.is_definition())
    {
        remarks.insert(0, highlights::versions(new));
    }
    match remarks.join("; ").as_str() {
        "" => Line::new(0, action, &change.object),
        remarks => Line::new(0, action, format!("{} ({remarks})", change.object)),
    }
}

fn of_new(change: &ObjectChange, room: Room) -> Vec<Line> {
    // No part of a rule is too dull to read.
    let fit = |text: String| {
        if text.starts_with("rule: ") {
            text
        } else {
            abridged(text)
        }
    };
    highlighted(change, room, fit).unwrap_or_else(|| match room {
        _ if change.object.is_definition() => Vec::new(),
        Room::Ample if change.hook.is_none() => fields::of_new(change, 12),
        Room::Ample | Room::Tight => fields::of_new(change, 3),
        Room::OnlyHighlights => Vec::new(),
    })
}

fn highlighted(change: &ObjectChange, room: Room, fit: fn(String) -> String) -> Option<Vec<Line>> {
    let highlights = highlights::of(&change.object, change.after.as_ref()?, room)?;
    let lines = highlights
        .into_iter()
        .map(|text| Line::new(2, None, fit(text)));
    Some(lines.collect())
}
