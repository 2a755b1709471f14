//! Files that SOPS has encrypted, with the real `sops` and an age key.

use std::process::Command;

use super::fixtures::*;
use crate::support::{Outcome, Server, programs};

const KEYS: &str = "config/sops/age/keys.txt";
pub(super) const ONLY_DATA: &str = "--encrypted-regex '^(data|stringData)$'";

/// A team whose user has a key where `sops` looks for one.
pub(super) struct Keyed {
    pub team: Team,
    pub recipient: String,
}

impl Keyed {
    pub(super) fn new(components: &str) -> Self {
        let key = Outcome::of(&mut Command::new(
            programs::package("age", "1.3.1").join("bin/age-keygen"),
        ))
        .stdout;
        let team = Team::new(components);
        team.home.write(KEYS, &key);
        let recipient = key.split_whitespace().find(|word| word.starts_with("age1"));
        Self {
            team,
            recipient: recipient.unwrap().to_owned(),
        }
    }

    pub(super) fn encrypt(&self, path: &str, text: &str, flags: &str) -> &Self {
        self.team.write(path, text);
        self.team.tool(
            "sops",
            &format!("encrypt --in-place --age {} {flags} {path}", self.recipient),
        );
        self
    }

    fn lose_the_key(&self) {
        std::fs::remove_file(self.team.home.path(KEYS)).unwrap();
    }
}

fn secret(name: &str, value: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\nstringData:\n  value: {value}\n"
    )
}

const EVERY_WAY: &str = r#"
component "chart" {
  source       = "helm"
  namespace    = "NAMESPACE"
  chart        = "./app"
  values_files = ["values.yaml"]
}
component "files" {
  source    = "manifests"
  namespace = "NAMESPACE"
  files     = ["two.yaml", "whole.json", "template.yaml.tera"]
  values    = { all = join(" ", [local.secrets.word, var.from_yaml, var.from_hcl]) }
}
component "overlay" {
  source    = "kustomize"
  namespace = "NAMESPACE"
  path      = "live"
}"#;

const DEFINITIONS: &str = r#"
variable "from_yaml" {}
variable "from_hcl" {}
locals {
  secrets   = yamldecode(sops_decrypt_file("secrets.yaml"))
  unreached = sops_decrypt_file("unreached.yaml")
}"#;

const GENERATORS: &str = "
resources: [secret.yaml]
generatorOptions: {disableNameSuffixHash: true}
configMapGenerator: [{name: generated, envs: [settings.env], files: [key.pem]}]";

/// Each secret in it starts with `hush`.
fn encrypted_in_every_way(server: &Server) -> Keyed {
    let keyed = Keyed::new("");
    let team = &keyed.team;
    team.configure_for(server, EVERY_WAY);
    write_chart(
        team,
        "app",
        "1.0.0",
        "{{ .Values.word }} {{ .Values.public }}",
        "",
    );
    team.write("definitions.hcl", DEFINITIONS)
        .write(
            "template.yaml.tera",
            config_map("template", "{{ values.all }}"),
        )
        .write("live/kustomization.yaml", GENERATORS);
    let whole = r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "whole"}, "data": {"value": "hush-json"}}"#;
    keyed
        .encrypt(
            "values.yaml",
            "word: hush-values\npublic: readable\n",
            "--encrypted-regex ^word$",
        )
        .encrypt(
            "two.yaml",
            &[secret("one", "hush-one"), config_map("two", "hush-two")].join("---\n"),
            ONLY_DATA,
        )
        .encrypt("whole.json", whole, "")
        .encrypt("secrets.yaml", "word: hush-function\n", "")
        .encrypt("unreached.yaml", "word: hush-unreached\n", "")
        .encrypt("more.yaml", "from_yaml: hush-yaml\n", "")
        .encrypt("stack.vars", "from_hcl = \"hush-hcl\"\n", "")
        .encrypt(
            "live/secret.yaml",
            &config_map("listed", "hush-listed"),
            ONLY_DATA,
        )
        .encrypt("live/settings.env", "value=hush-env\n", "")
        .encrypt("live/key.pem", "hush-binary", "");
    team.watch("sops");
    team.home.write("temporary/.keep", "");
    keyed
}

fn run_discreetly(team: &Team, arguments: &str) -> Outcome {
    let mut command = team.command(&format!("{arguments} --var-file more.yaml"));
    Outcome::of(command.env("TMPDIR", team.home.path("temporary")))
        .never_says("hush")
        .never_says("ENC[")
}

