use serde_json::json;

use super::fixtures::*;
use crate::support::{Outcome, Project};

#[test]
#[ignore = "long"]
fn long_a_rehearsal_needs_no_cluster_reports_the_servers_word_and_cleans_up() {
    let blocks = [
        release("good", "good", ""),
        manifests("bad", ""),
        manifests("issued", "depends_on = [component.operator]"),
        "component \"operator\" { source = \"external\" }\n".to_owned(),
    ];
    let project = Project::new(&format!(
        "cluster \"self-managed\" {{\n{}}}",
        blocks.concat().replace("NAMESPACE", "apps")
    ));
    let mut hook = config_map("hook", "");
    hook["metadata"]["annotations"] = json!({"helm.sh/hook": "pre-install"});
    write_chart(
        &project,
        "good",
        "1.0.0",
        &stream(&[deployment("good", Some(1)), hook]),
    );
    let mut misspelt = deployment("bad", Some(1));
    misspelt["spec"]["replicsa"] = 1.into();
    project.write("bad.yaml", stream(&[misspelt]));
    project.write(
        "issued.yaml",
        stream(&[Widgets {
            group: "example.com".into(),
        }
        .widget("v1", "one", json!({}))]),
    );
    project.write("scratch/.keep", "");

    let rehearse = || {
        let mut command = project.command("cluster rehearse --output json");
        Outcome::of(command.env("TMPDIR", project.path("scratch")))
    };
    let result = rehearse().exits(1).says("replicsa").json()["clusters"][0].take();
    assert_eq!(result["outcomes"], json!([]), "the plan finds this one");

    // Each of the two passes its dry run alone.
    let on_one_port = ["first", "second"].map(|name| {
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
            "spec": {"type": "NodePort", "ports": [{"port": 80, "nodePort": 30080}]}})
    });
    project.write("bad.yaml", stream(&on_one_port));
    let result = rehearse().exits(1).says("already allocated").json()["clusters"][0].take();
    assert_eq!(
        result["outcomes"],
        json!([{"name": "good", "outcome": "Installed"}, {"name": "bad", "outcome": "Failed"}])
    );
    let not_tried = result["notTried"].to_string();
    for expected in [
        "pods",
        "hooks of `good`: pre-install",
        "`operator`: it is `external`, so stackctl does not install it",
        "`issued`: the kind Widget",
    ] {
        assert!(not_tried.contains(expected), "{not_tried}");
    }
    assert_eq!(
        std::fs::read_dir(project.path("scratch")).unwrap().count(),
        1
    );
    assert!(!project.path(".stackctl").exists());
}
