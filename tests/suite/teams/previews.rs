//! A stack for each pull request, in one cluster.

use super::*;
use crate::applying::fixtures::*;
use crate::support::eventually;

fn preview(server: &Server, name: &str, namespace: &str, replicas: u32) -> Project {
    let project = Project::empty();
    let component = manifests("app", "").replace("NAMESPACE", &format!("NAMESPACE-{namespace}"));
    configure(&project, server, &format!("shared = true\n{component}"));
    project.write("name.hcl", format!("stack {{ name = \"{name}\" }}"));
    project.write(
        "app.yaml",
        stream(&[deployment(name, Some(replicas)), volume_claim(name)]),
    );
    project.write(
        "stack.hcl",
        project
            .read("stack.hcl")
            .replace("files =", &format!("wait = {}\n files =", replicas > 0)),
    );
    project
}

#[test]
fn stacks_do_not_wait_for_each_other_and_take_only_their_own_data_along() {
    let server = Server::borrow();
    let spawn = |project: &Project| {
        let mut command = project.command(&format!("{APPLY} --lock-timeout 0s"));
        command
            .env("KUBECONFIG", server.kubeconfig())
            .spawn()
            .unwrap()
    };
    let get = |object: &str, namespace: &str| {
        server.get(&format!("{object} --namespace NAMESPACE-{namespace}"))
    };
    let slow = preview(&server, "slow", "slow", 1);
    let mut stuck = spawn(&slow);
    eventually("the slow one holds its lock", || {
        !get("deployment/slow", "slow").is_null()
    });
    let others = [("one", "one"), ("two", "two"), ("guest", "slow")]
        .map(|it| preview(&server, it.0, it.1, 0));
    for run in others.each_ref().map(spawn) {
        Outcome::from(run.wait_with_output().unwrap()).exits(0);
    }
    stuck.kill().unwrap();
    stuck.wait().unwrap();
    let stacks = || {
        let listed = as_administrator(&server, &Project::empty(), "cluster list --live -o json")
            .exits(0)
            .json();
        Vec::from_iter(
            listed["stacks"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["name"].as_str().unwrap().to_owned()),
        )
    };
    assert_eq!(stacks(), ["guest", "one", "slow", "two"]);

    let destroy = |project, flag: &str| {
        as_administrator(
            &server,
            project,
            &format!("cluster destroy --confirm {flag}"),
        )
        .exits(0)
    };
    server.kubectl_with(
        "create --namespace NAMESPACE-one --filename -",
        &volume_claim("of-a-pod").to_string(),
    );
    let said = destroy(&others[0], "--delete-data").never_says("left in the cluster");
    said.says("-one/of-a-pod")
        .says(&format!("- Namespace {}-one", server.namespace));
    assert!(server.get("namespace/NAMESPACE-one").is_null());
    destroy(&others[1], "");
    assert!(!get("pvc/two", "two").is_null());
    destroy(&slow, "--delete-data")
        .says("stays, as cluster `default` of stack `guest` uses it too");
    assert!(get("pvc/slow", "slow").is_null() && !get("pvc/guest", "slow").is_null());
    assert_eq!(stacks(), ["guest"]);
}
