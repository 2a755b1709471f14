//! `import --helmfile`, beside the real `helmfile template`.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::{Outcome, commit, git, programs};

const HELMFILE: &str = r#"
environments:
  staging: {values: [{size: 1, extras: {enabled: false}}]}
  production: {values: [{size: 3, extras: {enabled: true}}]}
---
repositories:
  - {name: team, url: "SITE"}
helmDefaults: {timeout: 600}
releases:
  - name: db
    namespace: data
    chart: team/db
    version: 1.0.0
    values: [common.yaml, {auth: {password: hunter2hunter2}}]
  - name: web
    namespace: shop
    chart: ./web
    needs: [data/db]
    timeout: 90
    values: [common.yaml, web.yaml.gotmpl, last.yaml]
    set: [{name: "list[1]", value: set}, {name: nested.count, value: 7}]
    hooks: [{events: [presync], command: "true"}]
  - {name: extras, namespace: shop, chart: ./web, condition: extras.enabled}
  - {name: old, namespace: shop, chart: ./web, installed: false}
"#;

fn with_helmfile() -> Team {
    let team = Team::new("");
    std::fs::remove_file(team.path("stack.hcl")).unwrap();
    let helmfile = programs::package("helmfile", "1.5.2").join("bin/helmfile");
    std::fs::create_dir(team.home.path("bin")).unwrap();
    std::os::unix::fs::symlink(helmfile, team.home.path("bin/helmfile")).unwrap();
    team
}

#[test]
fn an_imported_helmfile_renders_what_helmfile_does_in_each_environment() {
    let (team, site) = (with_helmfile(), Site::start());
    site.publish("db", "1.0.0", "{{ toJson .Values }}");
    write_chart(&team, "web", "1.0.0", "{{ toJson .Values }}", "");
    team.write(
        "helmfile.yaml.gotmpl",
        HELMFILE.replace("SITE", &site.url()),
    )
    .write(
        "common.yaml",
        "nested: {a: shared, b: shared, c: shared}\nlist: [one, two]\n",
    )
    .write(
        "web.yaml.gotmpl",
        "size: {{ .Values.size }}\nnested: {b: {{ .Environment.Name }}, c: computed}\n",
    )
    .write("last.yaml", "nested: {c: last}\n");

    let imported = team.succeeds("--config stack import --helmfile helmfile.yaml.gotmpl");
    imported
        .says("shop/web: its `hooks` has no counterpart")
        .never_says("hunter2");
    assert_eq!(holders(&team, "hunter2"), ["stack.vars"]);
    let stack = team.read("stack/stack.hcl");
    for kept in [
        "\"../common.yaml\"",
        "[component.db]",
        "\"90s\"",
        "\"600s\"",
        "component \"old\"",
    ] {
        assert!(stack.contains(kept), "{kept} in {stack}");
    }
    team.succeeds("--config stack fmt --check");

    let contents = |objects: Vec<Value>| -> Value {
        objects
            .iter()
            .map(|it| (it["metadata"]["name"].as_str().unwrap(), it["data"].clone()))
            .collect()
    };
    for (environment, count) in [("staging", 2), ("production", 3)] {
        let theirs = team.tool(
            "helmfile",
            &format!("--quiet --environment {environment} template"),
        );
        let theirs = contents(stackctl::yaml::documents(&theirs).unwrap());
        assert_eq!(
            contents(team.objects(&format!(
                "--config stack --cluster {environment} --show-sensitive"
            ))),
            theirs
        );
        assert_eq!(theirs.as_object().unwrap().len(), count);
    }
}

#[test]
fn deepmerge_merges_maps_and_replaces_all_else() {
    let merged = Team::new("").succeeds("eval 'deepmerge({ a = { b = 1, c = [1] }, d = 1 }, { a = { c = [2] } }, { d = { e = 2 } })'");
    assert_eq!(
        merged.json(),
        json!({"a": {"b": 1, "c": [2]}, "d": {"e": 2}})
    );
}

