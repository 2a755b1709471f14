//! The cluster changes between the plan and the write.

use super::fixtures::*;
use crate::support::Server;

#[test]
#[ignore = "long"]
fn long_what_appears_is_made_anew_or_changes_hands_after_the_plan_is_not_written() {
    let server = Server::borrow();
    let project = server.project(&(manifests("gate", "") + &both(AFTER_GATE)));
    let publish = |names: &[&str], value: &str| {
        publish_both(&project, |owner| {
            names
                .iter()
                .map(|name| config_map(&format!("{owner}-{name}"), value))
                .collect()
        });
    };
    let for_both =
        |command: &str| BOTH.map(|owner| server.kubectl(&command.replace("OWNER", owner)));
    let value = |name| {
        for_both(&format!(
            "get configmap OWNER-{name} -o jsonpath={{.data.value}}"
        ))
    };
    let refused = |why: &str, meddle: &dyn Fn()| {
        let outcome = apply_with_pause(&server, &project, APPLY, meddle).exits(1);
        assert_eq!(
            outcome
                .stderr
                .matches(&format!("was {why} after the plan"))
                .count(),
            2,
            "{}",
            outcome.text()
        );
    };
    publish(&["a"], "ours");
    refused("created", &|| {
        drop(for_both(
            "create configmap OWNER-a --from-literal value=theirs",
        ))
    });
    assert_eq!(value("a"), ["theirs"; 2]);

    publish(&["b"], "1");
    project.succeeds(APPLY);
    publish(&["b"], "2");
    // An edit that leaves it the same object, and ours, is no obstacle.
    apply_with_pause(&server, &project, APPLY, || {
        drop(for_both("label configmap OWNER-b seen=yes"))
    })
    .exits(0);
    assert_eq!(value("b"), ["2"; 2]);

    publish(&["b"], "3");
    refused("deleted", &|| drop(for_both("delete configmap OWNER-b")));
    project.succeeds(APPLY);
    publish(&["b"], "4");
    refused("deleted and made anew", &|| {
        for_both("delete configmap OWNER-b");
        for_both("create configmap OWNER-b --from-literal value=theirs");
    });
    assert_eq!(value("b"), ["theirs"; 2]);

    publish(&["c"], "1");
    project.succeeds(APPLY);
    publish(&["c"], "2");
    refused("given another owner", &|| {
        server.kubectl("annotate --overwrite configmap plain-c stackctl/component=other/stack/x");
        server.kubectl("annotate --overwrite configmap chart-c meta.helm.sh/release-name=other");
    });
    assert_eq!(value("c"), ["1"; 2]);
}

#[test]
fn what_is_made_anew_or_marked_keep_after_the_plan_is_not_deleted_nor_counted() {
    let server = Server::borrow();
    let project = server.project(&(manifests("gate", "") + &both("")));
    project.write("gate.yaml", stream(&[deployment("gate", Some(0))]));
    let publish = |names: &[&str]| {
        publish_both(&project, |owner| {
            names
                .iter()
                .map(|name| config_map(&format!("{owner}-{name}"), ""))
                .collect()
        });
    };
    publish(&["anew", "deleted", "gone", "kept", "stays"]);
    project.succeeds(APPLY);
    publish(&["stays"]);
    let outcome = apply_with_pause(&server, &project, APPLY, || {
        for owner in BOTH {
            // It comes back with all our marks, as from a backup.
            let copy = server.get(&format!("configmap/{owner}-anew"));
            server.kubectl(&format!("delete configmap {owner}-anew {owner}-gone"));
            let mut restored = config_map(&format!("{owner}-anew"), "");
            for key in ["labels", "annotations"] {
                restored["metadata"][key] = copy["metadata"][key].clone();
            }
            server.kubectl_with("create -f -", &stream(&[restored]));
            server.kubectl(&format!(
                "annotate configmap {owner}-kept helm.sh/resource-policy=keep"
            ));
        }
    });
    outcome
        .exits(0)
        .says("Prune plain: 1 deleted")
        .says("Prune chart: 1 deleted")
        .says("marked `keep`");
    let left = [
        "chart-anew",
        "chart-kept",
        "chart-stays",
        "plain-anew",
        "plain-kept",
        "plain-stays",
    ];
    assert_eq!(server.names("configmaps"), left);
}

#[test]
fn a_replacement_a_hook_and_a_release_hold_only_as_planned_too() {
    let server = Server::borrow();
    let project = server.project(&(manifests("gate", "") + &both(AFTER_GATE)));
    project.write("gate.yaml", stream(&[deployment("gate", Some(0))]));
    let frozen = |name: &str, value| {
        let mut object = config_map(name, value);
        object["immutable"] = true.into();
        object
    };
    publish_both(&project, |owner| vec![frozen(owner, "1")]);
    project.succeeds(APPLY);

    publish_both(&project, |owner| vec![frozen(owner, "2")]);
    project.write(
        "chart/templates/hook.yaml",
        stream(&[hook(config_map("hook", ""), "pre-upgrade", &[])]),
    );
    let replace = "cluster apply --confirm --allow-replace";
    apply_with_pause(&server, &project, replace, || {
        server.kubectl("delete configmap plain");
        server.kubectl("create configmap plain --from-literal value=theirs");
        server.kubectl("create configmap hook --from-literal value=theirs");
    })
    .exits(1)
    .says("/plain was deleted and made anew")
    .says("/hook was created");
    assert_eq!(
        server.kubectl("get configmaps plain hook -o jsonpath={..data.value}"),
        "theirs theirs"
    );

    server.kubectl("delete configmap plain hook");
    apply_with_pause(&server, &project, replace, || {
        drop(server.helm("rollback chart 1"))
    })
    .exits(1)
    .says("was changed by Helm after the plan");
    assert_eq!(server.get("configmap/chart")["data"]["value"], "1");
}
