//! Runs that are killed, and a server that restarts.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;
use stackctl::process::daemon::Daemon;

use super::fixtures::*;
use crate::support::{Outcome, Server, eventually};

#[tokio::test]
async fn a_run_outlasts_a_restart_of_the_api_server() {
    let server = Server::borrow();
    let project =
        server.project(&(both("") + &manifests("second", "depends_on = [component.plain]")));
    publish_both(&project, |owner| vec![deployment(owner, Some(1))]);
    project.write("second.yaml", many_objects()).write(
        "chart/templates/hook.yaml",
        stream(&[hook(job("hook", ""), "post-install", &[])]),
    );
    let apply = project.command(APPLY).spawn().unwrap();
    eventually("the apply is waiting", || {
        server.names("deployments").len() == 2
    });

    Daemon::new(
        &server.home().path(".stackctl/default/control-plane"),
        "kube-apiserver",
    )
    .kill()
    .await
    .unwrap();
    server
        .home()
        .succeeds("cluster apply --confirm --skip-components");
    server.kubectl("scale deployment plain chart --replicas 0");
    Outcome::from(apply.wait_with_output().unwrap()).exits(0);
    assert_eq!(server.names("configmaps").len(), 120);
    assert_eq!(server.names("jobs"), ["hook"]);
    assert_eq!(releases(&server), ["chart 1 deployed"]);
}

#[test]
#[ignore = "long"]
fn long_after_twenty_kills_at_random_moments_each_next_run_converges() {
    const COMPONENTS: [&str; 4] = ["plain-a", "plain-b", "chart-a", "chart-b"];
    let server = Server::borrow();
    server.kubectl("create namespace NAMESPACE");
    server.kubectl("create configmap foreign");
    let project = server.project(&manifests("anchor", ""));
    project.write("anchor.yaml", stream(&[config_map("anchor", "")]));
    project.succeeds(APPLY);

    // Deals a dozen objects out among some of the components, and returns what should then exist.
    let reshuffle = |random: &mut fastrand::Rng| {
        let present: Vec<_> = COMPONENTS
            .into_iter()
            .filter(|_| random.u8(..4) > 0)
            .collect();
        let (value, owners) = (
            random.u32(..).to_string(),
            [(); 12].map(|()| random.usize(..=present.len())),
        );
        let mut blocks = manifests("anchor", "");
        let mut expected = BTreeSet::from([
            "anchor=".to_owned(),
            "foreign=".to_owned(),
            "kube-root-ca.crt=".to_owned(),
        ]);
        for (place, name) in present.iter().enumerate() {
            let owned = (0..owners.len())
                .filter(|index| owners[*index] == place)
                .map(|index| format!("object-{index}"));
            let objects: Vec<_> = owned
                .clone()
                .map(|object| config_map(&object, &value))
                .collect();
            expected.extend(owned.map(|object| format!("{object}={value}")));
            project.write(&format!("{name}.yaml"), stream(&objects));
            let lasting = hook(
                job(name, &value),
                "pre-install,post-upgrade,pre-delete",
                &[],
            );
            let account =
                json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}});
            let policy = [("delete-policy", "hook-succeeded")];
            let passing = hook(account, "post-install,pre-upgrade,post-delete", &policy);
            let hooks = stream(&[lasting, passing]);
            write_chart(&project, name, "1.0.0", &(stream(&objects) + &hooks));
            blocks += &if name.starts_with("chart") {
                release(name, name, "")
            } else {
                manifests(name, "")
            };
        }
        server.configure(&project, &blocks);
        (
            expected,
            present
                .into_iter()
                .filter(|name| name.starts_with("chart"))
                .collect::<Vec<_>>(),
        )
    };

    let mut random = fastrand::Rng::with_seed(21);
    let mut landed = 0;
    for round in 0.. {
        if landed == 20 {
            break;
        }
        assert!(
            round < 60,
            "only {landed} kills came before the run had ended"
        );
        let mut wanted = reshuffle(&mut random);
        let mut apply = project
            .command(PRUNE)
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        // Moments are counted in steps that have begun, so that they fall within the run on any machine.
        let mut progress = BufReader::new(apply.stderr.take().unwrap()).lines();
        progress
            .by_ref()
            .map(Result::unwrap)
            .filter(|line| line.starts_with("- "))
            .nth(random.usize(1..6));
        std::thread::sleep(Duration::from_millis(random.u64(..250)));
        apply.kill().unwrap();
        landed += usize::from(apply.wait().unwrap().code().is_none());
        if random.bool() {
            wanted = reshuffle(&mut random);
        }

        project.succeeds(PRUNE);
        let live = server.kubectl(
            r"get configmaps -o 'jsonpath={range .items[*]}{.metadata.name}={.data.value} {end}'",
        );
        assert_eq!(
            live.split_whitespace()
                .map(String::from)
                .collect::<BTreeSet<_>>(),
            wanted.0,
            "round {round}"
        );
        let releases = releases(&server);
        let deployed = releases.iter().map(|line| {
            line.strip_suffix(" deployed")
                .and_then(|line| line.split(' ').next())
                .unwrap_or(line)
        });
        assert_eq!(deployed.collect::<Vec<_>>(), wanted.1, "round {round}");
        assert_settled(&project);
    }
}
