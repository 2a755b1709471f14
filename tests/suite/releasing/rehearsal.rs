use serde_json::json;

use super::{commit, git};
use crate::applying::fixtures::*;
use crate::support::{Outcome, Project};

fn stack(components: &str) -> String {
    format!(
        "cluster \"self-managed\" {{\n{}}}",
        components.replace("NAMESPACE", "apps")
    )
}

#[test]
#[ignore = "long"]
fn long_a_change_is_rehearsed_on_what_an_earlier_commit_installs() {
    let project = Project::empty();
    let widgets = Widgets {
        group: "example.com".into(),
    };
    let publish = |label: &str, claim: &str| {
        let workload = |name: &str| {
            let mut object = deployment(label, Some(1));
            object["metadata"]["name"] = name.into();
            object
        };
        project.write(
            "stack/plain.yaml",
            stream(&[workload("plain"), volume_claim(claim)]),
        );
        write_chart(&project, "chart", "1.0.0", &stream(&[workload("chart")]));
    };
    let staying =
        manifests("plain", "") + &release("chart", "../chart", "") + &manifests("kinds", "");
    project.write(
        "stack/stack.hcl",
        stack(&(staying.clone() + &manifests("leaving", "version = var.untracked"))),
    );
    project
        .write("stack/variables.hcl", "variable \"untracked\" {}")
        .write(".gitignore", "stack.vars\nscratch");
    project
        .write("stack/stack.vars", "untracked = \"1.0.0\"")
        .write("scratch/.keep", "");
    project.write("stack/leaving.yaml", stream(&[config_map("leaving", "")]));
    project.write(
        "stack/kinds.yaml",
        stream(&[widgets.definition(&["v1beta1"], &["size"])]),
    );
    publish("old", "data");
    commit(&project);

    publish("new", "renamed");
    project.write(
        "stack/stack.hcl",
        stack(&staying) + "\nvariable \"added\" {}",
    );
    let before = (
        git(&project, "status --porcelain"),
        std::fs::read(project.path(".git/index")).unwrap(),
    );
    let rehearse = |flags: &str| {
        let mut command = project.command(&format!(
            "cluster rehearse --config stack --var added=1 {flags}"
        ));
        Outcome::of(command.env("TMPDIR", project.path("scratch")))
    };
    rehearse("--from nowhere")
        .exits(1)
        .says("no commit `nowhere`");
    rehearse("--from HEAD")
        .exits(1)
        .says("immutable field of Deployment apps/plain")
        .says("immutable field of Deployment apps/chart")
        .says("--allow-replace")
        .says("PersistentVolumeClaim apps/data");
    let passed = rehearse("--from HEAD --allow-replace --prune --output json")
        .exits(0)
        .json();
    let outcomes = passed["clusters"][0]["outcomes"].as_array().unwrap().iter();
    assert_eq!(
        json!(Vec::from_iter(outcomes.map(|it| &it["outcome"]))),
        json!(["Updated", "Updated", "Unchanged", "Removed"])
    );
    assert_eq!(std::fs::read(project.path(".git/index")).unwrap(), before.1);
    assert_eq!(git(&project, "status --porcelain"), before.0);

    project.write(
        "stack/kinds.yaml",
        stream(&[widgets.definition(&["v1"], &["size"])]),
    );
    rehearse("--from HEAD --allow-replace")
        .exits(1)
        .says("storedVersions");
    assert_eq!(
        std::fs::read_dir(project.path("scratch")).unwrap().count(),
        1
    );
}

#[test]
#[ignore = "long"]
fn long_a_rehearsal_runs_on_the_real_api_server_of_another_version() {
    let project = Project::new(&stack(&release("app", "app", "")));
    // Kubernetes 1.34 is the first to serve it.
    let class = json!({"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": "v{{ .Capabilities.KubeVersion.Minor }}"}, "spec": {}});
    write_chart(&project, "app", "1.0.0", &stream(&[class]));
    project
        .fails("cluster rehearse --kubernetes-version 1.33 --confirm")
        .says("DeviceClass")
        .says("v33");
    project.succeeds("cluster rehearse --kubernetes-version 1.34 --confirm");
    project
        .fails("cluster rehearse --kubernetes-version latest")
        .says("such as 1.34");
}

#[test]
#[ignore = "long"]
fn long_raising_the_kubernetes_version_warns_of_the_apis_that_it_removes() {
    let host = Project::new(
        "cluster \"local\" {\n shared = true\n api_server_flags = [\"--runtime-config=networking.k8s.io/v1beta1=true,storage.k8s.io/v1beta1=true\"]\n}",
    );
    host.succeeds("cluster apply --confirm --skip-components");
    let kubeconfig = host.path(".stackctl/default/auth/kubeconfig");
    let mut kubectl = std::process::Command::new(crate::support::programs::program("kubectl"));
    kubectl.args([
        "get",
        "--raw",
        "/apis/networking.k8s.io/v1beta1/ipaddresses",
    ]);
    Outcome::of(kubectl.env("KUBECONFIG", &kubeconfig)).exits(0);

    let project = Project::empty();
    let setting =
        |name: &str| format!("setting \"{name}\" {{\n type = string\n description = \"-\"\n}}\n");
    let platform = format!(
        "description = \"-\"\nprovides = \"existing-cluster\"\n{}{}",
        setting("kubeconfig"),
        setting("kubernetes_version")
    );
    let class = json!({"apiVersion": "storage.k8s.io/v1beta1", "kind": "VolumeAttributesClass", "metadata": {"name": "fast"}, "driverName": "example.com", "parameters": {"a": "b"}});
    project
        .write("managed/platform.hcl", platform)
        .write("disks.yaml", stream(&[class]));
    let plan = |version: &str| {
        let disks = manifests("disks", "").replace("NAMESPACE", "default");
        project.write("stack.hcl", format!("cluster \"./managed\" {{\n kubeconfig = {kubeconfig:?}\n kubernetes_version = \"{version}\"\n{disks}}}"));
        project.succeeds("cluster plan")
    };
    plan("1.36").never_says("removes");
    plan("1.37.0")
        .says("1.37 removes volumeattributesclasses of storage.k8s.io/v1beta1, which component `disks` uses")
        .says("1.37 removes ipaddresses of networking.k8s.io/v1beta1, which a client of the cluster has used");
}
