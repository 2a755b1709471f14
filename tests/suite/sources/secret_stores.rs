//! `secret()` and `ref+...`, against a real Vault, and against the real AWS program with moto.

use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::symlink;
use std::process::{Child, Command, Stdio};

use serde_json::json;

use super::fixtures::*;
use crate::applying::fixtures::APPLY;
use crate::infrastructure::moto::Moto;
use crate::support::{Outcome, Server, eventually, programs};

const TOKEN: &str = "root-token";
const CHART: &str =
    "chart = \"./app\"\n namespace = \"NAMESPACE\"\n values_files = [\"values.yaml\"]";

struct Vault {
    server: Child,
    address: String,
}

impl Vault {
    /// Also puts the program on the team's PATH.
    fn start(team: &Team) -> Self {
        let program = programs::package("vault", "2.0.1").join("bin/vault");
        let place = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        let mut command = Command::new(&program);
        command.args([
            "server",
            "-dev",
            "-dev-no-store-token",
            "-dev-root-token-id",
            TOKEN,
        ]);
        command.arg(format!("-dev-listen-address={place}"));
        let vault = Self {
            server: command
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
            address: format!("http://{place}"),
        };
        let script = format!(
            "#!/bin/sh\necho \"$@\" >> {:?}\nexec {program:?} \"$@\"\n",
            team.home.path("calls")
        );
        team.home.write("calls", "").write("bin/vault", script);
        team.tool("chmod", &format!("+x {:?}", team.home.path("bin/vault")));
        eventually("Vault listens", || TcpStream::connect(place).is_ok());
        eventually("Vault has its engine", || {
            vault.ask("kv put secret/ready a=b").code == Some(0)
        });
        vault
    }

    fn ask(&self, arguments: &str) -> Outcome {
        let mut command = Command::new(programs::package("vault", "2.0.1").join("bin/vault"));
        Outcome::of(self.aim(command.args(arguments.split(' ')), TOKEN))
    }

    fn aim<'a>(&self, command: &'a mut Command, token: &str) -> &'a mut Command {
        command.envs([
            ("VAULT_ADDR", &*self.address),
            ("VAULT_TOKEN", token),
            ("VAULT_MAX_RETRIES", "0"),
        ])
    }

    fn run(&self, team: &Team, arguments: &str) -> Outcome {
        Outcome::of(self.aim(&mut team.command(arguments), TOKEN))
    }
}

