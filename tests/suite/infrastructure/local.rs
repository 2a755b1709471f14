//! The `local` platform's control plane.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use stackctl::process::daemon::Daemon;

use super::{APPLY, DESTROY, changes, read_json, with_machines};
use crate::support::programs::{self, FIRST_RELEASE, SECOND_RELEASE};
use crate::support::{Outcome, Project, eventually};

const ASSETS: &str = ".stackctl/default";
const PROGRAMS: [&str; 3] = ["etcd", "kube-apiserver", "kube-controller-manager"];

fn daemon(project: &Project, name: &str) -> Daemon {
    Daemon::new(&project.path(&format!("{ASSETS}/control-plane")), name)
}

fn port(project: &Project, name: &str) -> u16 {
    let record = read_json(
        project,
        &format!("{ASSETS}/control-plane/control-plane.json"),
    );
    record["ports"][name].as_u64().unwrap().try_into().unwrap()
}

fn kubectl(project: &Project, arguments: &str) -> Outcome {
    let mut command = Command::new(programs::program("kubectl"));
    command
        .env(
            "KUBECONFIG",
            project.path(&format!("{ASSETS}/auth/kubeconfig")),
        )
        .env("KUBECACHEDIR", project.path("kubectl-cache"))
        .args(arguments.split(' '));
    Outcome::of(&mut command)
}

/// The status of a request over TLS, or `None` if the connection is refused.
async fn status(project: &Project, port: u16, client: Option<&str>) -> Option<u16> {
    let mut builder = stackctl::tools::http_client().no_proxy();
    let pki = |name: &str| project.read(&format!("{ASSETS}/terraform/pki/{name}"));
    let authorities = ["kubernetes-authority.crt", "etcd-authority.crt"]
        .map(|name| reqwest::Certificate::from_pem(pki(name).as_bytes()).unwrap());
    if let Some(name) = client {
        let pem = pki(&format!("{name}.crt")) + &pki(&format!("{name}.key"));
        builder = builder.identity(reqwest::Identity::from_pem(pem.as_bytes()).unwrap());
    }
    let client = builder.tls_certs_only(authorities).build().unwrap();
    let response = client
        .get(format!("https://127.0.0.1:{port}/version"))
        .send();
    Some(response.await.ok()?.status().as_u16())
}

async fn assert_locked_down(project: &Project) {
    let api_server = port(project, "apiServer");
    assert_eq!(status(project, api_server, None).await, Some(401));
    assert_eq!(status(project, api_server, Some("admin")).await, Some(200));
    for etcd in [port(project, "etcdClient"), port(project, "etcdPeer")] {
        assert_eq!(status(project, etcd, None).await, None);
        assert_eq!(status(project, etcd, Some("admin")).await, None);
        assert_eq!(status(project, etcd, Some("etcd")).await, Some(200));
    }
    kubectl(project, "auth can-i list secrets --as somebody")
        .exits(1)
        .says("no");

    for entry in walkdir::WalkDir::new(project.path(ASSETS)) {
        let path = entry.unwrap().into_path();
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        if text.contains("PRIVATE KEY") || text.contains("client-key-data") {
            let mode = path.metadata().unwrap().permissions().mode();
            assert_eq!(mode & 0o777, 0o600, "{}", path.display());
        }
    }
}

/// That platform is given `terraform_files`, whose output a component uses.
fn assert_serves_a_platform_that_outputs_its_kubeconfig(host: &Project) {
    let project = with_machines(
        r#"
        backend "local" {}
        cluster "./machines" {
          kubeconfig      = file("kubeconfig")
          terraform_files = ["own.tf"]
          component "note" {
            source    = "manifests"
            namespace = "default"
            files     = ["note.yaml.tera"]
            values    = { id = cluster.outputs.id }
          }
        }"#,
    );
    let note =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {id: '{{ values.id }}'}}";
    project
        .write("kubeconfig", host.succeeds("cluster kubeconfig").stdout)
        .write(
            "own.tf",
            "output \"id\" { value = terraform_data.cluster.id }",
        )
        .write("note.yaml.tera", note)
        .succeeds("cluster apply --confirm");
    let state = read_json(&project, &format!("{ASSETS}/state/terraform.tfstate"));
    let applied = kubectl(host, "get configmap note --output jsonpath={.data.id}").exits(0);
    assert_eq!(applied.stdout, state["outputs"]["id"]["value"]);
}

#[tokio::test]
#[ignore = "long"]
async fn long_lives_through_a_kill_a_restart_and_a_taken_port_until_it_is_destroyed() {
    let project = Project::new("cluster \"local\" {}");
    let mut killed = project.command("cluster apply --confirm").spawn().unwrap();
    eventually("etcd runs", || {
        daemon(&project, "etcd").is_running().unwrap()
    });
    killed.kill().unwrap();
    assert_eq!(
        killed.wait().unwrap().code(),
        None,
        "the kill came too late"
    );

    project.succeeds("cluster apply --confirm");
    kubectl(&project, "create configmap kept").exits(0);
    assert_locked_down(&project).await;
    project.succeeds("cluster plan --detailed-exitcode");

    for name in PROGRAMS {
        daemon(&project, name).kill().await.unwrap();
    }
    let earlier = port(&project, "apiServer");
    let mut squatter = None;
    eventually("the port is free", || {
        squatter = TcpListener::bind(("127.0.0.1", earlier)).ok();
        squatter.is_some()
    });
    let plan = project.succeeds("cluster plan --output json");
    assert_eq!(changes(&plan), ["Update control_plane"]);
    project.succeeds("cluster apply --confirm");
    assert_ne!(port(&project, "apiServer"), earlier);
    kubectl(&project, "get configmap kept").exits(0);

    assert_serves_a_platform_that_outputs_its_kubeconfig(&project);

    let ports = ["apiServer", "etcdClient"].map(|name| port(&project, name));
    project.succeeds("cluster destroy --confirm");
    assert!(!project.path(ASSETS).exists());
    for port in ports {
        eventually("nothing listens", || {
            TcpListener::bind(("127.0.0.1", port)).is_ok()
        });
    }
}

