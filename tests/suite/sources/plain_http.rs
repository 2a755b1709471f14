//! Sources with no TLS: nobody on the way may change a chart, or read a password.

use std::sync::{Arc, Mutex};

use super::fixtures::*;
use crate::support::{Outcome, http};

/// A proxy that answers for every host with the site's files, and notes what it is asked for.
struct Proxy {
    listener: http::Listener,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    fn before(site: &Site) -> Self {
        let (root, asked) = (
            site.files.root().to_owned(),
            Arc::<Mutex<Vec<_>>>::default(),
        );
        let noted = asked.clone();
        let listener = http::serve(move |exchange| {
            noted.lock().unwrap().push(exchange.path.clone());
            match std::fs::read(root.join(exchange.path.rsplit('/').next().unwrap())) {
                Ok(content) => exchange.respond(200, &[], content),
                Err(_) => exchange.respond(404, &[], ""),
            }
        });
        Self { listener, asked }
    }

    fn run(&self, team: &Team, arguments: &str) -> Outcome {
        let mut command = team.command(arguments);
        let url = format!("http://127.0.0.1:{}", self.listener.port);
        command.envs([("http_proxy", &url), ("HTTP_PROXY", &url)]);
        Outcome::of(command.env_remove("no_proxy").env_remove("NO_PROXY"))
    }
}

#[test]
fn a_chart_over_plain_http_from_another_machine_needs_a_pin() {
    let site = Site::start();
    site.publish("db", "1.0.0", "genuine");
    let proxy = Proxy::before(&site);
    let dependency = "dependencies: [{name: db, version: 1.0.0, repository: 'http://charts.test'}]";
    for settings in [
        "chart = \"http://charts.test/db-1.0.0.tgz\"",
        "chart = \"db\"\n repository = \"http://charts.test\"\n version = \"1.0.0\"",
        "chart = \"./app\"",
    ] {
        let team = Team::new(&component("web", "helm", settings));
        write_chart(&team, "app", "1.0.0", "", dependency);
        for command in ["validate", "component render-manifest"] {
            let refused = proxy.run(&team, command).exits(1);
            refused.says("is plain HTTP").says("stackctl lock");
        }
        proxy.run(&team, "lock").exits(0);
        team.empty_the_cache();
        let rendered = proxy.run(&team, "component render-manifest").exits(0);
        rendered.says("genuine").never_says("plain HTTP");
    }

    let team = Team::new(&component("web", "helm", "chart = \"./app\""));
    write_chart(
        &team,
        "app",
        "1.0.0",
        "",
        &dependency.replace("http://charts.test", "@far"),
    );
    let known = "repositories: [{name: far, url: 'http://charts.test'}]";
    team.home.write("config/helm/repositories.yaml", known);
    proxy
        .run(&team, "component render-manifest")
        .exits(1)
        .says("is plain HTTP");
    proxy.run(&team, "lock").exits(0);
    proxy
        .run(&team, "component render-manifest")
        .exits(0)
        .says("genuine");
}

#[test]
fn a_login_for_this_machine_never_goes_to_a_proxy() {
    let (site, repository) = (Site::start(), Repository::new());
    site.publish("db", "1.0.0", "served");
    site.files.write("map.yaml", config_map("a", "served"));
    repository.write("map.yaml", config_map("a", "served"));
    repository.release("v1");
    let clone = format!("clone --bare '{}' all.git", repository.root().display());
    site.files.tool("git", &clone);
    site.files.tool("git", "-C all.git update-server-info");
    let proxy = Proxy::before(&site);
    let url = format!("http://reader:open%20sesame@{}/private", site.host);
    for (source, settings) in [
        ("manifests", format!("files = [\"{url}/map.yaml\"]")),
        (
            "manifests",
            format!("files = [\"git::{url}/all.git//map.yaml?ref=v1\"]"),
        ),
        ("helm", format!("chart = \"{url}/db-1.0.0.tgz\"")),
        ("helm", format!("chart = \"db\"\n repository = \"{url}\"")),
    ] {
        let team = Team::new(&component("web", source, &settings));
        let rendered = proxy.run(&team, "component render-manifest");
        assert_eq!(*proxy.asked.lock().unwrap(), [""; 0]);
        rendered.exits(0).says("served");
    }
}
