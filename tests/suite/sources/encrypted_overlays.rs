//! What kustomize makes of an encrypted file is masked by origin, and none of it stays on the disk.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::encrypted::{Keyed, ONLY_DATA};
use super::fixtures::*;
use crate::support::{Server, eventually};

const MASK: &str = "(sensitive)";
const OVERLAY: &str = r#"
component "web" {
  source    = "kustomize"
  namespace = "NAMESPACE"
  path      = "live"
  patches = [{
    target     = { name = "parts" }
    operations = [{ op = "copy", from = "/data/pin", path = "/data/copy" }]
  }]
}"#;

const KUSTOMIZATION: &str = "
resources: [url.yaml, parts.yaml, account.yaml]
configMapGenerator:
  - {name: files, files: [quoted.yaml, comment.yaml, key.bin], literals: [plain=readable]}
  - {name: variables, envs: [settings.env]}
replacements:
  - source: {name: url, fieldPath: data.value, options: {delimiter: ':', index: 2}}
    targets: [{select: {name: parts}, fieldPaths: [data.login], options: {create: true}}]
  - source: {name: parts, fieldPath: data.login, options: {delimiter: '@', index: 0}}
    targets: [{select: {name: parts}, fieldPaths: [data.pin], options: {create: true}}]
secretGenerator: [{name: pull, envs: [settings.env]}]
";

#[test]
fn every_field_that_an_overlay_makes_of_an_encrypted_file_is_masked_and_no_other() {
    let (server, keyed) = (Server::borrow(), Keyed::new(""));
    let team = &keyed.team;
    team.configure_for(&server, OVERLAY);
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}, imagePullSecrets: [{name: pull}]}";
    team.write("live/kustomization.yaml", KUSTOMIZATION)
        .write("live/parts.yaml", config_map("parts", "readable"))
        .write("live/account.yaml", account)
        .write("live/key.bin", b"\xff\xfehush-binary\x00");
    team.tool(
        "sops",
        &format!("encrypt --in-place --age {} live/key.bin", keyed.recipient),
    );
    keyed
        .encrypt("live/quoted.yaml", "password: \"*hush12cd34's\"\n", "")
        .encrypt("live/comment.yaml", "# hush-comment\non: true\n", "")
        .encrypt(
            "live/settings.env",
            "A=hush-env\nB_unencrypted=readable\n",
            "",
        )
        .encrypt(
            "live/url.yaml",
            &config_map("url", "pg://app:hush1@db"),
            ONLY_DATA,
        );

    let plan = team
        .succeeds("cluster plan --output json")
        .never_says("hush")
        .json();
    let after = |start: &str| {
        let changes = plan["clusters"][0]["changes"].as_array().unwrap().iter();
        let mut objects = changes.map(|change| &change["after"]);
        let is_it = |it: &&Value| {
            it["metadata"]["name"]
                .as_str()
                .is_some_and(|it| it.starts_with(start))
        };
        objects.find(is_it).expect(start).clone()
    };
    let files = after("files-");
    assert_eq!(
        files["data"],
        json!({"quoted.yaml": MASK, "comment.yaml": MASK, "plain": "readable"})
    );
    assert_eq!(files["binaryData"], MASK);
    assert_eq!(
        after("variables-")["data"],
        json!({"A": MASK, "B_unencrypted": "readable"})
    );
    assert_eq!(
        after("parts")["data"],
        json!({"value": "readable", "login": MASK, "pin": MASK, "copy": MASK})
    );
    assert_eq!(
        after("web")["imagePullSecrets"][0]["name"],
        after("pull-")["metadata"]["name"]
    );
    for command in [
        "component render-manifest",
        "cluster apply --confirm --verbose",
    ] {
        team.succeeds(command).never_says("hush");
    }
    assert_eq!(server.get("configmap/parts")["data"]["copy"], "hush1");
    team.succeeds("cluster plan --detailed-exitcode");

    keyed.encrypt(
        "live/url.yaml",
        &config_map("url", "pg://app:hush2@db"),
        ONLY_DATA,
    );
    team.succeeds("cluster plan --verbose")
        .says("data.pin")
        .never_says("hush");
    assert!(!format!("{:?}", files_under(team.home.root())).contains("hush"));
}

#[test]
fn an_overlay_that_fails_on_a_secret_does_not_quote_it_and_other_errors_stay_readable() {
    let keyed = Keyed::new(&component("web", "kustomize", "path = \"live\""));
    let team = &keyed.team;
    keyed.encrypt("live/settings.txt", "A=1\nhush here=2\n", "");
    let generator = "configMapGenerator: [{name: a, envs: [settings.txt]}]\n";
    team.write(
        "live/kustomization.yaml",
        format!("{generator}namPrefix: a"),
    );
    team.fails("validate").says("unknown field \"namPrefix\"");

    keyed.encrypt("live/url.yaml", &config_map("url", "a:hush"), ONLY_DATA);
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {priority: 1}}";
    let replacement = "
resources: [url.yaml, pod.yaml]
replacements:
  - source: {name: url, fieldPath: data.value, options: {delimiter: ':', index: 1}}
    targets: [{select: {kind: Pod}, fieldPaths: [spec.priority]}]";
    team.write("live/pod.yaml", pod)
        .write("live/kustomization.yaml", replacement);
    team.fails("validate")
        .says("cannot build live")
        .says(MASK)
        .never_says("hush");
}

#[test]
fn a_run_that_is_killed_while_it_builds_leaves_nothing_decrypted() {
    let keyed = Keyed::new(&component("web", "kustomize", "path = \"live\""));
    let team = &keyed.team;
    team.write("live/kustomization.yaml", "resources: [map.yaml]");
    keyed.encrypt("live/map.yaml", &config_map("a", "hush"), ONLY_DATA);
    // This kustomize stalls once it has been given the secret.
    let (started, temporary) = (team.home.path("started"), team.home.path("temporary"));
    let real = crate::support::programs::program("kustomize");
    let script = format!(
        "#!/bin/sh\nif grep -qs hush \"$3/map.yaml\"; then touch {started:?}; exec sleep 90; fi\nexec {real:?} \"$@\"\n"
    );
    let wrapper = team
        .home
        .write("bin/kustomize", script)
        .path("bin/kustomize");
    std::fs::set_permissions(&wrapper, PermissionsExt::from_mode(0o755)).unwrap();
    std::fs::create_dir(&temporary).unwrap();
    let mut command = team.command("component render-manifest");
    let mut run = command.env("TMPDIR", &temporary).spawn().unwrap();
    eventually("kustomize started", || started.exists());
    run.kill().unwrap();
    run.wait().unwrap();
    if cfg!(target_os = "linux") {
        assert!(!format!("{:?}", files_under(&temporary)).contains("hush"));
    }

    std::fs::remove_file(wrapper).unwrap();
    assert!(command.output().unwrap().status.success());
    assert_eq!(files_under(&temporary), []);
}