#[test]
#[ignore = "long"]
fn long_a_destroy_that_is_interrupted_once_the_certificates_are_gone_is_finished_by_the_same_command()
 {
    let project = Project::new("cluster \"local\" { terraform_files = [\"own.tf\"] }");
    // Terraform runs it in the root module's folder, three levels below the project.
    let pause = r#"
    resource "terraform_data" "pause" {
      provisioner "local-exec" {
        when    = destroy
        command = "while [ -e pki/admin.key ]; do sleep 0.05; done; cd ../../..; trap 'touch signalled' INT; touch paused; until [ -e resume ] || [ ! -e paused ]; do sleep 0.05; done"
      }
    }"#;
    project
        .write("own.tf", pause)
        .succeeds("cluster apply --confirm");
    let destroy = project
        .command("cluster destroy --confirm")
        .spawn()
        .unwrap();
    eventually("Terraform pauses", || project.path("paused").exists());
    kill(Pid::from_raw(destroy.id().cast_signed()), Signal::SIGINT).unwrap();
    Outcome::from(destroy.wait_with_output().unwrap()).exits(1);
    // Terraform must be the one to stop it, or it may exit while it saves its state.
    assert!(!project.path("signalled").exists());

    project
        .write("resume", "")
        .succeeds("cluster destroy --confirm");
    assert!(!project.path(ASSETS).exists());
}

#[test]
#[ignore = "long"]
fn long_a_first_start_that_fails_says_why_and_leaves_nothing_in_the_way() {
    let project = Project::new("cluster \"local\" { api_server_flags = [\"--no-such-flag\"] }");
    project
        .fails("cluster apply --confirm")
        .says("kube-apiserver has ended")
        .says("unknown flag: --no-such-flag");
    for name in PROGRAMS {
        assert!(!daemon(&project, name).is_running().unwrap());
    }

    // As an etcd leaves it that is killed while it makes its data.
    let log = format!(
        "{ASSETS}/control-plane/etcd/member/wal/{0:016}-{0:016}.wal",
        0
    );
    assert!(project.path(&log).exists());
    project
        .write(&log, "")
        .write("stack.hcl", "cluster \"local\" {}")
        .succeeds("cluster apply --confirm");
    kubectl(&project, "create configmap new").exits(0);
}

#[test]
#[ignore = "long"]
fn long_terraform_and_opentofu_take_turns_offline_whatever_the_users_settings() {
    let project = Project::new("cluster \"local\" {}");
    project.write("broken.tfrc", "provider_installation {");
    let key = format!("{ASSETS}/terraform/pki/admin.key");
    // Installs the providers, which a PATH of one program could not.
    programs::search_path();
    let apply = |program: &str| {
        let mut command = project.command(APPLY);
        command
            .env("PATH", programs::folder_of(program).join("bin"))
            .env("TF_CLI_CONFIG_FILE", project.path("broken.tfrc"))
            .env("TF_CLI_ARGS_plan", "-no-such-flag")
            .env("TF_WORKSPACE", "other");
        let version = stackctl::tools::pinned_package(program).unwrap().version;
        Outcome::of(&mut command)
            .exits(0)
            .says(&format!("{program} {version}"));
        project.read(&key)
    };
    let made = apply("tofu");
    for program in ["terraform", "tofu"] {
        std::fs::remove_file(project.path(&key)).unwrap();
        assert_eq!(apply(program), made);
    }
    project
        .succeeds(&format!("{APPLY} --verbose"))
        .never_says("tofu plan");
    project.succeeds(DESTROY);
}

#[tokio::test]
#[ignore = "needs the earlier releases"]
async fn a_control_plane_of_an_earlier_release_keeps_its_objects_and_its_keys() {
    let apply = "cluster apply --confirm";
    for release in [FIRST_RELEASE, SECOND_RELEASE] {
        let project = Project::new("cluster \"local\" {}");
        project.succeeds_with(release, apply);
        kubectl(&project, "create secret generic kept --from-literal a=b").exits(0);
        let stored = || {
            let secret = kubectl(&project, "get secret kept --output json").exits(0);
            let key = project.read(&format!("{ASSETS}/terraform/pki/admin.key"));
            (secret.stdout, key)
        };
        let before = stored();
        project.succeeds("cluster plan --detailed-exitcode");

        for name in PROGRAMS {
            daemon(&project, name).kill().await.unwrap();
        }
        project.succeeds(apply);
        assert!(stored() == before, "{release}");
        project.succeeds("cluster destroy --confirm");
        assert!(!project.path(ASSETS).exists());
    }
}