#[test]
fn what_was_encrypted_reaches_the_cluster_decrypted_and_is_never_shown_or_kept() {
    let server = Server::borrow();
    let team = &encrypted_in_every_way(&server).team;
    let run = |arguments| run_discreetly(team, arguments);
    run("cluster apply --confirm").exits(0).says("ConfigMap");
    assert_eq!(team.calls().matches("--decrypt").count(), 9);
    let value = |name: &str| server.get(&format!("configmap/{name}"))["data"]["value"].clone();
    for (name, expected) in [
        ("chart-app", "hush-values readable"),
        ("two", "hush-two"),
        ("whole", "hush-json"),
        ("template", "hush-function hush-yaml hush-hcl"),
        ("listed", "hush-listed"),
        ("generated", "hush-env"),
    ] {
        assert_eq!(value(name), expected);
    }
    assert_eq!(
        server.get("configmap/generated")["data"]["key.pem"],
        "hush-binary"
    );
    assert_eq!(server.get("secret/one")["data"]["value"], "aHVzaC1vbmU=");
    assert!(
        !server
            .kubectl("get configmaps,secrets --output json")
            .contains("ENC[")
    );
    run("cluster plan --detailed-exitcode").exits(0);
    run("component render-manifest")
        .exits(0)
        .says("name: whole");
    run("cluster render --out rendered").exits(0);
    run("eval local.secrets").exits(0);
    let on_disk = format!(
        "{:?}{:?}",
        files_under(team.root()),
        files_under(team.home.root())
    );
    assert!(!on_disk.contains("hush"));
}

#[test]
fn with_no_key_a_run_is_refused_and_validate_checks_the_rest() {
    let server = Server::borrow();
    let keyed = encrypted_in_every_way(&server);
    let team = &keyed.team;
    let run = |arguments| run_discreetly(team, arguments);
    keyed.lose_the_key();
    for command in ["cluster plan", "cluster apply --confirm"] {
        run(command)
            .exits(1)
            .says("cannot decrypt values.yaml")
            .says(&keyed.recipient)
            .says("SOPS_AGE_KEY_FILE");
    }
    let checked = run("validate").exits(0);
    for file in [
        "values.yaml",
        "two.yaml",
        "secrets.yaml",
        "stack.vars",
        "live/secret.yaml",
    ] {
        assert!(
            checked
                .text()
                .contains(&format!("skipped: cannot decrypt {file}")),
            "{}",
            checked.text()
        );
    }
    team.write(
        "live/kustomization.yaml",
        format!("{GENERATORS}\nnamPrefix: a"),
    );
    run("validate").exits(1).says("namPrefix");
}

#[test]
fn whoever_is_on_call_needs_neither_the_key_nor_the_variables() {
    let server = Server::borrow();
    let keyed = encrypted_in_every_way(&server);
    let team = &keyed.team;
    run_discreetly(team, "cluster apply --confirm").exits(0);
    keyed.lose_the_key();
    team.write("live/kustomization.yaml", "namPrefix: a");
    std::fs::remove_file(team.path("stack.vars")).unwrap();
    team.calls();
    let status = team.succeeds("status --output json").json();
    assert_eq!(
        status["clusters"][0]["conditions"][0]["message"],
        "3 of 3 components are ready"
    );
    team.succeeds("cluster kubeconfig").says("current-context");
    Outcome::of(&mut team.command("health"))
        .says("default")
        .never_says("variable")
        .never_says("decrypt");
    assert_eq!(team.calls(), "");
}

#[test]
fn ciphertext_is_refused_however_it_gets_into_an_object_or_a_value() {
    let keyed = Keyed::new("");
    let team = &keyed.team;
    keyed.encrypt("values.yaml", "word: hush\n", "").encrypt(
        "secret.yaml",
        &secret("one", "hush"),
        ONLY_DATA,
    );
    let encrypted = team.read("secret.yaml");
    write_chart(team, "app", "1.0.0", "", "");
    team.write("cut.yaml", &encrypted[..encrypted.find("sops:").unwrap()])
        .write("secret.yaml.tera", &encrypted)
        .write("plain.yaml", secret("two", "a"));
    let patched = |value: &str| {
        format!(
            "files = [\"plain.yaml\"]\n patches = [{{ target = {{}}, merge = {{ data = {{ a = {value} }} }} }}]"
        )
    };
    for (source, settings) in [
        (
            "helm",
            "chart = \"./app\"\n values = yamldecode(file(\"values.yaml\"))".to_owned(),
        ),
        ("manifests", "files = [\"cut.yaml\"]".into()),
        ("manifests", "files = [\"secret.yaml.tera\"]".into()),
        ("manifests", patched("filebase64(\"values.yaml\")")),
    ] {
        team.configure(&component("web", source, &settings));
        team.fails("validate").says("is still encrypted by SOPS");
    }

    team.write("secret.yaml", encrypted.replace("name: one", "name: other"));
    team.configure(&component("web", "manifests", "files = [\"secret.yaml\"]"));
    team.fails("validate")
        .says("cannot decrypt secret.yaml: its MAC is wrong")
        .says("Flux skips this check");

    team.write(
        "secret.yaml",
        encrypted
            .replace("kind: Secret", "kind: SopsSecret")
            .replace("apiVersion: v1", "apiVersion: isindir.github.com/v1alpha3"),
    );
    team.succeeds("component render-manifest").says("ENC[");

    team.fails("eval 'sops_decrypt_file(\"plain.yaml\")'")
        .says("SOPS has not encrypted plain.yaml");
    keyed.lose_the_key();
    team.fails("eval 'try(sops_decrypt_file(\"values.yaml\"), \"fallback\")'")
        .says("cannot decrypt values.yaml");
}

