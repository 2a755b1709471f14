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
#[ignore = "long"]
fn long_a_failed_update_that_was_undone_does_not_count_as_a_state() {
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
#[ignore = "long"]
fn long_the_last_good_apply_outlives_any_number_of_failures() {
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

#[test]
fn a_rollback_of_two_clusters_that_stopped_after_the_first_takes_only_the_second_back() {
    let server = Server::borrow();
    let app = manifests("app", "").replace("app.yaml", "${cluster.name}.yaml");
    let project = server.project(&format!(
        "for_each = toset([\"one\", \"two\"])\n cluster_name = each.key\n shared = true\n{app}"
    ));
    for value in ["1", "2"] {
        for name in ["one", "two"] {
            project.write(&format!("{name}.yaml"), stream(&[config_map(name, value)]));
        }
        project.succeeds(&format!("{APPLY} --all-clusters"));
    }
    project.succeeds("component rollback app --confirm --cluster one");
    for expected in ["1 1", "2 2"] {
        project.succeeds("component rollback app --confirm --all-clusters");
        assert_eq!(
            server.kubectl("get configmaps one two -o jsonpath={..data.value}"),
            expected
        );
    }
}

#[test]
fn what_cannot_go_back_stays_as_it_is_and_the_rest_goes_back() {
    let server = Server::borrow();
    let project = server.project(&both("wait = false"));
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "NAMESPACE"},
        "provisioner": "example.com/none", "allowVolumeExpansion": true});
    server.kubectl_with("create -f -", &class.to_string());
    let publish = |value: &str, size: &str| {
        publish_both(&project, |owner| {
            let mut claim = volume_claim(owner);
            claim["spec"]["storageClassName"] = server.namespace.as_str().into();
            claim["spec"]["resources"]["requests"]["storage"] = size.into();
            vec![config_map(owner, value), claim]
        });
    };
    publish("1", "1Gi");
    project.succeeds(APPLY);
    for owner in BOTH {
        let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/none"},
            "storageClassName": "NAMESPACE", "claimRef": {"namespace": "NAMESPACE", "name": owner}});
        let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": format!("NAMESPACE-{owner}")}, "spec": spec});
        server.kubectl_with("create -f -", &volume.to_string());
    }
    server.kubectl("wait pvc --all --for jsonpath={.status.phase}=Bound --timeout 2m");
    publish("2", "2Gi");
    project.succeeds(APPLY);
    let claims = || server.kubectl("get pvc -o jsonpath={..uid}{..requests.storage}");
    let grown = claims();

    for owner in BOTH {
        project
            .succeeds(&format!(
                "component rollback {owner} --confirm --allow-replace"
            ))
            .says(&format!(
                "PersistentVolumeClaim {}/{owner} stays as it is",
                server.namespace
            ));
    }
    assert_eq!((values(&server), claims()), ("1 1".into(), grown));

    // The claims are not as these files say, and no plan may pass over that.
    publish("1", "1Gi");
    for owner in BOTH {
        project
            .fails(&format!("component plan {owner}"))
            .says("PersistentVolumeClaim");
    }
    publish("1", "2Gi");
    project.succeeds(APPLY);
    assert_settled(&project);
}
