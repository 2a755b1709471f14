//! The one test of every built-in platform, component and source.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use stackctl::catalog::{Catalog, Folder, Kind, Schema, index_page, visible_files};
use stackctl::secrets::Secrets;

use super::load;
use crate::support::Project;

const REGENERATE: &str = "run `UPDATE_REFERENCE=1 cargo test --test suite folders`";

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn every_example_loads_and_renders_in_todays_spelling() {
    let catalog = Catalog::new(&Secrets::default());
    for kind in [Kind::Platform, Kind::Component] {
        for folder in catalog.all(kind).unwrap() {
            eprintln!("{} {}", kind.noun(), folder.name);
            assert!(!folder.description.is_empty());
            assert_described(&folder.schema);
            check_example(&folder);
        }
    }
}

fn assert_described(schema: &Schema) {
    for setting in &schema.settings {
        assert!(!setting.description.is_empty(), "{}", setting.span);
    }
    for block in &schema.blocks {
        assert!(!block.description.is_empty(), "{}", block.name);
        assert_described(&block.schema);
    }
}

fn check_example(folder: &Folder) {
    let example = folder.example().expect("it has an example.hcl");
    let project = match example.lines().any(|line| line.starts_with("cluster ")) {
        true => Project::new(example),
        false => Project::new(&format!("cluster \"local\" {{\n{example}\n}}")),
    };
    for (path, source) in folder
        .files
        .iter()
        .filter(|(path, _)| path.starts_with("example/"))
    {
        project.write(path, &source.text);
    }
    let stack = load(&project);
    let spellings = stack
        .warnings
        .iter()
        .filter(|warning| warning.to_string().contains("stackctl migrate"));
    assert_eq!(spellings.count(), 0, "{}", stack.warnings);
    if folder.kind == Kind::Platform {
        let cluster = &stack.clusters[0];
        assert_eq!(cluster.platform.name, folder.name);
        let has_terraform = folder
            .files
            .keys()
            .any(|path| path.starts_with("terraform/"));
        let rendered = stackctl::terraform::root_module(cluster).unwrap();
        assert_eq!(
            rendered.keys().any(|path| path.ends_with(".tf")),
            has_terraform
        );
        return;
    }
    let mut components = stack
        .clusters
        .iter()
        .flat_map(|cluster| &cluster.components);
    let component = components.find(|component| component.source == folder.name);
    let component = component.expect("its example uses it");
    if folder.component.chart.is_some() {
        assert!(
            !component.awaits_outputs,
            "its example must not hide its templates behind outputs"
        );
        let values = &component.release.as_ref().unwrap().values;
        let has_values = folder
            .files
            .keys()
            .any(|path| path.starts_with("values.yaml"));
        assert!(has_values || values.is_empty());
        assert_eq!(component.version, folder.component.version);
    }
}

#[test]
fn the_reference_is_current() {
    let catalog = Catalog::new(&Secrets::default());
    let [platforms, components] =
        [Kind::Platform, Kind::Component].map(|kind| catalog.all(kind).unwrap());
    let reference = repository().join("docs/reference/settings");
    let mut pages: BTreeMap<PathBuf, String> = (platforms.iter().chain(&components))
        .map(|folder| (reference.join(folder.page_path()), folder.page()))
        .collect();
    pages.insert(
        reference.join("README.md"),
        index_page(&platforms, &components),
    );
    if std::env::var_os("UPDATE_REFERENCE").is_some() {
        stackctl::files::remove_if_present(&reference).unwrap();
        for (path, page) in &pages {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, page).unwrap();
        }
    }
    let mut present = visible_files(&reference, usize::MAX).unwrap();
    present.sort();
    assert_eq!(
        present,
        pages.keys().cloned().collect::<Vec<_>>(),
        "{REGENERATE}"
    );
    for (path, page) in &pages {
        let is_current = std::fs::read_to_string(path).unwrap() == *page;
        assert!(
            is_current,
            "{} is out of date: {REGENERATE}",
            path.display()
        );
    }
}

#[test]
fn the_catalog_command_lists_entries_and_their_settings() {
    let project = Project::empty();
    project
        .succeeds("component catalog")
        .says("cert-manager")
        .says("manifests");
    (project.succeeds("component catalog httpbin")).says("replicas (number, default: `1`)");
    let entry = &project.succeeds("component catalog app -o json").json()["components"][0];
    assert_eq!(entry["settings"][0]["allowed"][4], "CronJob");
    project
        .fails("component catalog htpbin")
        .says("did you mean `httpbin`?");
    project.fails("component catalog gangway").says("kubelogin");
}
