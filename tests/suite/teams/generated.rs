//! `source = "secret"`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::applying::fixtures::*;
use crate::support::{Project, Server};

const PASSWORD: &str = "generate = { password = { length = 24 } }";

fn secret(name: &str, settings: &str) -> String {
    format!(
        "component \"{name}\" {{\n source = \"secret\"\n namespace = \"NAMESPACE\"\n {settings}\n}}\n"
    )
}

fn key(server: &Server, secret: &str, key: &str) -> String {
    let stored = &server.get(&format!("secret/{secret}"))["data"][key];
    String::from_utf8(STANDARD.decode(stored.as_str().expect(key)).unwrap()).unwrap()
}

#[test]
fn its_keys_are_known_in_the_plan_are_made_once_and_show_nowhere() {
    let server = Server::borrow();
    let values = "values = { url = \"db://${component.login.outputs.user}:${component.login.outputs.password}@db\" }";
    let login = secret(
        "login",
        &format!("data = {{ user = \"shop\", empty = \"\" }}\n{PASSWORD}"),
    );
    let project = server.project(&(login + &release("shop", "chart", values)));
    write_chart(
        &project,
        "chart",
        "1.0.0",
        &stream(&[config_map("shop", "{{ .Values.url }}")]),
    );

    let plan = project.succeeds("cluster plan --verbose");
    let plan = plan
        .never_says("known after apply")
        .says("Component shop 1.0.0: install");
    let digest = plan.stdout.rsplit(' ').next().unwrap().trim();
    let applied = project.succeeds(&format!("{APPLY} --verbose --expect-plan {digest}"));
    let password = key(&server, "login", "password");
    assert!(password.len() == 24 && password.chars().all(|it| it.is_ascii_alphanumeric()));
    assert_eq!(
        server.get("configmap/shop")["data"]["value"],
        format!("db://shop:{password}@db")
    );
    assert_settled(&project);
    assert_eq!(
        project
            .succeeds("output login password --show-sensitive")
            .stdout
            .trim(),
        password
    );
    project.fails("output login user").says("is sensitive");

    let regenerated = project.succeeds(&format!("{APPLY} --regenerate login --verbose"));
    let new = key(&server, "login", "password");
    assert_ne!(new, password);
    assert_eq!(
        server.get("configmap/shop")["data"]["value"],
        format!("db://shop:{new}@db")
    );
    let commands = [
        "output",
        "history login --show 2 -o json",
        "history shop --show 2 -v",
        "component render-manifest",
    ];
    let mut printed = applied.text() + &regenerated.says("generated anew").text();
    printed.extend(commands.map(|it| project.succeeds(it).text()));
    printed += &server.kubectl("get configmaps --namespace stackctl-system --output yaml");
    let files = walkdir::WalkDir::new(project.root()).into_iter().flatten();
    printed.extend(files.filter_map(|it| std::fs::read_to_string(it.path()).ok()));
    for spelling in [&password, &new]
        .into_iter()
        .flat_map(|it| [it.clone(), STANDARD.encode(it)])
    {
        assert!(!printed.contains(&spelling), "{printed}");
    }
}

#[test]
fn a_value_outlives_a_rollback_a_deletion_a_rename_and_its_component() {
    let server = Server::borrow();
    let project = server.project(&secret(
        "login",
        &format!("data = {{ user = \"one\" }}\n{PASSWORD}"),
    ));
    project.succeeds(APPLY);
    let both = "data = { user = \"two\" }\n generate = { password = {}, pin = { length = 8, characters = \"01\" } }";
    server.configure(&project, &secret("login", both));
    project.succeeds(&format!("{APPLY} --regenerate login"));
    let values = |name| ["password", "pin"].map(|it| key(&server, name, it));
    let made = values("login");
    assert_eq!(made[1].replace('1', "0"), "00000000");

    project.succeeds("component rollback login --confirm");
    assert_eq!(
        (key(&server, "login", "user"), values("login")),
        ("one".into(), made.clone())
    );
    project.succeeds(APPLY);
    server.kubectl("delete secret login");
    project.succeeds(APPLY).says("come back from its history");
    assert_eq!(values("login"), made);

    server.configure(&project, &secret("renamed", both));
    project
        .succeeds(APPLY)
        .says("it keeps the generated values of Secret");
    assert_eq!(values("renamed"), made);
    server.configure(
        &project,
        &secret("third", &format!("name = \"renamed\"\n{both}")),
    );
    project.succeeds(APPLY);
    assert_settled(&project);

    server.configure(
        &project,
        &secret("third", &format!("name = \"renamed\"\n{PASSWORD}")),
    );
    project
        .fails(APPLY)
        .says("takes away the generated value of `pin`");
    project.succeeds("component delete login --confirm");
    project
        .succeeds("cluster destroy --confirm")
        .says("left in the cluster");
    assert_eq!(values("renamed"), made);
}

