//! The example workflow's own shell steps, with the real `gh`. GitHub's comments are a mock.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::*;
use crate::applying::fixtures::*;
use crate::support::http::{Listener, serve_tls};
use crate::support::programs;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/github-actions");
const PLAN: &str = "Plan, and post the plan";
const APPLY_STEP: &str = "Apply the plan that was posted last, to each cluster in its turn";

struct GitHub {
    api: Listener,
    comments: Arc<Mutex<Vec<Value>>>,
    checkout: Project,
}

impl GitHub {
    fn start() -> Self {
        let comments = Arc::<Mutex<Vec<Value>>>::default();
        let stored = comments.clone();
        let api = serve_tls(move |exchange| {
            let mut comments = stored.lock().unwrap();
            assert!(exchange.path.contains("/repos/acme/shop/issues/7/comments"));
            if let Ok(mut comment) = serde_json::from_slice::<Value>(&exchange.body) {
                comment["user"] = json!({"login": "github-actions[bot]"});
                comments.push(comment);
            }
            exchange.respond(
                200,
                &[("content-type", "application/json")],
                json!(*comments).to_string(),
            );
        });
        let checkout = Project::empty();
        checkout.write(
            "preview/stack.hcl",
            std::fs::read(Path::new(EXAMPLE).join("preview/stack.hcl")).unwrap(),
        );
        Self {
            api,
            comments,
            checkout,
        }
    }

