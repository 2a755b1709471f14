use serde_json::{Value, json};

use super::{find, objects, stack};
use crate::support::{Project, Server};

/// One app of each controller, which between them use every block.
const CONTROLLERS: &str = r#"
component "web" {
  source = "app"
  namespace = "NAMESPACE"
  replicas = 2
  labels = { team = "shop" }
  init_container "second-by-name" { image = "busybox:1" }
  init_container "first-by-name" {
    image = "busybox:1"
    mount "scratch" {
      path = "/work"
      empty_dir = true
    }
  }
  container "main" {
    image = "web:1"
    env = { PORT = 8080 }
    secret_env = { PASSWORD = { secret = "login", key = "password" } }
    env_from_config_maps = ["settings"]
    resources = { requests = { cpu = 0.5 }, limits = { memory = "1Gi" } }
    port "http" { container_port = 8080 }
    probe "readiness" { path = "/ready" }
    probe "liveness" { period_seconds = 30 }
    probe "startup" { command = ["true"] }
    mount "settings" { path = "/etc/web" }
    mount "uploads" { path = "/uploads" }
    mount "scratch" {
      path = "/tmp"
      empty_dir = true
    }
  }
  service "web" {
    type = "NodePort"
    port "http" { port = 80 }
  }
  ingress "web" {
    host = "shop.example.com"
    cluster_issuer = "letsencrypt"
  }
  config_map "settings" { data = { "web.conf" = "colour = blue" } }
  secret "login" { data = { password = "hunter2" } }
  volume_claim "uploads" { size = "1Gi" }
  patch = { spec = { template = { spec = { containers = [{ name = "main", tty = true }] } } } }
}
component "db" {
  source = "app"
  namespace = "NAMESPACE"
  controller = "StatefulSet"
  container "main" {
    image = "db:1"
    port "sql" { container_port = 5432 }
    mount "data" { path = "/data" }
  }
  service "db-peers" { headless = true }
  volume_claim "data" { size = "10Gi" }
}
component "agent" {
  source = "app"
  namespace = "NAMESPACE"
  controller = "DaemonSet"
  container "main" {
    image = "agent:1"
    mount "logs" {
      path = "/logs"
      host_path = "/var/log"
      read_only = true
    }
  }
}
component "migrate" {
  source = "app"
  namespace = "NAMESPACE"
  controller = "Job"
  backoff_limit = 1
  container "main" { image = "migrate:1" }
}
component "report" {
  source = "app"
  namespace = "NAMESPACE"
  controller = "CronJob"
  schedule = "0 3 * * *"
  time_zone = "Europe/Berlin"
  container "main" { image = "report:1" }
}
"#;

#[test]
fn the_objects_of_an_app_fit_together() {
    let rendered = objects(&stack(&CONTROLLERS.replace("NAMESPACE", "apps")), "");
    let deployment = &find(&rendered, "Deployment", "web")["spec"];
    let selector = json!({"app.kubernetes.io/name": "web", "app.kubernetes.io/instance": "web"});
    assert_eq!(deployment["selector"]["matchLabels"], selector);
    assert_eq!(deployment["template"]["metadata"]["labels"]["team"], "shop");
    assert_eq!(deployment["strategy"]["rollingUpdate"]["maxSurge"], 0);
    let pod = &deployment["template"]["spec"];
    assert_eq!(pod["initContainers"][0]["name"], "second-by-name");
    assert_eq!(
        pod["volumes"],
        json!([
            {"name": "scratch", "emptyDir": {}},
            {"name": "settings", "configMap": {"name": "settings"}},
            {"name": "uploads", "persistentVolumeClaim": {"claimName": "uploads"}},
        ])
    );
    let container = &pod["containers"][0];
    assert_eq!(
        (&container["image"], &container["tty"]),
        (&json!("web:1"), &json!(true))
    );
    assert_eq!(
        container["env"],
        json!([
            {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}},
            {"name": "PORT", "value": "8080"},
        ])
    );
    assert_eq!(
        container["readinessProbe"],
        json!({"httpGet": {"path": "/ready", "port": "http"}})
    );
    assert_eq!(
        container["livenessProbe"],
        json!({"tcpSocket": {"port": "http"}, "periodSeconds": 30})
    );
    assert_eq!(
        find(&rendered, "Service", "web")["spec"],
        json!({"type": "NodePort", "selector": selector, "ports": [{"name": "http", "port": 80, "targetPort": "http", "protocol": "TCP"}]})
    );
    let ingress = &find(&rendered, "Ingress", "web")["spec"];
    assert_eq!(
        ingress["tls"],
        json!([{"hosts": ["shop.example.com"], "secretName": "web-tls"}])
    );
    assert_eq!(
        find(&rendered, "Secret", "login")["data"]["password"],
        "aHVudGVyMg=="
    );

    let stateful = &find(&rendered, "StatefulSet", "db")["spec"];
    assert_eq!(stateful["serviceName"], "db-peers");
    assert_eq!(
        stateful["volumeClaimTemplates"][0]["metadata"]["name"],
        "data"
    );
    assert!(
        stateful.get("replicas").is_none() && stateful["template"]["spec"].get("volumes").is_none()
    );
    let job = &find(&rendered, "CronJob", "report")["spec"]["jobTemplate"]["spec"];
    assert_eq!(job["template"]["spec"]["restartPolicy"], "Never");
}