#[test]
fn the_files_of_a_folder_name_their_values_from_there_and_a_missing_one_is_reported() {
    let team = with_helmfile();
    write_chart(&team, "web", "1.0.0", "{{ .Values.text }}", "");
    for name in ["one", "two"] {
        let values = json!([format!("../{name}.yaml"), "gone.yaml"]);
        let release = json!({"name": name, "chart": "../web", "values": values, "missingFileHandler": "Warn"});
        team.write(
            &format!("helmfile.d/{name}.yaml"),
            format!("releases: [{release}]"),
        )
        .write(&format!("{name}.yaml"), format!("text: {name}"));
    }
    let imported = team.succeeds("--config stack import --helmfile helmfile.d");
    imported.says("its values file \"gone.yaml\" does not exist");
    assert_eq!(team.values("--config stack"), ["one", "two"]);
}

#[test]
fn a_chart_from_git_a_wait_that_is_off_and_environments_with_no_context_are_carried_or_named() {
    let team = with_helmfile();
    write_chart(&team, "upstream/charts/web", "1.0.0", "from git", "");
    for arguments in ["init -q -b main", "add .", "commit -qm one"] {
        git(&team, &format!("-C upstream {arguments}"));
    }
    let repository = url::Url::from_file_path(team.path("upstream")).unwrap();
    let release = json!({"name": "web", "chart": format!("git::{repository}@charts/web?ref=main"), "wait": false});
    let environments = "environments: {staging: {}, production: {}}";
    team.write(
        "helmfile.yaml",
        format!("{environments}\n---\nreleases: [{release}]"),
    );
    team.succeeds("--config stack import --helmfile helmfile.yaml")
        .says("no `kubeContext` says which cluster each is in");
    assert_eq!(
        team.values("--config stack --cluster staging"),
        ["from git"]
    );
    let written = std::fs::read_to_string(team.path("stack/stack.hcl")).unwrap();
    assert!(
        regex::Regex::new("wait += false")
            .unwrap()
            .is_match(&written),
        "{written}"
    );
}

#[test]
fn what_came_from_the_environment_is_a_variable_and_what_differs_has_its_environments_name() {
    let team = with_helmfile();
    write_chart(&team, "web", "1.0.0", "{{ toJson .Values }}", "");
    let values = r#"
stage: {{ .Environment.Name }}
alerts: https://chat.example.com/{{ requiredEnv "CHAT_ROOM" }}
unset: {{ env "NEVER_SET" | default "plain" }}
count: {{ env "COUNT" }}
account: {{ "ACCOUNT" | env }}
computed: {{ env (printf "%s_%s" "SHOP" "TOKEN") }}
later: {text: {{ env "CHAT_ROOM" }}, list: [{{ env "CHAT_ROOM" }}]}
extraEnvs: [{name: DB_PASSWORD, value: "word of {{ .Environment.Name }}"}]
"#;
    let releases = json!([
        {"name": "web", "chart": "./web", "values": ["web.yaml.gotmpl", "later.yaml"]},
        {"name": "other", "chart": "./web", "values": [{"same": "everywhere"}]},
    ]);
    team.write("later.yaml", "later: {text: file, list: [file]}");
    team.write("web.yaml.gotmpl", values).write(
        "helmfile.yaml",
        format!("environments: {{staging: {{}}, production: {{}}}}\n---\nreleases: {releases}"),
    );
    let mut import = team.command("--config stack import --helmfile helmfile.yaml");
    import.envs([
        ("CHAT_ROOM", "T0/B1/unguessable\n"),
        ("COUNT", "3"),
        ("ACCOUNT", "123456"),
        ("SHOP_TOKEN", "unguessable too"),
    ]);
    Outcome::of(&mut import).exits(0);

    assert_eq!(holders(&team, "unguessable"), ["stack.vars"]);
    for name in ["other", "web.staging", "web.production"] {
        assert!(team.path(&format!("stack/values/{name}.yaml")).exists());
    }
    let variables = team.read("stack/stack.vars");
    assert_eq!(
        Vec::from_iter(variables.lines().filter_map(|it| it.split(' ').next())),
        [
            "account",
            "chat_room",
            "shop_token",
            "web_db_password_production",
            "web_db_password_staging"
        ]
    );
    for stage in ["staging", "production"] {
        let shown = team.values(&format!(
            "--config stack --cluster {stage} --show-sensitive"
        ));
        let web = shown.iter().find(|it| it.contains("alerts")).unwrap();
        assert_eq!(
            serde_json::from_str::<Value>(web).unwrap(),
            json!({
                "stage": stage, "unset": "plain", "count": 3,
                "account": 123456, "computed": "unguessable too", "later": {"text": "file", "list": ["file"]},
                "alerts": "https://chat.example.com/T0/B1/unguessable",
                "extraEnvs": [{"name": "DB_PASSWORD", "value": format!("word of {stage}")}],
            })
        );
    }
}

