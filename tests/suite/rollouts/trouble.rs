//! A pod's own reason shows while the run waits, and what cannot mend itself ends it.

use std::io::{BufRead, BufReader};

use serde_json::json;

use super::fixtures::*;
use super::nodes::Nodes;
use crate::support::Server;

/// No test could wait for it.
const ENDLESS: &str = "timeout = \"24h\"";

#[test]
fn a_reason_shows_at_once_and_the_run_goes_on_once_it_is_mended() {
    let server = Server::borrow();
    let nodes = Nodes::start(&server);
    let project = server.project(&manifests("web", "timeout = \"2m\""));
    project.write(
        "web.yaml",
        stream(&[workload(
            "web",
            &nodes.image("1"),
            env_from("late"),
            json!({"nodeSelector": {"disk": "ssd"}}),
        )]),
    );
    let mut apply = project.command(APPLY).spawn().unwrap();
    let mut lines = BufReader::new(apply.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    for (reason, remedy) in [
        (": Unschedulable: ", "label node near disk=ssd"),
        (": CreateContainerConfigError: ", "create configmap late"),
    ] {
        assert!(lines.any(|it| it.contains(reason)), "{reason}");
        project.succeeds("status").says(reason);
        server.kubectl(remedy);
    }
    let rest = Vec::from_iter(lines);
    assert!(apply.wait().unwrap().success(), "{rest:#?}");
}

#[test]
fn an_image_that_does_not_exist_fails_at_once_and_its_pods_do_not_fail_the_remedy() {
    let server = Server::borrow();
    let nodes = Nodes::start(&server);
    let names = ["deployment", "daemons", "set", "job"];
    let project = server.project(&names.map(|it| manifests(it, ENDLESS)).concat());
    let publish = |tag| {
        let of_kind = |name, kind| {
            with(
                workload(name, &nodes.image(tag), none(), none()),
                json!({"kind": kind}),
            )
        };
        project.write(
            "deployment.yaml",
            stream(&[with(
                of_kind("deployment", "Deployment"),
                json!({"spec": {"minReadySeconds": 3}}),
            )]),
        );
        project.write(
            "daemons.yaml",
            stream(&[with(
                of_kind("daemons", "DaemonSet"),
                json!({"spec": {"replicas": null}}),
            )]),
        );
        project.write(
            "set.yaml",
            stream(&[with(
                of_kind("set", "StatefulSet"),
                json!({"spec": {"podManagementPolicy": "Parallel"}}),
            )]),
        );
        project.write(
            "job.yaml",
            stream(&[batch("job", &nodes.image(tag), none(), none())]),
        );
    };
    publish("absent");
    for _ in ["a first apply", "one that only waits again"] {
        let failed = project.fails(APPLY).says("ImagePullBackOff");
        assert_eq!(
            failed.stderr.matches("cannot become ready").count(),
            names.len(),
            "{}",
            failed.text()
        );
    }
    project.succeeds("status").says("ImagePullBackOff");
    publish("1");
    project.succeeds("component apply deployment daemons job --confirm");
}
