//! `stackctl tools install`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::Value;

use super::script;
use crate::support::{Outcome, Project, programs};

/// A machine with an empty cache, whose PATH holds only the named programs.
fn machine(on_path: &[&str]) -> Project {
    let project = Project::empty();
    project.write("bin/.keep", "");
    for name in on_path {
        symlink(programs::program(name), project.path("bin").join(name)).unwrap();
    }
    project
}

fn install(project: &Project, flags: &str) -> Command {
    let mut command = project.command(&format!("tools install {flags}"));
    command
        .env("PATH", project.path("bin"))
        .env("STACKCTL_CACHE_DIR", project.path("the cache"));
    command
}

fn tool<'a>(listing: &'a Value, name: &str) -> &'a Value {
    let mut tools = listing["tools"].as_array().unwrap().iter();
    tools.find(|tool| tool["name"] == name).unwrap()
}

#[test]
fn asks_once_for_all_that_is_missing_or_unsuitable() {
    let project = machine(&["tofu", "kubectl"]);
    script(&project, "helm", "echo v3.19.0");
    Outcome::of(&mut install(&project, ""))
        .exits(1)
        .says("etcd 3.4.16, go-sops 3.13.1, kubernetes-helm 4.2.0, kubernetes-server 1.34.3")
        .says("--confirm")
        .never_says("opentofu")
        .never_says("kubernetes-client");
    assert!(!project.path("the cache/packages").exists());
}

#[test]
fn two_runs_share_one_install_and_replace_what_a_killed_one_left() {
    let present = [
        "tofu",
        "helm",
        "kustomize",
        "sops",
        "age",
        "kubectl",
        "etcd",
    ];
    let project = machine(&[&present[..], &["kube-apiserver", "kube-controller-manager"]].concat());
    let half_installed = "the cache/packages/terraform-provider-tls-4.3.0/plugins/remains";
    project.write(half_installed, "");
    let mut command = install(&project, "--confirm --output json");
    let inherited = std::env::var("PATH").unwrap();
    command.env(
        "PATH",
        format!("{}:{inherited}", project.path("bin").display()),
    );

    for run in [command.spawn().unwrap(), command.spawn().unwrap()] {
        let listing = Outcome::from(run.wait_with_output().unwrap())
            .exits(0)
            .json();
        assert_eq!(tool(&listing, "tofu")["source"], "Path");
        let provider = tool(&listing, "terraform-provider-tls");
        assert_eq!(provider["source"], "Cache");
        let mirror = std::path::Path::new(provider["path"].as_str().unwrap());
        assert!(
            mirror
                .join("registry.terraform.io/hashicorp/tls/4.3.0")
                .is_dir()
        );
    }
    assert!(!project.path(half_installed).exists());
    // Nothing is missing now, so there is nothing to confirm.
    Outcome::of(&mut install(&project, ""))
        .exits(0)
        .says("1.11.5");
}

#[test]
fn a_failed_install_says_why_and_counts_for_nothing() {
    let project = machine(&[]);
    script(&project, "conda", "echo \"no route for $*\" >&2; exit 1");
    Outcome::of(&mut install(&project, "--confirm"))
        .exits(1)
        .says("cannot install age 1.3.1")
        .says("--override-channels --channel conda-forge");
    Outcome::of(&mut install(&project, ""))
        .exits(1)
        .says("age 1.3.1");
}

#[test]
fn a_micromamba_with_the_wrong_checksum_is_never_run() {
    let project = machine(&[]);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/release", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        let (mut connection, _) = listener.accept().unwrap();
        let lines = BufReader::new(&connection).lines().map(Result::unwrap);
        let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let response = "HTTP/1.1 200 OK\r\ncontent-length: 10\r\n\r\n#!/bin/sh\n";
        connection.write_all(response.as_bytes()).unwrap();
        request
    });
    Outcome::of(install(&project, "--confirm").env("STACKCTL_MICROMAMBA_URL", url))
        .exits(1)
        .says("SHA-256");
    assert!(server.join().unwrap()[0].starts_with("GET /release/micromamba-"));
    assert!(!project.path("the cache/micromamba").exists());
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn a_package_with_another_checksum_than_the_pinned_one_is_not_used() {
    let project = machine(&[]);
    // Its last two arguments are the folder, and NAME=VERSION=BUILD.
    let installer = r#"PATH=/usr/bin:/bin; shift $(($# - 2)); mkdir -p "$1/conda-meta"
        echo '{"sha256": "00"}' >"$1/conda-meta/$(echo "$2" | tr = -).json""#;
    script(&project, "conda", installer);
    for _ in 0..2 {
        Outcome::of(&mut install(&project, "--confirm"))
            .exits(1)
            .says("age 1.3.1 has the SHA-256 \"00\"");
    }
}
