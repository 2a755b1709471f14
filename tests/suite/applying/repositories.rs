//! Charts from archives, repositories and OCI registries. The servers are on loopback.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;
use sha2::{Digest, Sha256};

use super::fixtures::*;
use crate::support::{Outcome, Project, Server, http};

/// Serves the chart `hello` as a repository and as a registry, and counts the requests.
fn publish(server: &Server, project: &Project) -> (http::Listener, Arc<AtomicUsize>) {
    write_chart(
        project,
        "hello",
        "1.2.3",
        &stream(&[config_map("{{ .Release.Name }}", "")]),
    );
    Outcome::of(
        server
            .command("helm", "package hello")
            .current_dir(project.root()),
    )
    .exits(0);
    Outcome::of(
        server
            .command("helm", "repo index .")
            .current_dir(project.root()),
    )
    .exits(0);
    let (archive, index) = (
        std::fs::read(project.path("hello-1.2.3.tgz")).unwrap(),
        project.read("index.yaml"),
    );

    let digest = |content: &[u8]| format!("sha256:{}", hex::encode(Sha256::digest(content)));
    let describe = |media_type: &str, content: &[u8]| json!({"mediaType": media_type, "digest": digest(content), "size": content.len()});
    let chart_config = json!({"apiVersion": "v2", "name": "hello", "version": "1.2.3"}).to_string();
    let manifest = json!({
        "schemaVersion": 2,
        "config": describe("application/vnd.cncf.helm.config.v1+json", chart_config.as_bytes()),
        "layers": [describe("application/vnd.cncf.helm.chart.content.v1.tar+gzip", &archive)],
    })
    .to_string();
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = requests.clone();
    let host = http::serve(move |exchange| {
        counted.fetch_add(1, Ordering::SeqCst);
        let path = exchange.path.clone();
        match path.rsplit('/').next().unwrap() {
            // The Basic credentials of reader:open sesame
            _ if path.starts_with("/private")
                && exchange.header("authorization") != "Basic cmVhZGVyOm9wZW4gc2VzYW1l" =>
            {
                exchange.respond(401, &[], "")
            }
            "index.yaml" => exchange.respond(200, &[], &index),
            name if name == "hello-1.2.3.tgz" || name == digest(&archive) => {
                exchange.respond(200, &[], &archive)
            }
            name if name == digest(chart_config.as_bytes()) => {
                exchange.respond(200, &[], &chart_config)
            }
            _ if path.starts_with("/v2/charts/hello/manifests/") => {
                let headers = [
                    ("content-type", "application/vnd.oci.image.manifest.v1+json"),
                    ("docker-content-digest", &digest(manifest.as_bytes())),
                ];
                exchange.respond(200, &headers, &manifest);
            }
            _ => exchange.respond(404, &[], ""),
        }
    });
    (host, requests)
}

fn from_every_source(host: &http::Listener, version: &str) -> String {
    let address = format!("127.0.0.1:{}", host.port);
    let sources = [
        ("archive", "chart = \"./hello-1.2.3.tgz\"".to_owned()),
        (
            "private",
            format!(
                "repository = \"http://reader:open%20sesame@{address}/private\"\n chart = \"hello\"\n version = \"1.2.3\""
            ),
        ),
        (
            "registry",
            format!("chart = \"oci://{address}/charts/hello\"\n version = \"1.2.3\""),
        ),
        (
            "repository",
            format!(
                "repository = \"http://{address}\"\n chart = \"hello\"\n version = \"{version}\""
            ),
        ),
    ];
    sources.map(|(name, source)| format!("component \"{name}\" {{\n source = \"helm\"\n namespace = \"NAMESPACE\"\n {source}\n}}\n")).concat()
}

fn run(project: &Project, arguments: &str) -> Outcome {
    let mut command = project.command(arguments);
    Outcome::of(command.env("STACKCTL_CACHE_DIR", project.path("cache")))
}

#[test]
fn a_version_that_is_not_published_passes_validate_and_stops_an_apply() {
    let server = Server::borrow();
    let project = server.project("");
    let (host, requests) = publish(&server, &project);
    server.configure(&project, &from_every_source(&host, "9.9.9"));
    run(&project, "validate").exits(0);
    assert_eq!(requests.load(Ordering::SeqCst), 0);
    run(&project, APPLY)
        .exits(1)
        .says("cannot download the chart hello")
        .says("9.9.9");
}

#[test]
fn charts_come_from_archives_repositories_and_registries_and_are_cached() {
    let server = Server::borrow();
    let project = server.project("");
    let (host, _) = publish(&server, &project);
    let run = |arguments| run(&project, arguments);
    server.configure(&project, &from_every_source(&host, "1.2.3"));
    run(APPLY).exits(0).never_says("sesame");
    assert_eq!(
        server.names("configmaps"),
        ["archive", "private", "registry", "repository"]
    );

    drop(host);
    run("component render-manifest")
        .exits(0)
        .says("name: registry");
    for entry in walkdir::WalkDir::new(project.path("cache/charts"))
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        std::fs::write(entry.path(), "damaged").unwrap();
    }
    run("component render-manifest repository")
        .exits(1)
        .says("cannot download");
    run("cluster plan --detailed-exitcode").exits(0);
}
