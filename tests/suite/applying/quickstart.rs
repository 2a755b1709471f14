use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use walkdir::WalkDir;

use super::fixtures::*;
use crate::support::{Outcome, Project, programs};

fn example(name: &str) -> Project {
    let (source, project) = (
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("examples")
            .join(name),
        Project::empty(),
    );
    project.copy_from(&source);
    project
}

#[test]
#[ignore = "long"]
fn long_the_quickstart_goes_from_nothing_to_a_cluster_and_back() {
    let project = example("quickstart");
    let kubeconfig = project.path("kubeconfig");
    let ask = |program: &str, arguments: &str| {
        let mut command = Command::new(programs::program(program));
        Outcome::of(
            command
                .args(arguments.split(' '))
                .env("KUBECONFIG", &kubeconfig)
                .env("HOME", project.root()),
        )
    };

    let plan = project
        .run("cluster plan --detailed-exitcode --output json")
        .exits(2);
    assert!(
        plan.json()["clusters"][0]["infrastructure"]
            .as_array()
            .unwrap()
            .len()
            > 1
    );
    assert_eq!(plan.json()["clusters"][0]["changes"][2]["checked"], false);
    project.fails("cluster apply").says("--confirm");
    project
        .fails("component apply greeter --confirm")
        .says("does not exist yet");

    let digest = plan.json()["digest"].as_str().unwrap().to_owned();
    let applied = project
        .succeeds(&format!("{APPLY} --expect-plan {digest}"))
        .says("no nodes")
        .says("kubectl --kubeconfig");
    let finished =
        ["✓ languages", "✓ greeter", "✓ httpbin"].map(|step| applied.stderr.find(step).unwrap());
    assert!(finished.is_sorted(), "{}", applied.stderr);
    project.write("kubeconfig", project.succeeds("cluster kubeconfig").stdout);
    assert_eq!(
        ask("kubectl", "-n demo get language norwegian -o json").json()["spec"],
        json!({"code": "no"})
    );
    ask("kubectl", "-n httpbin get deployment httpbin").exits(0);
    assert_eq!(
        ask("helm", "list -n demo -o json").json()[0]["status"],
        "deployed"
    );
    assert!(
        project
            .read(".stackctl/quickstart/.gitignore")
            .lines()
            .any(|line| line == "*")
    );
    for file in WalkDir::new(project.path(".stackctl"))
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        if String::from_utf8_lossy(&std::fs::read(file.path()).unwrap())
            .contains("PRIVATE KEY-----")
        {
            assert_eq!(
                std::fs::metadata(file.path()).unwrap().permissions().mode() & 0o777,
                0o600,
                "{file:?}"
            );
        }
    }

    project.succeeds(APPLY).says("No changes");
    let changed =
        project.succeeds("component apply greeter --confirm --var greeting=Hei --output json");
    assert_eq!(changes_in(&changed), ["greeter Update ConfigMap/greeter"]);
    ask("kubectl", "-n demo get configmap greeter -o yaml").says("Hei from quickstart");
    let status = project.succeeds("status --output json").json();
    assert_eq!(
        status["clusters"][0]["components"][2]["conditions"][0]["reason"],
        "NoNodes"
    );
    project.succeeds("health");

    // Its finalizer stands in for a cloud's controller that is still removing the load balancer.
    ask("kubectl", "create service loadbalancer stray --tcp=80").exits(0);
    ask(
        "kubectl",
        r#"patch service stray -p {"metadata":{"finalizers":["example.com/cloud"]}}"#,
    )
    .exits(0);
    for ingress in ["plain", "balanced"] {
        ask(
            "kubectl",
            &format!("create ingress {ingress} --rule=/=stray:80"),
        )
        .exits(0);
    }
    let held =
        r#"patch ingress balanced -p {"metadata":{"finalizers":["ingress.k8s.aws/resources"]}}"#;
    ask("kubectl", held).exits(0);
    let destroy = project
        .command("cluster destroy --confirm")
        .spawn()
        .unwrap();
    crate::support::eventually("the Service is being deleted", || {
        ask("kubectl", "get service stray -o yaml")
            .stdout
            .contains("deletionTimestamp")
    });
    assert!(
        project
            .path(".stackctl/quickstart/auth/kubeconfig")
            .exists()
    );
    crate::support::eventually("the Ingress is being deleted", || {
        let ingress = ask("kubectl", "get ingress balanced -o yaml");
        ingress.stdout.contains("deletionTimestamp")
    });
    ask("kubectl", "get ingress plain").exits(0);
    let released = r#"patch ingress balanced --type=merge -p {"metadata":{"finalizers":null}}"#;
    ask("kubectl", released).exits(0);
    ask(
        "kubectl",
        r#"patch service stray --type=merge -p {"metadata":{"finalizers":null}}"#,
    );
    let destroyed = Outcome::from(destroy.wait_with_output().unwrap()).exits(0);
    let steps = [
        "✓ Remove load balancers",
        "✓ Remove httpbin",
        "✓ Remove greeter",
        "✓ Remove languages",
        "✓ Destroy",
    ];
    assert!(
        steps
            .map(|step| destroyed.stderr.find(step).unwrap())
            .is_sorted(),
        "{}",
        destroyed.stderr
    );
    ask("kubectl", "get namespaces").exits(1).says("refused");
    project.fails("health").says("does not exist");
}

#[test]
fn a_mistake_in_the_last_component_starts_no_terraform() {
    let project = example("quickstart");
    let config = project.read("stack.hcl");
    project.write(
        "stack.hcl",
        config.replace("depends_on = [component.greeter]", "replicsa = 2"),
    );
    project
        .fails(APPLY)
        .says("stack.hcl:32")
        .says("did you mean `replicas`?");

    project.write("stack.hcl", &config);
    project.write(
        "manifests/norwegian.yaml",
        project
            .read("manifests/norwegian.yaml")
            .replace("Language", "Langauge"),
    );
    project
        .fails(APPLY)
        .says("nothing provides the kind Langauge")
        .says("did you mean `Language`?");

    project.write("manifests/norwegian.yaml", "");
    project.write(
        "charts/greeter/templates/broken.yaml",
        "{{ .Values.no.such }}",
    );
    project
        .fails(APPLY)
        .says("component `greeter`")
        .says("broken.yaml");
    assert!(!project.path(".stackctl").exists());
}
