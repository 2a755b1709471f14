//! A plan's digest, and what it means when it is not the expected one.
//!
//! A digest ends with a short hash of the clusters' names and of the planner's rights. So one that was
//! made for another choice of clusters, or with fewer rights, can be told from one that is out of date.

use serde_json::{Value, json};

use super::{ClusterPlan, Plan, UnitAction, UnitPlan};
use crate::diagnostic::Diagnostic;
use crate::kubernetes::Rights;

const LENGTH: usize = 32;
const CHOICE_LENGTH: usize = 4;

impl Plan {
    /// With one cluster, it is that cluster's own.
    pub(crate) fn digest(&self) -> String {
        self.digest_of(self.clusters.iter().map(ClusterPlan::digest).collect())
    }

    fn digest_of(&self, mut digests: Vec<String>) -> String {
        digests.sort();
        match digests.as_slice() {
            [only] => only.clone(),
            _ => {
                let least = self.clusters.iter().map(|it| it.rights).max();
                digest(&self.names(), least.unwrap_or_default(), &json!(digests))
            }
        }
    }

    fn names(&self) -> Vec<&str> {
        let names = self.clusters.iter().map(|cluster| cluster.name.as_str());
        names.collect()
    }
}

impl ClusterPlan {
    /// It leaves out what depends on the apply's flags, such as which removals are kept back.
    pub(crate) fn digest(&self) -> String {
        if let Some(digest) = &self.digest_with_lesser_rights {
            return digest.clone();
        }
        let units = self.units().filter_map(UnitPlan::digest).collect::<Value>();
        let covered = json!([self.stack, self.name, self.fingerprint, units]);
        digest(&[&self.name], self.rights, &covered)
    }

    /// A run that died may have carried this cluster's part of the reviewed plan out. If that left
    /// nothing to do, the cluster counts with the digest that it had then.
    fn digest_as_reviewed(&self, expected: &[String]) -> String {
        match self.last_reviewed.as_ref().filter(|_| !self.has_work()) {
            Some((own, whole)) if expected.contains(own) || expected.contains(whole) => own.clone(),
            _ => self.digest(),
        }
    }
}

impl UnitPlan {
    /// `None` if it is unchanged.
    pub(crate) fn digest(&self) -> Option<String> {
        let resources = self.resources.iter().map(|change| match &change.planned {
            Some(planned) => json!([change.address, change.action, planned.fingerprint]),
            None => json!([change.address, change.action, change.details]),
        });
        let covered = json!([
            self.component,
            self.fingerprint,
            resources.collect::<Value>()
        ]);
        (self.action != UnitAction::Unchanged).then(|| hash(&covered))
    }
}

pub(crate) fn hash(value: &Value) -> String {
    crate::hash::sha256(value.to_string())
}

fn digest(clusters: &[&str], rights: Rights, covered: &Value) -> String {
    hash(covered)[..LENGTH - CHOICE_LENGTH].to_owned() + &choice(clusters, rights)
}

fn choice(clusters: &[&str], rights: Rights) -> String {
    let mut names = Vec::from_iter(clusters.iter().map(|it| json!(it)));
    names.sort_by_key(Value::to_string);
    names.extend((rights != Rights::Full).then(|| json!([rights])));
    hash(&json!(names))[..CHOICE_LENGTH].to_owned()
}

fn is_for(digest: &str, clusters: &[&str]) -> bool {
    let mut all = [Rights::Full].into_iter().chain(Rights::LESSER);
    all.any(|rights| digest.ends_with(&choice(clusters, rights)))
}

/// Whether one of the digests is of a plan with these rights, for this cluster or for all the chosen ones.
pub(crate) fn is_made_with(
    rights: Rights,
    cluster: &str,
    chosen: &[&str],
    digests: &[String],
) -> bool {
    let ends = [choice(&[cluster], rights), choice(chosen, rights)];
    digests
        .iter()
        .any(|it| ends.iter().any(|end| it.ends_with(end)))
}

/// Reads a digest from the command line.
pub(crate) fn parse(text: &str) -> Result<String, String> {
    let digest = text.trim().to_ascii_lowercase();
    match digest.len() == LENGTH && digest.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        true => Ok(digest),
        false => Err(format!(
            "a digest is {LENGTH} hexadecimal digits, as on the last line of a plan"
        )),
    }
}

#[derive(Debug)]
pub(crate) enum Mismatch {
    /// The digests are for these clusters, and their plan has changed.
    Stale(Diagnostic),
    /// They are not for the clusters that were chosen.
    OtherClusters(Diagnostic),
}