fn import_with(team: &Team, environment: &[(&str, &str)]) -> Outcome {
    let mut import = team.command("--config stack import --helmfile helmfile.yaml.gotmpl");
    let imported = Outcome::of(import.envs(environment.iter().copied())).exits(0);
    team.succeeds("--config stack fmt --check");
    imported
}

/// The files of the stack that have this text, in any case.
fn holders(team: &Team, text: &str) -> Vec<String> {
    let files = files_under(&team.path("stack")).into_iter();
    let holders = files.filter(|it| it.1.to_lowercase().contains(&text.to_lowercase()));
    holders.map(|it| it.0).collect()
}

#[test]
fn what_a_template_makes_of_a_secret_is_in_no_file_that_gets_committed() {
    let team = with_helmfile();
    write_chart(&team, "web", "1.0.0", "{{ toJson .Values }}", "");
    let values = r#"
encoded: {{ requiredEnv "LOGIN" | b64enc }}
joined: {{ printf "me:%s" (env "LOGIN") | b64enc }}
cut: {{ env "PAIR" | splitList "," | last }}
short: https://example.com/{{ env "PIN" }}/in
mixed: {{ env "LOGIN" }} {{ env "PAIR" | splitList "," | first | upper }}
digits: {{ env "PAIR" | splitList "," | rest | first }}
fraction: 0.{{ env "PAIR" | splitList "," | rest | first }}
computed: {{ env (printf "%s_%s" "MY" "ROOM") }}
included: {{ tpl (readFile "part.txt") . }}
ignored: {{ readFile "private.txt" }}
fromIgnoredValues: {{ .Values.hidden }}
told: {{ exec "sed" (list "s/x/y/g" "command.txt") }}
users: { {{ env "LOGIN" }}: {role: {{ env "MY_ROOM" }}, size: 1}, {{ env "PIN" | upper }}: 2, guest: 3, admin: 4 }
notes: {{ readFile "notes.txt" }}
url: "http://{{ .Release.Name | upper }}.{{ .Environment.Name }}:{{ add 8000 80 }}\nnext"
"#;
    let helmfile = r#"
environments: {default: {values: [local.yaml]}}
---
releases: [{name: web, chart: ./web, values: [web.yaml.gotmpl, later.yaml]}]
"#;
    team.write("helmfile.yaml.gotmpl", helmfile)
        .write("later.yaml", "users: {admin: 5}")
        .write("part.txt", r#"{{ env "OTHER" }}"#)
        .write("notes.txt", "tracked prose")
        .write("command.txt", "xxcommandxx")
        .write("private.txt", "quokka")
        .write("local.yaml", "hidden: numbat")
        .write(".gitignore", "private.txt\nlocal.yaml\n");
    commit(&team);
    team.write("web.yaml.gotmpl", values);
    let imported = import_with(
        &team,
        &[
            ("LOGIN", "wombat-wombat"),
            ("PAIR", "dingo,8675309,bilby"),
            ("PIN", "k7q"),
            ("MY_ROOM", "echidna"),
            ("OTHER", "wallaby"),
        ],
    );

    let (encoded, joined) = ("d29tYmF0LXdvbWJhdA==", "bWU6d29tYmF0LXdvbWJhdA==");
    let secrets = "wombat dingo 8675309 bilby k7q echidna wallaby quokka numbat yycommandyy";
    for secret in secrets.split(' ').chain([encoded, joined]) {
        assert_eq!(holders(&team, secret), ["stack.vars"], "{secret}");
        assert!(!(imported.stdout.clone() + &imported.stderr).contains(secret));
    }
    for public in ["tracked prose", "http://WEB.default:8080", "guest"] {
        assert_eq!(holders(&team, public), ["values/web.yaml"], "{public}");
    }
    let shown = team.values("--config stack --show-sensitive");
    assert_eq!(
        serde_json::from_str::<Value>(&shown[0]).unwrap(),
        json!({
            "encoded": encoded, "joined": joined, "cut": "bilby", "short": "https://example.com/k7q/in",
            "mixed": "wombat-wombat DINGO", "digits": 8675309, "fraction": 0.8675309, "computed": "echidna", "included": "wallaby",
            "ignored": "quokka", "fromIgnoredValues": "numbat", "told": "yycommandyy",
            "users": {"wombat-wombat": {"role": "echidna", "size": 1}, "K7Q": 2, "guest": 3, "admin": 5},
            "notes": "tracked prose", "url": "http://WEB.default:8080\nnext",
        })
    );
}

#[test]
fn a_secret_in_a_patch_or_an_address_is_a_variable_too() {
    let (team, site) = (with_helmfile(), Site::start());
    write_chart(&team, "web", "1.0.0", "{{ .Values.text }}", "");
    site.files.write("values.yaml", "text: remote");
    let helmfile = r#"
releases:
  - name: web
    chart: ./web
    values: ['SITE/values.yaml?access={{ env "ACCESS" }}']
    strategicMergePatches:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: web-web}, data: {more: {{ env "WORD" | upper }} }}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: web-web}, data: {plain: public}}
      - patch.yaml.gotmpl
