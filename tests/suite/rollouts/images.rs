//! Registries that want a login or do not answer, and the list of images.

use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::fixtures::*;
use super::nodes::Nodes;
use crate::support::{Project, Server, http};

#[test]
fn only_a_registry_that_answers_is_believed_and_only_of_new_images() {
    let server = Server::borrow();
    let _nodes = Nodes::start(&server);
    let login = STANDARD.encode("robot:open-sesame");
    let (asked, expected) = (Arc::new(Mutex::new(Vec::new())), format!("Basic {login}"));
    let noted = asked.clone();
    let private = http::serve(move |exchange| {
        noted.lock().unwrap().push(exchange.path.clone());
        let challenge = format!(
            "Bearer realm=\"http://{}/token\",service=\"private\",scope=\"repository:app:pull\"",
            exchange.header("host")
        );
        let index = json!({"manifests": [{"platform": {"architecture": "amd64"}}, {"platform": {"architecture": "unknown"}}]});
        match (exchange.path.as_str(), exchange.header("authorization")) {
            (path, given) if path.starts_with("/token") && given == expected => {
                exchange.respond(200, &[], r#"{"token": "granted"}"#)
            }
            ("/v2/app/manifests/1", "Bearer granted") => {
                exchange.respond(200, &[], index.to_string())
            }
            ("/v2/", "Bearer granted") => exchange.respond(200, &[], ""),
            (_, "Bearer granted") => exchange.respond(404, &[], ""),
            _ => exchange.respond(401, &[("www-authenticate", &challenge)], ""),
        }
    });
    let silent = http::serve(|_| std::thread::sleep(std::time::Duration::from_secs(30)));
    let no_registry = http::serve(|exchange| exchange.respond(404, &[], "no such page"));
    let host = format!("127.0.0.1:{}", private.port);
    let auths =
        json!({".dockerconfigjson": json!({"auths": {&host: {"auth": login}}}).to_string()});
    let project = server.project(&manifests("web", "wait = false"));
    let publish = |image: String, pod| {
        project.write(
            "web.yaml",
            stream(&[
                secret("pull", auths.clone()),
                workload("web", &image, none(), pod),
            ]),
        );
    };
    for port in [private.port, silent.port, no_registry.port] {
        publish(format!("127.0.0.1:{port}/app:absent"), none());
        assert_finds(&project, &[]);
    }
    let pulling = || json!({"imagePullSecrets": [{"name": "pull"}]});
    publish(format!("{host}/app:absent"), pulling());
    assert_finds(&project, &[&["ImageNotFound web", "app:absent"]]);
    // This tag looks like what stands in for an unknown number.
    publish(format!("{host}/app:4712"), pulling());
    assert_finds(&project, &[&["ImageNotFound web", "app:4712"]]);
    publish(format!("{host}/app:1"), pulling());
    project
        .succeeds(APPLY)
        .never_says("the image")
        .never_says(&login);

    publish(
        format!("{host}/app:1"),
        with(pulling(), json!({"hostname": "other"})),
    );
    asked.lock().unwrap().clear();
    assert_finds(&project, &[]);
    // The simulated kubelet asks too, and with no login.
    assert!(
        asked
            .lock()
            .unwrap()
            .iter()
            .all(|it| !it.starts_with("/token"))
    );
}

#[test]
fn images_lists_all_that_a_mirror_needs() {
    let blocks = both("").replace("NAMESPACE", "shop");
    let project = Project::new(&format!("cluster \"local\" {{\n{blocks}}}"));
    let passes = json!({"args": ["--helper=example.test/helper:3", "--peer=db.example.test:5432", "--url=https://example.test/a:b"]});
    let starts = json!({"initContainers": [{"name": "first", "image": "example.test/first:1"}]});
    let custom = object(
        "example.com/v1",
        "Database",
        "main",
        json!({"spec": {"imageName": "example.test/database:17"}}),
    );
    project.write(
        "plain.yaml",
        stream(&[
            workload("web", "example.test/app:1", passes, starts),
            custom,
        ]),
    );
    let migrate = hook(
        batch("migrate", "example.test/migrate:2", none(), none()),
        "pre-upgrade",
        &[],
    );
    write_chart(
        &project,
        "chart",
        "1.0.0",
        &stream(&[
            migrate,
            workload("other", "example.test/app:1", none(), none()),
        ]),
    );
    let expected = ["app:1", "database:17", "first:1", "helper:3", "migrate:2"]
        .map(|it| format!("example.test/{it}"));
    assert_eq!(
        Vec::from_iter(project.succeeds("images").stdout.lines()),
        expected
    );
    assert_eq!(
        project.succeeds("images --output json").json(),
        json!({"images": expected})
    );
}
