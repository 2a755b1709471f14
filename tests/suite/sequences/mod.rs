//! Two properties of any sequence of commits, edits by others, applies, kills and rollbacks. What
//! they expect is worked out from the manifests and the API server alone, with no code of stackctl's.

mod api;
mod cluster;
mod history;
mod losses;
mod paths;
mod player;
mod repository;
mod runs;
mod steps;
mod subjects;

use std::sync::LazyLock;

use api::Api;
use player::{Failure, Property, Tally};

use crate::support::{Server, property};

const STEPS_BY_DEFAULT: usize = 200;

/// Both tests judge the same sequences, which are played once.
static PLAYED: LazyLock<Played> = LazyLock::new(play_all);

struct Played {
    steps: usize,
    /// Each with the seed of its sequence.
    failures: Vec<(u64, Failure)>,
    tally: Tally,
}

#[expect(clippy::print_stdout, reason = "a long run reports what it covered")]
fn play_all() -> Played {
    let server = Server::borrow();
    let api = Api::of(&server);
    cluster::prepare(&api);
    let mut played = Played {
        steps: property::cases(STEPS_BY_DEFAULT),
        failures: Vec::new(),
        tally: Tally::new(),
    };
    let mut seed = property::seed();
    for done in (0..played.steps).step_by(steps::LENGTH) {
        let mut steps = steps::sequence(seed);
        steps.truncate(played.steps - done);
        let namespace = format!("{}-{done}", server.namespace);
        let failures = player::play(&server, &api, namespace, &steps, &mut played.tally);
        (played.failures).extend(failures.into_iter().map(|failure| (seed, failure)));
        seed = fastrand::Rng::with_seed(seed).u64(..);
    }
    println!("{} steps: {:?}", played.steps, played.tally);
    server.discard();
    played
}

/// `needed` must have happened for a pass to mean anything.
#[expect(clippy::print_stdout, reason = "it tells how to replay a failure")]
fn assert_holds(property: Property, needed: &[&str]) {
    let failures = PLAYED.failures.iter();
    let mut failures = Vec::from_iter(failures.filter(|(_, it)| it.property == property));
    failures.sort_by_key(|(_, failure)| failure.steps);
    for (seed, Failure { story, steps, .. }) in &failures {
        println!(
            "=== To replay: STACKCTL_PROPERTY_SEED={seed} STACKCTL_PROPERTY_CASES={steps} cargo test --test suite -- --ignored sequences::\n{story}"
        );
    }
    assert!(failures.is_empty(), "{} sequences failed", failures.len());

    // The replay of one sequence is too short to have everything.
    if PLAYED.steps >= STEPS_BY_DEFAULT {
        let tally = &PLAYED.tally;
        let count = |what: &str| tally.get(what).copied().unwrap_or_default();
        assert!(count("applies") > 2 * count("failed applies"), "{tally:?}");
        for what in needed {
            assert!(count(what) > 0, "there were no {what}: {tally:?}");
        }
    }
}

#[test]
#[ignore = "long"]
fn long_history_does_not_matter() {
    let needed = [
        "edits by hand",
        "applies by other tools",
        "applies by Helm",
        "kills",
        "rollbacks",
    ];
    assert_holds(Property::HistoryDoesNotMatter, &needed);
}

#[test]
#[ignore = "long"]
fn long_nothing_unnamed_goes() {
    let needed = ["deletions", "replacements", "new passwords", "kills"];
    assert_holds(Property::NothingUnnamedGoes, &needed);
}
