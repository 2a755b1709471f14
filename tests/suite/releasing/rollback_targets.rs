//! Where a rollback with no `--to` goes, after failures and interrupts.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::applies;
use super::rollback::values;
use crate::applying::fixtures::*;
use crate::support::{Outcome, Project, Server, eventually};

fn publish(project: &Project, value: &str, fails: bool) {
    publish_both(project, |owner| {
        let mut objects = vec![config_map(owner, value)];
        objects.extend(fails.then(|| failing_job(owner)));
        objects
    });
}

fn roll_back_both(project: &Project) {
    for owner in BOTH {
        project.succeeds(&format!("component rollback {owner} --confirm"));
    }
}

#[test]
fn a_rollback_that_is_interrupted_as_it_prunes_is_finished_by_the_same_command() {
    let server = Server::borrow();
    let project = server.project(&both(""));
    publish(&project, "1", false);
    project.succeeds(APPLY);
    publish_both(&project, |owner| {
        let mut held = config_map(&format!("{owner}-held"), "");
        held["metadata"]["finalizers"] = json!(["example.com/hold"]);
        vec![config_map(owner, "2"), held, deployment(owner, Some(0))]
    });
    project.succeeds(APPLY);

    for (owner, signal) in BOTH.into_iter().zip([Signal::SIGINT, Signal::SIGKILL]) {
        let rollback = format!("component rollback {owner} --confirm");
        let held = format!("configmap/{owner}-held");
        let run = project.command(&rollback).spawn().unwrap();
        eventually("the rollback prunes", || {
            server.get(&held)["metadata"]["deletionTimestamp"].is_string()
        });
        kill(Pid::from_raw(run.id().cast_signed()), signal).unwrap();
        assert_ne!(Outcome::from(run.wait_with_output().unwrap()).code, Some(0));
        server.kubectl(&format!(
            r#"patch {held} --type merge -p '{{"metadata":{{"finalizers":null}}}}'"#
        ));
        project.succeeds(&rollback).says("goes back to apply 1");
    }
    assert_eq!(values(&server), "1 1");
    assert_eq!(server.names("configmaps,deployments"), ["chart", "plain"]);

    roll_back_both(&project);
    assert_eq!(values(&server), "2 2");
}

#[test]
fn a_failed_update_that_was_undone_does_not_count_as_a_state() {
    for settings in ["rollback_on_failure = true", ""] {
        let server = Server::borrow();
        let project = server.project(&both(settings));
        for value in ["1", "2"] {
            publish(&project, value, false);
            project.succeeds(APPLY);
        }
        publish(&project, "3", true);
        project.fails(APPLY);
        // With no rollback, it is this that undoes it.
        publish(&project, "2", false);
        project.succeeds(APPLY);
        roll_back_both(&project);
        assert_eq!(values(&server), "1 1");
    }
}

#[test]
fn the_last_good_apply_outlives_any_number_of_failures() {
    let server = Server::borrow();
    let project = server.project(&both(""));
    publish(&project, "good", false);
    project.succeeds(APPLY);
    for round in 0..11 {
        publish(&project, &round.to_string(), true);
        project.fails(APPLY);
    }
    for owner in BOTH {
        let kept = applies(&project, owner);
        assert_eq!(
            (kept.len(), &*kept[0], &*kept[1]),
            (11, "1 Succeeded", "3 Failed")
        );
    }

    // Helm's revision of that time is superseded now, and older than its last ten.
    for replicas in [0, 1] {
        publish_both(&project, |it| {
            vec![config_map(it, "next"), deployment(it, Some(replicas))]
        });
        server.configure(&project, &both(["", "timeout = \"1s\""][replicas as usize]));
        project.run(APPLY).exits(replicas.cast_signed());
    }
    server.configure(&project, &both(""));
    for owner in BOTH {
        project.succeeds(&format!("component rollback {owner} --to 1 --confirm"));
    }
    assert_eq!(values(&server), "good good");
}
