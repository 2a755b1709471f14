//! What a git address checks out: submodules, refs with two meanings, and git LFS.

use super::fixtures::*;

const ALLOW_FILES: &str = "[protocol \"file\"]\nallow = always\n";

/// Adds `inner` to `outer` as a submodule at `path`, with `url` as its address.
fn add_submodule(outer: &Repository, inner: &Repository, path: &str, url: &str) {
    let add = format!(
        "-c protocol.file.allow=always submodule add '{}' {path}",
        inner.root().display()
    );
    outer.tool("git", &add);
    outer.tool(
        "git",
        &format!("config --file .gitmodules submodule.{path}.url '{url}'"),
    );
}

fn files(address: &str) -> String {
    component("web", "manifests", &format!("files = [\"{address}\"]"))
}

#[test]
fn a_remote_base_leaves_out_its_submodules_if_it_says_so() {
    let (base, inner) = (Repository::new(), Repository::new());
    inner.release("v1");
    add_submodule(&base, &inner, "inner", &inner.url());
    base.write("base/kustomization.yaml", "resources: [map.yaml]")
        .write("base/map.yaml", config_map("a", "from the base"));
    base.release("v1");
    let team = Team::new(&component("web", "kustomize", "path = \"live\""));
    team.home.write(".gitconfig", ALLOW_FILES);
    let refer = |option: &str| {
        let resources = format!("resources: ['{}//base?ref=v1{option}']", base.url());
        team.write("live/kustomization.yaml", resources);
    };
    // An older release took no notice of the option, and pinned the same.
    refer("");
    team.succeeds("lock");
    refer("&submodules=false");
    assert_eq!(team.values(""), ["from the base"]);

    drop(inner);
    team.empty_the_cache();
    team.succeeds("lock --upgrade");
    team.empty_the_cache();
    assert_eq!(team.values(""), ["from the base"]);
    std::fs::remove_file(team.path("stack.lock")).unwrap();
    assert_eq!(team.values(""), ["from the base"]);
    refer("&submodules=true");
    team.fails("component render-manifest").says("cannot fetch");
}

#[test]
fn a_nested_submodules_relative_url_starts_at_the_submodule_that_holds_it() {
    let [top, middle, inner] = [(); 3].map(|()| Repository::new());
    let server = Team::new("");
    let publish = |repository: &Repository, path: &str| {
        repository.release("v1");
        server.tool(
            "git",
            &format!("clone --bare '{}' {path}", repository.root().display()),
        );
    };
    inner.write("map.yaml", config_map("a", "from within"));
    publish(&inner, "theirs/inner.git");
    add_submodule(&middle, &inner, "inner", "../inner.git");
    publish(&middle, "theirs/middle.git");
    add_submodule(&top, &middle, "middle", "../../theirs/middle.git");
    publish(&top, "ours/top.git");
    let url = reqwest::Url::from_file_path(server.path("ours/top.git")).unwrap();
    let team = Team::new(&files(&format!("git::{url}//middle/inner/map.yaml?ref=v1")));
    team.home.write(".gitconfig", ALLOW_FILES);
    assert_eq!(team.values(""), ["from within"]);
}

#[test]
fn a_ref_that_is_both_a_branch_and_a_tag_is_refused() {
    let repository = Repository::new();
    repository.write("map.yaml", config_map("a", "tag"));
    repository.release("stable");
    repository.write("map.yaml", config_map("a", "branch"));
    repository.release("v2");
    repository.tool("git", "branch stable");
    let team = Team::new(&files(&repository.address("map.yaml", "stable")));
    for command in ["component render-manifest", "lock"] {
        team.fails(command)
            .says("`stable` is both a branch and a tag")
            .says("?ref=refs/heads/stable");
    }
    for (reference, value) in [("refs/heads/stable", "branch"), ("refs/tags/stable", "tag")] {
        team.configure(&files(&repository.address("map.yaml", reference)));
        assert_eq!(team.values(""), [value]);
    }
}

#[test]
fn a_git_lfs_pointer_is_refused_where_it_is_used() {
    let repository = Repository::new();
    let pointer = format!(
        "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 12345\n",
        "4d".repeat(32)
    );
    let generator = "configMapGenerator: [{name: a, files: [large.bin]}]";
    write_chart(
        &repository,
        "app",
        "1.0.0",
        "{{ .Files.Get \"large.bin\" | b64enc }}",
        "",
    );
    repository
        .write("map.yaml", config_map("a", "small"))
        .write("live/kustomization.yaml", generator)
        .write("live/large.bin", &pointer)
        .write("app/large.bin", &pointer);
    repository.release("v1");
    let team = Team::new(&files(&repository.address("map.yaml", "v1")));
    assert_eq!(team.values(""), ["small"]);
    team.write("own/kustomization.yaml", generator)
        .write("own/large.bin", &pointer);
    for (source, key, place) in [
        ("kustomize", "path", repository.address("live", "v1")),
        ("kustomize", "path", "own".to_owned()),
        ("helm", "chart", repository.address("app", "v1")),
    ] {
        team.configure(&component("web", source, &format!("{key} = \"{place}\"")));
        team.fails("component render-manifest")
            .says("large.bin is a git LFS pointer")
            .says("git lfs install");
    }
}
