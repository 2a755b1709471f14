//! Fetching charts: ignored files, dependencies and credentials.

mod like_helm;
mod numbers;
mod property;

use stackctl::fetch::{Chart, Fetcher, LocalChart, RemoteChart};
use stackctl::tools::Tools;

use super::fixtures::*;
use crate::support::{http, programs};

fn identity(team: &Team) -> Option<String> {
    let chart = LocalChart::read(&team.path("app")).unwrap();
    Chart::Local(chart).identity().unwrap()
}

#[test]
fn what_helmignore_excludes_has_no_effect() {
    let team = Team::new(&component("web", "helm", "chart = \"./app\""));
    let listing = r#"{{ range $name, $_ := .Files }}{{ $name }} {{ end }}"#;
    write_chart(&team, "app", "1.0.0", listing, "");
    team.write(
        "app/.helmignore",
        "# notes\r\n*.md\n/top.txt\n build/ \ndata/*.bak\n{a,b}\n",
    );
    for kept in ["a", "data/top.txt", "data/build", "data/deep/old.bak"] {
        team.write(&format!("app/{kept}"), "");
    }
    let before = identity(&team);
    for ignored in [
        "NOTES.md",
        "data/deep/x.md",
        "top.txt",
        "build/x",
        "data/x.bak",
        "{a,b}",
        "templates/.swap",
    ] {
        team.write(&format!("app/{ignored}"), "{{ broken");
    }
    let by_helm = stackctl::yaml::documents(&team.tool("helm", "template web ./app")).unwrap();

    // Helm itself fails on these.
    std::os::unix::fs::symlink("nowhere", team.path("app/link.md")).unwrap();
    nix::unistd::mkfifo(&team.path("app/pipe.md"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    assert_eq!(identity(&team), before);
    assert_eq!(team.objects("")[0]["data"], by_helm[0]["data"]);

    team.write("app/data/new.txt", "");
    assert_ne!(identity(&team), before);
    team.write("app/.helmignore", "**/x\n");
    team.fails("component render-manifest")
        .says("its .helmignore has `**/x`");
}

#[test]
fn dependencies_that_were_never_built_are_fetched_by_the_charts_lock() {
    let (site, registry) = (Site::start(), Registry::start());
    site.publish("db", "1.0.0", "db 1.0.0");
    site.publish("queue", "2.0.0", "queue");
    registry.push(&site, "queue-2.0.0.tgz");
    let team = Team::new(&component("web", "helm", "chart = \"./app\""));
    let declare = |range: &str| {
        let (url, host) = (site.url(), &registry.host);
        let dependencies = format!(
            "dependencies:
  - {{ name: db, version: '{range}', repository: '{url}' }}
  - {{ name: queue, version: 2.0.0, repository: 'oci://{host}/charts' }}
  - {{ name: near, version: '*', repository: 'file://../near' }}"
        );
        write_chart(&team, "app", "1.0.0", "app", &dependencies);
    };
    declare("1.x");
    write_chart(&team, "near", "0.1.0", "near", "");
    team.tool("helm", "dependency update --plain-http app");
    std::fs::remove_dir_all(team.path("app/charts")).unwrap();
    team.write("app/.helmignore", "*.tgz\n");
    site.publish("db", "1.1.0", "db 1.1.0");

    let files = files_under(team.root());
    site.requests();
    team.succeeds("validate");
    assert_eq!(site.requests(), 0);
    assert_eq!(team.values(""), ["db 1.0.0", "near", "queue", "app"]);
    assert_eq!(files_under(team.root()), files);

    let before = identity(&team);
    write_chart(&team, "near", "0.1.0", "nearer", "");
    assert_ne!(identity(&team), before);

    declare("1.1.x");
    team.fails("validate")
        .says("its Chart.lock is out of date for the dependency `db`");
    std::fs::remove_file(team.path("app/Chart.lock")).unwrap();
    assert_eq!(team.values(""), ["db 1.1.0", "nearer", "queue", "app"]);
}

#[test]
fn no_credential_of_a_chart_is_in_an_argument_a_message_or_the_cache() {
    let (site, registry) = (Site::start(), Registry::start());
    site.publish("db", "1.0.0", "db");
    registry.push(&site, "db-1.0.0.tgz");
    let (host, login) = (&site.host, "reader:${urlencode(\"open\")}%20${var.word}");
    let sources = [
        format!("chart = \"http://{login}@{host}/private/db-1.0.0.tgz\""),
        format!("chart = \"http://{host}/db-1.0.0.tgz?token=${{var.word}}\""),
        format!("chart = \"db\"\n repository = \"http://{login}@{host}/private\""),
        format!("chart = \"oci://{login}@{}/charts/db\"", registry.host),
    ];
    let numbered = sources.iter().enumerate();
    let components =
        numbered.map(|(number, source)| component(&format!("c{number}"), "helm", source));
    let team = Team::new(&components.collect::<String>());
    team.write(
        "variables.hcl",
        "variable \"word\" {\n default = \"sesame\"\n}",
    );
    team.watch("helm");
    team.succeeds("component render-manifest")
        .says("c3-db")
        .never_says("sesame");
    for name in ["c0", "c2"] {
        let failed = team.fails(&format!(
            "component render-manifest {name} --var word=barley"
        ));
        failed.says("401").never_says("barley");
    }
    let traces = format!("{} {:?}", team.calls(), files_under(team.home.root()));
    assert!(
        traces.contains("helm pull") && !traces.contains("sesame"),
        "{traces}"
    );

    team.configure(&component(
        "own",
        "helm",
        &format!("chart = \"db\"\n repository = \"http://{host}/private\""),
    ));
    team.fails("component render-manifest").says("401");
    team.tool(
        "helm",
        &format!("repo add mine http://{host}/private --username reader --password 'open sesame'"),
    );
    assert_eq!(team.values(""), ["db"]);
}

#[tokio::test]
async fn a_fetched_chart_tells_the_version_that_its_range_came_to() {
    let site = Site::start();
    for version in ["1.2.0", "1.3.0-rc.1", "2.0.0"] {
        site.publish("db", version, "");
    }
    let (tools, secrets) = (
        &Tools::new(programs::silent_reporter()),
        &Default::default(),
    );
    let chart = Chart::Remote(RemoteChart::new(
        Some(&site.url()),
        "db",
        Some("1.x".into()),
    ));
    let fetched = Fetcher { tools, secrets }.chart(&chart).await.unwrap();
    assert_eq!(fetched.version, "1.2.0");
}

#[test]
fn a_registry_gets_the_login_of_the_address() {
    let (site, registry) = (Site::start(), Registry::start());
    site.publish("db", "1.0.0", "db");
    registry.push(&site, "db-1.0.0.tgz");
    let open = format!("http://{}", registry.host);
    let gate = http::serve(move |exchange| {
        if exchange.header("authorization") != READER {
            return exchange.respond(401, &[("www-authenticate", "Basic realm=\"gate\"")], "");
        }
        let url = format!("{open}{}", exchange.path);
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let (status, headers, body) = runtime.enable_all().build().unwrap().block_on(async {
            let client = stackctl::tools::http_client().no_proxy().build().unwrap();
            let answer = client.get(url).send().await.unwrap();
            (
                answer.status(),
                answer.headers().clone(),
                answer.bytes().await.unwrap(),
            )
        });
        let passed = ["content-type", "docker-content-digest"].into_iter();
        let passed: Vec<_> = passed
            .filter_map(|name| Some((name, headers.get(name)?.to_str().ok()?)))
            .collect();
        exchange.respond(status.as_u16(), &passed, body);
    });
    let chart = |login: &str| {
        let address = format!("oci://{login}127.0.0.1:{}/charts/db", gate.port);
        Team::new(&component(
            "web",
            "helm",
            &format!("chart = \"{address}\"\n version = \"1.0.0\""),
        ))
    };
    chart("")
        .fails("component render-manifest")
        .says("credential");
    assert_eq!(chart("reader:open%20sesame@").values(""), ["db"]);
}