"#;
    team.write(
        "helmfile.yaml.gotmpl",
        helmfile.replace("SITE", &site.url()),
    );
    import_with(&team, &[("ACCESS", "wombat-wombat"), ("WORD", "bilby")])
        .says("its patch patch.yaml.gotmpl is a template");
    for secret in ["wombat", "bilby"] {
        assert_eq!(holders(&team, secret), ["stack.vars"], "{secret}");
    }
    assert_eq!(holders(&team, "public"), ["patches/web.yaml"]);
    assert_eq!(
        team.objects("--config stack --show-sensitive")[0]["data"],
        json!({"value": "remote", "more": "BILBY", "plain": "public"})
    );
}

#[test]
fn a_templates_booleans_and_dates_are_those_that_helm_got() {
    let team = with_helmfile();
    write_chart(&team, "web", "1.0.0", "{{ toJson .Values }}", "");
    let helmfile = r#"
environments: {default: {values: [{mode: off}]}}
---
releases: [{name: web, chart: ./web, values: [web.yaml.gotmpl, {inline: yes}]}]
"#;
    let values = r#"
flags: [yes, Off, "no"]
day: 2024-01-02
bare: {{ .Values.mode }}
quoted: {{ .Values.mode | quote }}
"#;
    team.write("helmfile.yaml.gotmpl", helmfile)
        .write("web.yaml.gotmpl", values);
    import_with(&team, &[]);
    let theirs = stackctl::yaml::documents(&team.tool("helmfile", "--quiet template")).unwrap();
    let ours = team.values("--config stack");
    assert_eq!(ours[0], theirs[0]["data"]["value"]);
    assert_eq!(
        serde_json::from_str::<Value>(&ours[0]).unwrap(),
        json!({"flags": [true, false, "no"], "day": "2024-01-02", "bare": false, "quoted": "off", "inline": "yes"})
    );
}

#[test]
fn a_repositorys_login_is_named_as_left_out_and_helmfiles_errors_give_none_away() {
    let (team, site) = (with_helmfile(), Site::start());
    let helmfile = r#"
repositories:
  - {name: one, url: "http://me:wombat@HOST"}
  - {name: two, url: "http://HOST", username: me, password: wombat}
  - {name: open, url: "http://HOST"}
releases: [{name: a, chart: one/a}, {name: b, chart: two/b}, {name: c, chart: open/c}]
"#;
    team.write("helmfile.yaml.gotmpl", helmfile.replace("HOST", &site.host));
    import_with(&team, &[])
        .says("the repository one: its login is left out")
        .says("the repository two: its login is left out")
        .never_says("repository open");
    assert_eq!(holders(&team, "wombat"), [""; 0]);

    let failing = r#"releases: {{ fail (printf "with %s at http://host/a?key=%s" (env "TOKEN") (env "TOKEN" | trunc 6)) }}"#;
    team.write("helmfile.yaml.gotmpl", failing);
    let mut import = team.command("--config other import --helmfile helmfile.yaml.gotmpl");
    Outcome::of(import.env("TOKEN", "wombat-wombat"))
        .exits(1)
        .says("at http://host/a")
        .never_says("wombat");
}