    fn last_comment(&self) -> String {
        self.comments.lock().unwrap().last().unwrap()["body"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// Runs the job's step of this name, after the one that sets up the environment's kubeconfig.
    fn run(&self, job: &str, kubeconfig: &Path, name: &str) -> Outcome {
        let workflow = std::fs::read_to_string(Path::new(EXAMPLE).join("stackctl.yml")).unwrap();
        let workflow = stackctl::yaml::documents(&workflow).unwrap().remove(0);
        let runner = Project::empty();
        runner
            .write("env", "")
            .write("authority", STANDARD.decode(&self.api.authority).unwrap());
        let folders = [
            programs::stackctl_folder(),
            programs::package("gh", "2.102.0").join("bin"),
        ];
        let path = std::env::join_paths(
            folders
                .into_iter()
                .chain(std::env::split_paths(&programs::search_path())),
        );
        let step = |name: &str| {
            let mut steps = workflow["jobs"][job]["steps"].as_array().unwrap().iter();
            let script = steps.find(|it| it["name"] == name).expect(name)["run"]
                .as_str()
                .unwrap();
            let exported = runner.read("env");
            let mut command = Command::new("bash");
            command
                .args(["-eo", "pipefail", "-c", script])
                .current_dir(self.checkout.root());
            command.envs([
                ("GH_REPO", "acme/shop"),
                ("PULL_REQUEST", "7"),
                ("GH_ENTERPRISE_TOKEN", "test"),
                ("GITHUB_RUN_ID", "1"),
            ]);
            command.envs([
                ("GH_TELEMETRY", "false"),
                ("GH_NO_UPDATE_NOTIFIER", "1"),
                ("GITHUB_SERVER_URL", "https://example.com"),
            ]);
            command
                .env("GH_HOST", format!("127.0.0.1:{}", self.api.port))
                .env("PATH", path.as_ref().unwrap());
            let files = [
                ("RUNNER_TEMP", ""),
                ("GITHUB_ENV", "env"),
                ("SSL_CERT_FILE", "authority"),
                ("GH_CONFIG_DIR", "gh"),
                ("KUBECONFIG", "none"),
            ];
            command.envs(files.map(|(name, file)| (name, runner.path(file))));
            command.env("CONTENT", std::fs::read_to_string(kubeconfig).unwrap());
            Outcome::of(command.envs(BTreeMap::from_iter(
                exported.lines().filter_map(|it| it.split_once('=')),
            )))
        };
        step("Set up a kubeconfig").exits(0);
        step(name)
    }
}

#[test]
#[ignore = "long"]
fn long_a_pull_request_is_planned_previewed_merged_and_applied_again_after_a_failure() {
    let (production, github) = (Server::borrow(), GitHub::start());
    let shared = Project::new("cluster \"local\" {}");
    shared.succeeds("cluster apply --confirm --skip-components");
    let previews = shared.path(".stackctl/default/auth/kubeconfig");
    let checkout = &github.checkout;
    configure(
        checkout,
        &production,
        &(manifests("app", "") + &manifests("gate", "timeout = \"1s\"")),
    );
    checkout.write("app.yaml", stream(&[config_map("app", "reviewed")]));
    checkout.write("gate.yaml", stream(&[deployment("gate", Some(1))]));
    let planner = Account::new(&production, "planner").allowed_to("plan", checkout);
    let applier = Account::new(&production, "applier").allowed_to("apply", checkout);
    let [planner, applier] = [&planner, &applier].map(|it| it.home.path("kubeconfig"));
    let stacks = || {
        Outcome::of(
            shared
                .command("cluster list --live")
                .env("KUBECONFIG", &previews),
        )
        .exits(0)
    };

    github.run("run", &planner, PLAN).exits(0);
    checkout.write("broken.hcl", "```\n");
    github.run("run", &planner, PLAN).exits(1);
    let comment = github.last_comment();
    assert!(
        comment.contains("The plan failed") && comment.contains("broken.hcl"),
        "{comment}"
    );
    std::fs::remove_file(checkout.path("broken.hcl")).unwrap();
    github
        .run("run", &applier, APPLY_STEP)
        .exits(1)
        .says("the last plan failed");

    github.run("run", &planner, PLAN).exits(0);
    assert!(github.last_comment().contains("reviewed"));
    let forged = format!("<!-- stackctl -->\nDigest: `{}`", "0".repeat(32));
    github
        .comments
        .lock()
        .unwrap()
        .push(json!({"user": {"login": "other"}, "body": forged}));
    github
        .run("preview", &previews, "Make or update the preview")
        .exits(0);
    stacks().says("preview-7");

    github
        .run("run", &applier, APPLY_STEP)
        .exits(1)
        .says("Deployment");
    assert_eq!(production.get("configmap/app")["data"]["value"], "reviewed");
    checkout.write("gate.yaml", stream(&[deployment("gate", Some(0))]));
    github
        .run("run", &applier, APPLY_STEP)
        .exits(1)
        .says("no longer the one that was reviewed");
    github.run("run", &applier, PLAN).exits(0);
    github.run("run", &applier, APPLY_STEP).exits(0);
    as_administrator(&production, checkout, "cluster plan --detailed-exitcode").exits(0);

    github
        .run(
            "preview",
            &previews,
            "Remove the preview, with its namespace",
        )
        .exits(0)
        .says("- Namespace preview-7");
    stacks().never_says("preview-7");
}

#[test]
fn each_job_installs_the_archive_only_if_it_has_the_checksum() {
    let release = Project::empty();
    release.write("stackctl-0/bin/stackctl", "#!/bin/sh\necho \"ran $*\"\n");
    let bash = |script: &str, folder: &Project| {
        let mut command = Command::new("bash");
        command
            .args(["-eo", "pipefail", "-c", script])
            .current_dir(folder.root());
        command
    };
    let pack = "chmod +x stackctl-0/bin/stackctl; tar -czf archive stackctl-0; sha256sum archive";
    let checksum = Outcome::of(&mut bash(pack, &release)).exits(0).stdout[..64].to_owned();
    let archive = reqwest::Url::from_file_path(release.path("archive")).unwrap();
    let workflow = std::fs::read_to_string(Path::new(EXAMPLE).join("stackctl.yml")).unwrap();
    let workflow = stackctl::yaml::documents(&workflow).unwrap().remove(0);
    for job in workflow["jobs"].as_object().unwrap().values() {
        let mut steps = job["steps"].as_array().unwrap().iter();
        let step = steps
            .find(|it| it["name"] == "Install stackctl and its tools")
            .unwrap();
        let runner = Project::empty();
        let install = |checksum: &str| {
            let mut command = bash(step["run"].as_str().unwrap(), &runner);
            command.envs([
                ("STACKCTL_ARCHIVE", archive.as_str()),
                ("STACKCTL_SHA256", checksum),
            ]);
            Outcome::of(
                command
                    .env("RUNNER_TEMP", runner.root())
                    .env("GITHUB_PATH", runner.path("path")),
            )
        };
        install(&"0".repeat(64)).exits(1).never_says("ran ");
        install(&checksum).exits(0).says("ran tools install");
        assert!(
            Path::new(runner.read("path").trim())
                .join("stackctl")
                .exists()
        );
    }
}