#[test]
fn only_what_the_chosen_clusters_reach_is_decrypted() {
    let keyed = Keyed::new("");
    let team = &keyed.team;
    let config = r#"
    variable "region" {}
    locals {
      staging    = sops_decrypt_file("staging.txt")
      production = sops_decrypt_file("production.txt")
    }
    cluster "self-managed" {
      for_each     = ["staging", "production"]
      cluster_name = each.key
      component "web" {
        source = "manifests"
        files  = ["map.yaml.tera"]
        values = { word = cluster.name == "staging" ? local.staging : local.production, region = var.region }
      }
    }"#;
    team.write("stack.hcl", config)
        .write("map.yaml.tera", config_map("web", "{{ values.region }}"));
    keyed
        .encrypt("staging.txt", "hush", "")
        .encrypt("production.txt", "hush", "");
    team.watch("sops");
    // A pipe can be read only once, however often the stack is loaded.
    let binary = programs::stackctl().display().to_string();
    let script = format!(
        "'{binary}' component render-manifest --cluster staging --var-file <(echo 'region = \"north\"')"
    );
    assert!(
        team.tool(
            "bash",
            &format!("-c {}", shlex::try_quote(&script).unwrap())
        )
        .contains("north")
    );
    assert_eq!(team.calls().matches("--decrypt").count(), 1);
}

#[test]
fn a_file_may_mix_plain_documents_with_some_that_were_encrypted_together_or_apart() {
    let keyed = Keyed::new("");
    let team = &keyed.team;
    let pair = [config_map("b", "hush-b"), config_map("d", "hush-d")].join("---\n");
    keyed
        .encrypt("pair.yaml", &pair, ONLY_DATA)
        .encrypt("one.yaml", &config_map("e", "hush-e"), ONLY_DATA)
        .encrypt("word.yaml", "word: hush-word\n", "");
    let pair = team.read("pair.yaml");
    let second = pair.find("\n---\n").unwrap() + 1;
    let (b, d) = (&pair[..second], &pair[second + 4..]);
    let [a, c, f] = ["a", "c", "f"].map(|name| config_map(name, "readable"));
    let mixed = [&*a, b, &c, d, &team.read("one.yaml"), &f].join("---\n");
    team.write("live/all.yaml", format!("# All of it.\n---\n{mixed}"))
        .write("live/kustomization.yaml", "resources: [all.yaml]");
    let plain = [
        "readable", "hush-b", "readable", "hush-d", "hush-e", "readable",
    ];
    let masked = plain.map(|it| if it == "readable" { it } else { "(sensitive)" });
    for (source, settings) in [
        ("manifests", "files = [\"live/all.yaml\"]"),
        ("kustomize", "path = \"live\""),
    ] {
        team.configure(&component("web", source, settings));
        assert_eq!(team.values("--show-sensitive"), plain);
        assert_eq!(team.values(""), masked);
    }

    team.write("live/all.yaml", mixed.replace("name: d", "name: other"));
    team.fails("validate").says("its MAC is wrong");

    write_chart(team, "app", "1.0.0", "{{ .Values.public }}", "");
    team.write(
        "app/templates/word.yaml",
        config_map("word", "{{ upper .Values.word }}"),
    )
    .write(
        "values.yaml",
        format!("public: readable\n---\n{}", team.read("word.yaml")),
    );
    let settings = "chart = \"./app\"\n values_files = [\"values.yaml\"]";
    team.configure(&component("web", "helm", settings));
    assert_eq!(team.values(""), ["readable", "(sensitive)"]);
}

#[test]
fn a_digest_covers_what_an_encrypted_value_hides_or_decides() {
    let (server, keyed) = (Server::borrow(), Keyed::new(""));
    let team = &keyed.team;
    let blocks = component("overlay", "kustomize", "path = \"live\"")
        + &component(
            "chart",
            "helm",
            "chart = \"./app\"\n values_files = [\"values.yaml\"]",
        );
    team.configure_for(&server, &blocks);
    let extra = format!(
        "{{{{ if eq .Values.mode `extended` }}}}\n{}{{{{ end }}}}",
        config_map("extra", "x")
    );
    team.write(
        "app/Chart.yaml",
        "apiVersion: v2\nname: app\nversion: 1.0.0\n",
    )
    .write("app/templates/always.yaml", config_map("always", "x"))
    .write("app/templates/extra.yaml", extra)
    .write(
        "live/kustomization.yaml",
        "resources: [image.yaml, user.yaml]\n",
    )
    .write("live/image.yaml", config_map("image", "postgres:16"));
    keyed
        .encrypt("live/user.yaml", &secret("user", "postgres"), ONLY_DATA)
        .encrypt("values.yaml", "mode: standard\n", "");
    let digest = || team.succeeds("cluster plan --output json").json()["digest"].take();
    let reviewed = digest();
    assert_eq!(digest(), reviewed);
    team.write("live/image.yaml", config_map("image", "postgres:17"));
    let with_new_image = digest();
    assert_ne!(with_new_image, reviewed);
    keyed.encrypt("values.yaml", "mode: extended\n", "");
    assert_ne!(digest(), with_new_image);
}
