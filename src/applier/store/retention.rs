//! Which applies a history keeps, and which of them a rollback goes to. No I/O.
//!
//! Entries are given oldest first.

use super::history::{Entry, State};
use super::record::ApplyOutcome;

pub(super) const MOST_RECENT: u64 = 10;

/// The numbers of the entries that are neither recent nor a fallback.
pub(super) fn surplus(entries: &[Entry]) -> Vec<u64> {
    let latest = entries.last().map_or(0, |it| it.apply.number);
    let numbers = entries.iter().map(|it| it.apply.number);
    numbers
        .filter(|number| number + MOST_RECENT <= latest)
        .filter(|number| fallbacks(entries).all(|it| it.apply.number != *number))
        .collect()
}

/// What a rollback may need however old it is: the last good apply, the good state before that,
/// and the target of a rollback that did not succeed.
pub(crate) fn fallbacks(entries: &[Entry]) -> impl Iterator<Item = &Entry> {
    let good = entries.iter().rfind(|it| has_succeeded(it));
    let before = good.and_then(|good| good_before(entries, good));
    let target = default_target(entries).and_then(|number| numbered(entries, number));
    [good, before, target].into_iter().flatten()
}

/// Where a rollback goes if it is not told: to the last good state before the present one. A
/// rollback that did not succeed is tried again.
pub(crate) fn default_target(entries: &[Entry]) -> Option<u64> {
    let latest = entries.last()?;
    let target = match (latest.apply.outcome, latest.apply.rollback_to) {
        (ApplyOutcome::Succeeded, _) => good_before(entries, latest),
        (_, None) => entries.iter().rfind(|it| has_succeeded(it)),
        (_, unfinished) => return unfinished,
    };
    target.map(|entry| entry.apply.number)
}

fn good_before<'a>(entries: &'a [Entry], present: &Entry) -> Option<&'a Entry> {
    let differs = |earlier: &Entry| {
        let states = earlier.state.as_ref().zip(present.state.as_ref());
        present.apply.rollback_to != Some(earlier.apply.number)
            && !states.is_some_and(|(one, other)| is_same(one, other))
    };
    (entries.iter())
        .rfind(|it| it.apply.number < present.apply.number && has_succeeded(it) && differs(it))
}

/// A chart counts by its inputs: going back to them makes a revision with another number.
fn is_same(one: &State, other: &State) -> bool {
    let has_same_objects = one.key_namespaces.is_empty() && other.key_namespaces.is_empty()
        || one.objects_fingerprint.is_some()
            && one.objects_fingerprint == other.objects_fingerprint;
    let releases = one.release.as_ref().zip(other.release.as_ref());
    let has_same_chart = releases.is_some_and(|(one, other)| {
        // With the same inputs, the very next revision is made only if the chart renders otherwise.
        one.revision.abs_diff(other.revision) != 1
            && (&one.id, &one.inputs, &one.capabilities)
                == (&other.id, &other.inputs, &other.capabilities)
    });
    one.fingerprint == other.fingerprint || has_same_objects && has_same_chart
}

fn has_succeeded(entry: &Entry) -> bool {
    entry.apply.outcome == ApplyOutcome::Succeeded
}

fn numbered(entries: &[Entry], number: u64) -> Option<&Entry> {
    entries.iter().find(|it| it.apply.number == number)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A letter is a state, `!` a failure, and a digit a rollback to there that was killed.
    fn entries(applies: &str) -> Vec<Entry> {
        let entry = |(mark, number): (char, u64)| {
            let mut entry = Entry::default();
            entry.apply.number = number;
            match mark {
                '!' => entry.apply.outcome = ApplyOutcome::Failed,
                '1'..='9' => entry.apply.rollback_to = mark.to_digit(10).map(u64::from),
                _ => {
                    entry.apply.outcome = ApplyOutcome::Succeeded;
                    entry.state.get_or_insert_default().fingerprint = mark.into();
                }
            }
            entry
        };
        applies.chars().zip(1..).map(entry).collect()
    }

    #[test]
    fn a_rollback_goes_to_the_last_good_state_that_differs() {
        let target = |applies| default_target(&entries(applies));
        assert_eq!(["", "a", "aa", "!a"].map(target), [None; 4]);
        assert_eq!(["ab", "a!bb", "a!", "ab1"].map(target), [Some(1); 4]);
        assert_eq!(["ab!!", "aba"].map(target), [Some(2); 2]);
    }

    #[test]
    fn what_a_rollback_needs_outlives_the_last_ten() {
        let dropped = |applies| surplus(&entries(applies));
        assert_eq!(dropped("abcdefghijkl"), [1, 2]);
        assert_eq!(dropped("abc!!!!!!!!!!!"), [1, 4]);
        assert_eq!(dropped("abcccccccccccc"), [1, 3, 4]);
        assert_eq!(dropped("abcdefghij11"), [2]);
    }
}
