use std::process::Child;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::fixtures::*;
use crate::support::{Outcome, Project, Server, eventually};

const LEASE: &str = "lease/stackctl -n stackctl-system";

/// An apply that holds the lock and waits for a pod, with a dependant still to come.
fn stuck_apply(server: &Server, blocks: &str) -> (Project, Child) {
    let project = server
        .project(&(blocks.to_owned() + &manifests("after", "depends_on = [component.stuck]")));
    let mut hook = config_map("hook", "");
    hook["metadata"]["annotations"] = serde_json::json!({"helm.sh/hook": "post-install"});
    project.write("stuck.yaml", stream(&[deployment("stuck", Some(1))]));
    write_chart(
        &project,
        "stuck",
        "1.0.0",
        &stream(&[deployment("stuck", Some(1)), hook]),
    );
    project.write("after.yaml", stream(&[config_map("after", "")]));
    let apply = project.command(APPLY).spawn().unwrap();
    eventually("the apply is waiting", || {
        !server.get("deployment/stuck").is_null()
    });
    (project, apply)
}

fn signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
}

fn finish(child: Child) -> Outcome {
    child.wait_with_output().unwrap().into()
}

#[test]
fn a_second_run_names_the_holder_and_a_signal_frees_the_lock() {
    for (stop, blocks) in [
        (Signal::SIGINT, manifests("stuck", "")),
        (Signal::SIGTERM, release("stuck", "stuck", "")),
    ] {
        let server = Server::borrow();
        let (project, first) = stuck_apply(&server, &blocks);
        let clone = clone_of(&project);
        let requests = server.requests_during(|| {
            clone
                .fails(&format!("{APPLY} --lock-timeout 1s"))
                .says("locked by")
                .says(&format!("process {}", first.id()));
            clone.succeeds("cluster plan");
        });
        assert!(
            requests.iter().all(|request| !request.writes()
                || request.verb == "update" && request.path.contains("/leases/")),
            "{requests:?}"
        );

        signal(&first, stop);
        finish(first).exits(1).says("interrupted");
        assert!(server.get(LEASE).is_null() && server.get("configmap/after").is_null());
        server.configure(
            &project,
            &blocks.replace("namespace =", "wait = false\n namespace ="),
        );
        project.succeeds(APPLY);
    }
}

#[test]
#[ignore = "long"]
fn long_a_run_that_has_lost_its_lock_writes_nothing_more() {
    let server = Server::borrow();
    let (project, first) = stuck_apply(&server, &manifests("stuck", ""));
    // Frozen, it is as good as dead to the second run, which waits for the lease to run out.
    signal(&first, Signal::SIGSTOP);
    let second = clone_of(&project);
    server.configure(&second, &manifests("stuck", ""));
    second.write("stuck.yaml", stream(&[deployment("stuck", Some(0))]));
    let took_over = second.run(APPLY);

    let requests = server.requests_during(|| {
        signal(&first, Signal::SIGCONT);
        finish(first).exits(1).says("lost the cluster's lock");
    });
    took_over.exits(0);
    assert!(
        !requests.iter().any(|request| request.writes()),
        "{requests:?}"
    );
    assert_settled(&second);
}

#[test]
fn a_chart_stops_when_the_lock_is_taken_and_the_next_run_frees_the_release() {
    let server = Server::borrow();
    let (project, first) = stuck_apply(&server, &release("stuck", "stuck", ""));
    server.kubectl(&format!(
        r#"patch {LEASE} --type merge -p '{{"spec":{{"holderIdentity":"the night shift"}}}}'"#
    ));
    finish(first)
        .exits(1)
        .says("lost the cluster's lock to the night shift");
    assert_eq!(
        server.get(LEASE)["spec"]["holderIdentity"],
        "the night shift"
    );
    assert_eq!(releases(&server), ["stuck 1 pending-install"]);

    server.kubectl(&format!("delete {LEASE}"));
    server.configure(&project, &release("stuck", "stuck", "wait = false"));
    project.succeeds(APPLY);
    assert_eq!(releases(&server), ["stuck 2 deployed"]);
}