#[test]
fn an_api_server_accepts_each_controller_and_a_changed_job_runs_again() {
    let server = Server::borrow();
    let without_waiting = CONTROLLERS.replace("source = \"app\"", "source = \"app\"\nwait = false");
    let project = server.project(&without_waiting);
    project.succeeds("component apply --confirm");
    let workloads = "deployments,statefulsets,daemonsets,jobs,cronjobs";
    assert_eq!(
        server.names(workloads),
        ["web", "db", "agent", "migrate", "report"]
    );
    project.succeeds("component plan --detailed-exitcode");

    let (job, deployment) = (server.get("job/migrate"), server.get("deployment/web"));
    server.configure(
        &project,
        &without_waiting
            .replace("migrate:1", "migrate:2")
            .replace("blue", "red"),
    );
    project.succeeds("component apply --confirm");
    assert_ne!(
        server.get("job/migrate")["metadata"]["uid"],
        job["metadata"]["uid"]
    );
    assert_ne!(
        server.get("deployment/web")["spec"]["template"],
        deployment["spec"]["template"]
    );
}

fn app(settings: &str) -> Project {
    stack(&format!(
        "component \"web\" {{\nsource = \"app\"\n{settings}\n}}"
    ))
}

const CONTAINER: &str = "container \"main\" { image = \"a\" }\n";

#[test]
fn the_pods_tell_nothing_of_their_config() {
    for kind in ["config_map", "secret"] {
        let template = |value: u8| -> Value {
            let data = format!("{kind} \"a\" {{ data = {{ key = {value} }} }}");
            let rendered = objects(&app(&format!("{CONTAINER}{data}")), "--show-sensitive");
            find(&rendered, "Deployment", "web")["spec"]["template"].clone()
        };
        assert!(template(1).is_object());
        assert_eq!(template(1), template(2));
    }
}

#[test]
fn instances_of_one_app_do_not_collide() {
    let project = app(r#"for_each = ["a", "b"]
container "main" {
  image = "web"
  port "http" { container_port = 80 }
  mount "settings" { path = "/etc/web" }
}
service "web" {}
config_map "settings" {}"#);
    let rendered = objects(&project, "");
    assert_eq!(
        find(&rendered, "Service", "web-b")["spec"]["selector"]["app.kubernetes.io/name"],
        "web-b"
    );
    let pod = &find(&rendered, "Deployment", "web-a")["spec"]["template"]["spec"];
    assert_eq!(pod["volumes"][0]["configMap"]["name"], "settings-a");
}

#[test]
fn a_mistake_in_an_app_is_caught_offline() {
    let inside = |settings: &str| format!("container \"other\" {{\nimage = \"a\"\n{settings}\n}}");
    app("")
        .fails("validate")
        .says("needs at least 1 `container` block");
    for (settings, expected) in [
        ("controller = \"Cronjob\"".into(), "did you mean `CronJob`?"),
        (
            "controller = \"DaemonSet\"\nreplicas = 2".into(),
            "a DaemonSet has no `replicas`",
        ),
        (
            "schedule = \"@daily\"".into(),
            "a Deployment has no `schedule`",
        ),
        ("controller = \"CronJob\"".into(), "needs a `schedule`"),
        (
            "service \"a\" { type = \"nodeport\" }".into(),
            "did you mean `NodePort`?",
        ),
        ("service \"a\" {}".into(), "this service has no port"),
        (
            "service \"a\" {\nport \"a\" {\nport = 1\ntarget_port = \"htp\"\n}\n}".into(),
            "no container has a port `htp`",
        ),
        ("ingress \"a\" {}".into(), "needs one service"),
        (
            "init_container \"main\" { image = \"a\" }".into(),
            "the container `main` is declared twice",
        ),
        (
            "volume_claim \"a\" { size = \"10GB\" }".into(),
            "must be a quantity",
        ),
        ("patch = { metadata = null }".into(), "after this patch"),
        (
            inside("port \"a\" { container_port = 70000 }"),
            "at most 65535",
        ),
        (
            inside("probe \"ready\" {}"),
            "`liveness`, `readiness` or `startup`",
        ),
        (inside("probe \"liveness\" {}"), "no port to try"),
        (
            inside("mount \"a\" { path = \"/a\" }"),
            "needs exactly one source",
        ),
        (
            inside("mount \"pages\" { path = \"/a\" }") + "\nconfig_map \"page\" { data = {} }",
            "did you mean `page`?",
        ),
        (
            inside("secret_env = { A = { secret = \"s\" } }")
                + "\nsecret \"s\" { data = { B = 1 } }",
            "has no key `A`",
        ),
    ] {
        app(&format!("{CONTAINER}{settings}"))
            .fails("validate")
            .says(expected);
    }
}