#[test]
fn a_run_that_is_killed_after_the_secret_is_written_leaves_its_values_to_the_next() {
    let server = Server::borrow();
    let gate = manifests("gate", "depends_on = [component.login]");
    let project = server.project(&(secret("login", PASSWORD) + &gate));
    project.write("gate.yaml", stream(&[deployment("gate", Some(1))]));
    let mut apply = project.command(APPLY).spawn().unwrap();
    crate::support::eventually("the Secret is there", || {
        !server.get("secret/login").is_null()
    });
    apply.kill().unwrap();
    apply.wait().unwrap();
    let first = key(&server, "login", "password");
    project.write("gate.yaml", stream(&[deployment("gate", Some(0))]));
    project.succeeds(APPLY);
    assert_eq!(key(&server, "login", "password"), first);
}

#[test]
fn an_external_component_gives_a_secret_of_the_cluster_as_an_output() {
    let server = Server::borrow();
    server.kubectl("create namespace NAMESPACE");
    server.kubectl("create secret generic theirs --from-literal token=hunter2-hunter2");
    let external = r#"component "theirs" {
      source    = "external"
      kind      = "Secret"
      namespace = "NAMESPACE"
      outputs   = { token = { kind = "Secret", name = "theirs", path = "data.token" } }
    }
    "#;
    let values = "values = { token = base64decode(component.theirs.outputs.token) }";
    let project = server.project(&(external.to_owned() + &release("shop", "chart", values)));
    write_chart(
        &project,
        "chart",
        "1.0.0",
        &stream(&[config_map("shop", "{{ .Values.token }}")]),
    );
    project
        .succeeds(&format!("{APPLY} -v"))
        .never_says("hunter2")
        .never_says("known after apply");
    assert_eq!(
        server.get("configmap/shop")["data"]["value"],
        "hunter2-hunter2"
    );
}

#[test]
fn a_mistake_in_a_secret_is_named() {
    for (settings, said) in [
        ("", "has no key"),
        ("generate = { a = { lenght = 9 } }", "`length`"),
        ("generate = { a = { length = 2 } }", "from 8 to 4096"),
        ("generate = { a = 32 }", "expected an object"),
        ("generate = [\"a\"]", "must be a map"),
        (
            "generate = { a = { characters = \"xx\" } }",
            "two different characters",
        ),
        (
            "data = { a = \"\" }\n generate = { a = {} }",
            "`data` has it too",
        ),
        ("data = { \"a b\" = \"\" }", "cannot be a key"),
    ] {
        let block = secret("login", settings).replace("NAMESPACE", "shop");
        let project = Project::new(&format!("cluster \"self-managed\" {{\n{block}}}\n"));
        project.fails("validate").says(said).says("stack.hcl");
    }
}

#[test]
fn a_value_outlives_its_key_a_rename_with_no_secret_and_a_move_back() {
    let server = Server::borrow();
    let stack = |name: &str, settings: &str| {
        secret(name, &format!("{settings}\n{PASSWORD}")) + &secret("other", "data = { a = \"b\" }")
    };
    let project = server.project(&stack("login", ""));
    project.succeeds(APPLY);
    let made = key(&server, "login", "password");
    server.kubectl(
        r#"patch secret login --type json --patch '[{"op": "remove", "path": "/data/password"}]'"#,
    );
    project.succeeds(APPLY).says("come back from its history");
    assert_eq!(key(&server, "login", "password"), made);

    server.kubectl("delete secret login");
    server.configure(&project, &stack("renamed", ""));
    project.succeeds(APPLY).says("come back from its history");
    assert_eq!(key(&server, "renamed", "password"), made);

    server.configure(&project, &stack("renamed", "name = \"away\""));
    project.succeeds(&format!("{APPLY} --regenerate renamed"));
    let current = key(&server, "away", "password");
    assert_ne!(current, made);
    server.configure(&project, &stack("renamed", ""));
    project.fails(APPLY).says("--allow-replace");
    project.succeeds(&format!("{APPLY} --allow-replace"));
    assert_eq!(key(&server, "renamed", "password"), current);
}