impl Drop for Vault {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

fn assert_nowhere(team: &Team, secret: &str) {
    for (path, text) in [team.root(), team.home.root()]
        .into_iter()
        .flat_map(files_under)
    {
        assert!(!text.contains(secret), "{path} has a secret");
    }
}

#[test]
#[ignore = "long"]
fn long_vaults_secrets_reach_the_cluster_once_read_and_show_nowhere() {
    let (server, team) = (Server::borrow(), Team::new(""));
    let vault = Vault::start(&team);
    vault
        .ask("kv put secret/shop token=first-hunter2 url=second-hunter2")
        .exits(0);
    vault
        .ask("kv put secret/shop token=third-hunter2 url=second-hunter2")
        .exits(0);
    vault.ask("secrets enable -version=1 -path=old kv").exits(0);
    vault.ask("kv put old/shop data=fourth-hunter2").exits(0);
    let values = r#"values = { a = secret("vault://secret/shop#/token"), b = upper(secret("vault://secret/shop?version=1#/token")) }"#;
    let unreached = r#"locals { unused = secret("vault://secret/never#/read") }"#;
    team.configure_for(
        &server,
        &(component("app", "helm", &format!("{CHART}\n{values}")) + unreached),
    );
    write_chart(
        &team,
        "app",
        "1.0.0",
        "{{ .Values.a }} {{ .Values.b }} {{ .Values.c }} {{ first .Values.d }}",
        "",
    );
    team.write(
        "values.yaml",
        "a: ref+vault://secret/replaced#/a\nc: db://ref+vault://secret/shop/url+/shop\nd: ['ref+vault://old/shop#/data']",
    );
    team.succeeds("validate").says("stays offline");
    assert_eq!(team.calls(), "");

    let mut printed = vault.run(&team, "cluster plan --verbose").exits(0).text();
    let calls = team.calls();
    let mut calls = Vec::from_iter(calls.lines());
    calls.sort();
    let get = "kv get -format=json";
    assert_eq!(
        calls,
        [
            format!("{get} -version=1 secret/shop"),
            format!("{get} old/shop"),
            format!("{get} secret/shop")
        ]
    );
    team.watch("helm");
    for command in [
        "cluster plan -o json",
        "cluster plan -o markdown",
        "component render-manifest",
        "cluster render --out out",
        APPLY,
        "history app --show 1 -v",
    ] {
        printed += &vault.run(&team, command).exits(0).text();
    }
    assert!(!printed.to_lowercase().contains("hunter2"), "{printed}");
    assert_nowhere(&team, "hunter2");
    assert_eq!(
        server.get("configmap/app-app")["data"]["value"],
        "third-hunter2 FIRST-HUNTER2 db://second-hunter2/shop fourth-hunter2"
    );
    vault
        .run(&team, "cluster plan --detailed-exitcode")
        .exits(0);
    vault.ask("kv put old/shop data=fifth-hunter2").exits(0);
    vault
        .run(&team, "cluster plan --detailed-exitcode")
        .exits(2)
        .never_says("hunter2");
}

#[test]
fn a_template_of_values_sees_the_secret_that_a_reference_names() {
    let team = Team::new(&component(
        "app",
        "helm",
        "chart = \"./app\"\n values_files = [\"a.yaml\", \"b.yaml.tera\"]",
    ));
    let vault = Vault::start(&team);
    vault
        .ask("kv put secret/shop token=hunter2-hunter2")
        .exits(0);
    write_chart(&team, "app", "1.0.0", "{{ .Values.loud }}", "");
    team.write("a.yaml", "token: ref+vault://secret/shop#/token")
        .write("b.yaml.tera", "loud: {{ values.token | upper }}");
    vault
        .run(&team, "component render-manifest --show-sensitive")
        .exits(0)
        .says("HUNTER2-HUNTER2");
    vault
        .run(&team, "component render-manifest")
        .exits(0)
        .never_says("HUNTER2");
}

#[test]
fn a_vault_that_is_down_a_missing_key_and_an_expired_login_change_nothing() {
    let (server, team) = (Server::borrow(), Team::new(""));
    let mut vault = Vault::start(&team);
    vault
        .ask("kv put secret/shop token=hunter2-hunter2")
        .exits(0);
    let configure = |address: &str| {
        let data = format!(
            "namespace = \"NAMESPACE\"\n data = {{ token = try(secret({address:?}), \"\") }}"
        );
        team.configure_for(&server, &component("login", "secret", &data));
    };
    let requests = server.requests_during(|| {
        configure("vault://secret/shop#/tokn");
        let said = vault
            .run(&team, APPLY)
            .exits(1)
            .says("it has no key `tokn`");
        said.says("`token`").says("stack.hcl").never_says("hunter2");
        configure("vault://secret/shoq#/token");
        vault
            .run(&team, APPLY)
            .exits(1)
            .says("vault://secret/shoq: the store has no such secret");

        configure("vault://secret/shop#/token");
        let brief = vault
            .ask("token create -ttl=1s -field=token")
            .exits(0)
            .stdout;
        let with_it = |command: &str| Outcome::of(vault.aim(&mut team.command(command), &brief));
        eventually("the token has expired", || {
            with_it("component list").code == Some(1)
        });
        with_it(APPLY)
            .exits(1)
            .says("your login has expired")
            .says("vault login");

        vault.server.kill().unwrap();
        vault.server.wait().unwrap();
        vault
            .run(&team, APPLY)
            .exits(1)
            .says("the store does not answer");
    });
    assert!(requests.is_empty(), "{requests:?}");
}

#[test]
fn aws_secrets_and_parameters_are_read_with_the_aws_program() {
    let (team, moto) = (Team::new(""), Moto::start());
    let link = team.home.write("bin/.keep", "").path("bin/aws");
    symlink(programs::package("awscli", "2.36.47").join("bin/aws"), link).unwrap();
    let document = json!({"db": {"password": "first-hunter2", "port": 5432}}).to_string();
    moto.call(
        "secretsmanager",
        "create_secret",
        json!({"Name": "shop/db", "SecretString": document}),
    );
    let parameter =
        json!({"Name": "/shop/token", "Value": "second-hunter2", "Type": "SecureString"});
    moto.call("ssm", "put_parameter", parameter);
    write_chart(&team, "app", "1.0.0", "{{ .Values.all | join \" \" }}", "");
    let run = |addresses: &[&str], arguments: &str, variables: &[(&str, &str)]| {
        let values = format!(
            "chart = \"./app\"\n values = {{ all = [for it in {addresses:?} : secret(it)] }}"
        );
        team.configure(&component("app", "helm", &values));
        let mut command = team.command(&format!("component render-manifest {arguments}"));
        moto.aim(&mut command);
        Outcome::of(
            command
                .env("AWS_MAX_ATTEMPTS", "1")
                .envs(variables.iter().copied()),
        )
    };
    let all = [
        "awssecrets://shop/db#/db/password",
        "awssecrets://shop/db#/db/port",
        "awsssm://shop?region=eu-central-1#/token",
    ];
    run(&all, "--show-sensitive", &[])
        .exits(0)
        .says("first-hunter2 5432 second-hunter2");
    run(&all, "", &[]).exits(0).never_says("hunter2");
    assert_nowhere(&team, "hunter2");

    for address in ["awssecrets://shop/other", "awsssm://shop/other"] {
        run(&[address], "", &[])
            .exits(1)
            .says("the store has no such secret");
    }
    let missing = run(&["awssecrets://shop/db#/user"], "", &[]);
    missing
        .exits(1)
        .says("it has no key `user`")
        .never_says("hunter2");
    let closed = format!(
        "http://{}",
        TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
    );
    run(&all[..1], "", &[("AWS_ENDPOINT_URL", &closed)])
        .exits(1)
        .says("the store does not answer");
    let expired = [
        ("AWS_SESSION_TOKEN", "old"),
        ("AWS_CREDENTIAL_EXPIRATION", "2020-01-01T00:00:00Z"),
    ];
    run(&all[..1], "", &expired)
        .exits(1)
        .says("your login has expired")
        .says("aws sso login");
}

#[test]
fn a_store_whose_program_is_missing_is_named() {
    let team = Team::new(&component(
        "login",
        "secret",
        "data = { a = secret(\"op://team/shop/password\") }",
    ));
    team.fails("component render-manifest")
        .says("op://team/shop/password: there is no `op` on PATH");
}
