//! What vouches for a host, and for the programs that it downloads.

use super::commands::{BARE_DEBIAN, host_that_answers};
use crate::support::{Project, http};

const NOT_PINNED: &str = "its SSH host key is not the pinned one";

#[test]
fn with_no_terminal_only_a_known_or_pinned_host_is_logged_in_to() {
    let (server, _answer) = host_that_answers(BARE_DEBIAN);
    server.add_client_config("StrictHostKeyChecking no");
    server.files.write("known_hosts", "");
    let project = Project::new(&server.config());
    (project.fails("cluster plan")).says("its SSH host key is not known; `stackctl lock` pins it");
    project.succeeds("lock");
    assert!(!server.files.read("log").contains("Accepted"));
    project.succeeds("cluster plan");

    let body = |file| {
        server
            .files
            .read(file)
            .split(' ')
            .nth(1)
            .unwrap()
            .to_owned()
    };
    let (right, wrong) = (body("host_key.pub"), body("user_key.pub"));
    let lock = project.read("stack.lock");
    assert!(lock.contains(&right), "{lock}");
    project.write("stack.lock", lock.replace(&right, &wrong));
    project.fails("cluster plan").says(NOT_PINNED);
    project.succeeds("lock --upgrade");
    project.fails("cluster plan").says(NOT_PINNED);
    project.fails("lock --host cp-2").says("a host named cp-2");
    project.succeeds("lock --host cp-1");
    assert_eq!(project.read("stack.lock"), lock);
}

#[test]
fn a_key_in_the_config_counts_before_the_known_hosts() {
    let (server, _answer) = host_that_answers(BARE_DEBIAN);
    let with_key = |file| {
        let key = format!("host_key = file({:?})\nssh_port", server.files.path(file));
        Project::new(&server.config().replace("ssh_port", &key))
    };
    with_key("user_key.pub")
        .fails("cluster plan")
        .says(NOT_PINNED);
    server.files.write("known_hosts", "");
    with_key("host_key.pub").succeeds("cluster plan");
}

#[test]
fn plain_http_serves_only_what_is_pinned() {
    let checksum = "ab".repeat(32);
    let served = format!("{checksum}  program\n");
    let mirror = http::serve(move |exchange| exchange.respond(200, &[], &served));
    let (server, _answer) = host_that_answers(BARE_DEBIAN);
    let at = |version: &str| {
        let url = format!("http://127.0.0.1:{}", mirror.port);
        let settings =
            format!("release_url = \"{url}\"\nkubernetes_version = \"{version}\"\nnetwork");
        Project::new(&server.config().replace("network", &settings))
    };
    at("1.36.4").succeeds("cluster plan").never_says("checksum");

    let project = at("1.36.99");
    (project.fails("cluster plan")).says("no checksum is pinned for v1.36.99");
    project.succeeds("lock");
    let lock = project.read("stack.lock");
    assert!(lock.contains("v1.36.99/bin/linux/arm64/kubelet") && lock.contains(&checksum));
    project.succeeds("cluster plan").never_says("checksum");
}
