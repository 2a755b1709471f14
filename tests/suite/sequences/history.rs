//! History does not matter: after a successful run, the fields that the stack has ever set are as
//! a fresh install has them, apart from those that somebody else has since added again.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::cluster::{Cluster, Snapshot};
use super::paths;
use super::repository::COMPONENTS;
use super::runs::Observed;
use super::steps::Goal;
use super::subjects::{Subject, is_never_pruned};
use crate::support::Outcome;

#[derive(Default)]
pub(super) struct History {
    objects: BTreeMap<Subject, Past>,
}

/// What has been done to one object.
#[derive(Default)]
struct Past {
    ever_set: BTreeSet<String>,
    /// Those that the stack still set when it last wrote. An edit of one of them is drift.
    still_set: BTreeSet<String>,
    is_edited_by_others: bool,
    /// Whether it is the stack's to delete.
    is_prunable: bool,
    components: BTreeSet<&'static str>,
}

fn uid(object: Option<&Value>) -> Option<&Value> {
    object.map(|it| &it["metadata"]["uid"])
}

fn field<'a>(object: Option<&'a Value>, path: &str) -> Option<&'a Value> {
    // An address that the server picks is as good as any other.
    paths::get(object?, path).filter(|value| path != "spec/clusterIP" || *value == "None")
}

impl History {
    pub(super) fn note_others(&mut self, cluster: &Cluster, before: &Snapshot, after: &Snapshot) {
        for (subject, past) in &mut self.objects {
            let name = cluster.name_of(*subject);
            let (old, new) = (before.get(&name), after.get(&name));
            if uid(old) != uid(new) {
                *past = Past {
                    components: std::mem::take(&mut past.components),
                    ..Past::default()
                };
            }
            let is_ours = |path: &String| {
                past.still_set.contains(path) || field(old, path) == field(new, path)
            };
            past.ever_set.retain(is_ours);
            past.is_edited_by_others |= old != new;
            // Helm has taken it over, or somebody wants it kept.
            let release = "metadata/annotations/meta.helm.sh~1release-name";
            past.is_prunable &= field(old, release) == field(new, release);
            past.is_prunable &= !new.is_some_and(is_never_pruned);
        }
    }

    /// Gives what is wrong after the run.
    pub(super) fn judge(&mut self, cluster: &Cluster, seen: &Observed) -> Vec<String> {
        let mut faults = Vec::new();
        for &subject in &cluster.cast {
            let past = self.objects.entry(subject).or_default();
            let name = cluster.name_of(subject);
            let (old, new) = (seen.before.get(&name), seen.after.get(&name));
            let declared = seen.intent.objects.get(&subject);
            let wanted = declared.map_or_else(BTreeSet::new, |it| paths::set_by(&it.manifest));
            past.components.extend(declared.map(|it| it.component));
            let is_done = seen.has_succeeded() && past.must_obey(seen, subject, old);

            // Of a run that did not finish, only what it is seen to have written counts.
            if old != new || is_done {
                past.still_set.retain(|path| wanted.contains(path));
            }
            let written =
                (wanted.iter()).filter(|path| is_done || field(old, path) != field(new, path));
            past.still_set.extend(written.cloned());
            past.ever_set.extend(past.still_set.iter().cloned());
            past.is_prunable |= declared.is_some() && (is_done || old.is_none());
            past.is_prunable &= new.is_some_and(|it| !is_never_pruned(it));
            if declared.is_none() && new.is_some_and(is_never_pruned) {
                past.let_go();
            }

            match (declared, new) {
                _ if !is_done => {}
                (Some(_), None) => faults.push(format!("{name} is missing")),
                (Some(declared), Some(live)) => {
                    let differences = past.differences(cluster, &declared.manifest, live);
                    faults.extend(differences.iter().map(|it| format!("{name} {it}")));
                }
                (None, Some(_)) if past.must_be_pruned(seen) => {
                    faults.push(format!(
                        "{name} has left the repository, and is still there"
                    ));
                }
                (None, _) => {}
            }
        }
        faults
    }
}

impl Past {
    /// Whether success means that the object is as the run intended.
    fn must_obey(&self, seen: &Observed, subject: Subject, old: Option<&Value>) -> bool {
        let declared = seen.intent.objects.get(&subject);
        match seen.run.goal {
            Goal::ApplyAll => true,
            Goal::Apply(_) => declared.is_some(),
            // A rollback leaves what cannot go back, or may now be another component's.
            Goal::Rollback(_) => {
                declared.is_some()
                    && self.components.len() == 1
                    && !old.is_some_and(is_never_pruned)
            }
            Goal::Delete(_) => false,
        }
    }

    /// The stack may have left the object behind, and then others' edits of it are not drift.
    fn let_go(&mut self) {
        self.still_set.clear();
        if self.is_edited_by_others {
            self.ever_set.clear();
        }
    }

    /// Without `--prune`, an emptied or removed component keeps its objects.
    fn must_be_pruned(&self, seen: &Observed) -> bool {
        let may_be_kept = (self.components.iter()).any(|it| seen.intent.has_nothing_in(it));
        self.is_prunable && (seen.run.has("--prune") || !may_be_kept)
    }

    fn differences(&self, cluster: &Cluster, manifest: &Value, live: &Value) -> Vec<String> {
        let fresh = match cluster.fresh_install(manifest, live) {
            Ok(fresh) => fresh,
            Err(error) => return vec![format!("could not be installed afresh: {error}")],
        };
        let show = |value: Option<&Value>| value.map_or("nothing".into(), Value::to_string);
        let difference = |path: &String| {
            let [live, fresh] = [live, &fresh].map(|it| show(field(Some(it), path)));
            (live != fresh).then(|| format!("has {live} at {path}, and a fresh install {fresh}"))
        };
        self.ever_set.iter().filter_map(difference).collect()
    }
}

/// Whether the plan after a successful apply has nothing to do, but for what awaits `--prune`.
pub(super) fn is_empty(plan: &Outcome, seen: &Observed) -> bool {
    if plan.code != Some(2) || seen.run.has("--prune") {
        return plan.code == Some(0);
    }
    let cluster = plan.json()["clusters"][0].take();
    let is_left =
        |name: &Value| (COMPONENTS.iter()).any(|it| name == it && seen.intent.has_nothing_in(it));
    let [components, changes] = ["components", "changes"].map(|it| cluster[it].as_array().unwrap());
    (components.iter()).all(|it| it["action"] == "Unchanged" || is_left(&it["name"]))
        && changes.iter().all(|it| it["action"] == "Delete")
}

/// The objects that no flag lets the run apply: they are never deleted, and cannot be updated.
pub(super) fn obstacles(cluster: &Cluster, seen: &Observed) -> Vec<Subject> {
    let blocked = seen.intent.objects.iter().filter(|(subject, declared)| {
        let live = seen.after.get(&cluster.name_of(**subject));
        live.is_some_and(|live| {
            (is_never_pruned(live) || is_never_pruned(&declared.manifest))
                && !cluster.can_update(&declared.manifest, live)
        })
    });
    blocked.map(|(subject, _)| *subject).collect()
}