/// Accepts the whole plan's digest, or each cluster's own. `declared` are all of the stack's clusters.
pub(crate) fn check(plan: &Plan, expected: &[String], declared: &[String]) -> Result<(), Mismatch> {
    let own = |cluster: &ClusterPlan| cluster.digest_as_reviewed(expected);
    let names = plan.names();
    let whole = plan.digest_of(plan.clusters.iter().map(own).collect());
    let mut actual = vec![(names.clone(), whole.clone())];
    actual.extend((plan.clusters.iter()).map(|cluster| (vec![&*cluster.name], own(cluster))));
    let mut stale = Vec::new();
    for given in expected {
        if actual.iter().any(|(_, digest)| digest == given) {
            continue;
        }
        let mut same_choice = actual.iter();
        match same_choice.find(|(names, _)| is_for(given, names)) {
            Some((names, digest)) if plan.clusters.len() > names.len() => stale.push(format!(
                "the digest of {} is {digest}, not {given}",
                listed(names)
            )),
            Some((_, digest)) => stale.push(format!("its digest is {digest}, not {given}")),
            None => return Err(other_clusters(given, &names, declared)),
        }
    }
    if !stale.is_empty() {
        let message = format!(
            "the plan is no longer the one that was reviewed: {}",
            stale.join("; ")
        );
        return Err(Mismatch::Stale(Diagnostic::error(message).help(
            "the config or the cluster has changed since; review the plan above, and pass its digest",
        )));
    }
    let clusters = plan.clusters.iter();
    let unreviewed = clusters.filter(|cluster| !expected.contains(&own(cluster)));
    let unreviewed: Vec<_> = unreviewed.map(|cluster| &*cluster.name).collect();
    if expected.contains(&whole) || unreviewed.is_empty() {
        return Ok(());
    }
    let message = format!("--expect-plan has no digest for {}", listed(&unreviewed));
    Err(Mismatch::OtherClusters(Diagnostic::error(message).help(
        "repeat --expect-plan for each chosen cluster, or pass the digest of their whole plan",
    )))
}

fn other_clusters(given: &str, chosen: &[&str], declared: &[String]) -> Mismatch {
    let all: Vec<_> = declared.iter().map(String::as_str).collect();
    let mut choices = all.chunks(1).chain([all.as_slice()]);
    let chosen = listed(chosen);
    let message = match choices.find(|names| is_for(given, names)) {
        None if declared.len() == 1 => {
            let message = format!("{given} is not the digest of this plan");
            let help =
                "run `stackctl cluster plan`, review it, and pass the digest on its last line";
            return Mismatch::OtherClusters(Diagnostic::error(message).help(help));
        }
        Some([one]) => {
            format!("the digest {given} is that of cluster `{one}`, and this run is for {chosen}")
        }
        Some(_) => format!(
            "the digest {given} is that of a plan for all clusters, and this run is only for {chosen}"
        ),
        None => format!(
            "{given} is not the digest of the plan for {chosen}: \
             it was made for other clusters, or the plan is no longer the one that was reviewed"
        ),
    };
    let help = "choose the clusters that the plan was made for, or pass each chosen cluster's own \
                digest: a plan lists them at its end, and as `clusters[].digest` in JSON";
    Mismatch::OtherClusters(Diagnostic::error(message).help(help))
}

fn listed(names: &[&str]) -> String {
    let plural = if names.len() == 1 { "" } else { "s" };
    format!("cluster{plural} `{}`", names.join("`, `"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(clusters: &[(&str, &str)]) -> Plan {
        let cluster = |(name, content): &(&str, &str)| ClusterPlan {
            name: name.to_string(),
            fingerprint: content.to_string(),
            ..ClusterPlan::default()
        };
        Plan {
            clusters: clusters.iter().map(cluster).collect(),
            ..Plan::default()
        }
    }

    #[test]
    fn a_mismatch_names_its_cause() {
        let verdict = |now: &[(&str, &str)], reviewed: &[&[(&str, &str)]]| {
            let expected: Vec<_> = reviewed.iter().map(|one| plan(one).digest()).collect();
            let declared = ["a", "b", "c"].map(String::from);
            format!("{:?}", check(&plan(now), &expected, &declared))
        };
        let (a, b, c) = (("a", "1"), ("b", "1"), ("c", "1"));
        assert_eq!(verdict(&[a, b], &[&[b, a]]), "Ok(())");
        assert_eq!(verdict(&[a, b], &[&[b], &[a]]), "Ok(())");
        for (verdict, cause) in [
            (verdict(&[a, b], &[&[a]]), "no digest for cluster `b`"),
            (verdict(&[a], &[&[a, b, c]]), "a plan for all clusters"),
            (verdict(&[a], &[&[a], &[c]]), "that of cluster `c`"),
            (verdict(&[a], &[&[a, b]]), "for other clusters"),
            (verdict(&[a, ("b", "2")], &[&[a, b]]), "Stale"),
            (
                verdict(&[a, ("b", "2")], &[&[a], &[b]]),
                "the digest of cluster `b` is",
            ),
        ] {
            assert!(verdict.contains(cause), "{verdict}");
        }
    }
}
