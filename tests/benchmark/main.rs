//! stackctl beside kubectl, helmfile and Terraform, on real control planes. docs/performance.md has the method.
//!
//!     cargo bench [-- GROUP...]     RUNS=N sets how often each case runs

#![expect(
    clippy::print_stdout,
    clippy::print_stderr,
    reason = "it prints its tables"
)]

#[expect(unused, reason = "shared with the test suite")]
#[path = "../suite/editing/editor.rs"]
mod editor;
mod results;
mod stage;
// The suite's helpers, of which this needs a few.
#[expect(unused, reason = "shared with the test suite")]
#[path = "../suite/support/mod.rs"]
mod support;
mod typing;
mod work;

use std::time::Duration;

use results::Results;
use stage::Stage;
use support::{Project, programs};
use work::Form;

const COMPONENTS: usize = 50;
const HELM_PROVIDER_VERSION: &str = "3.1.2";
const APPLY: &str = "stackctl cluster apply --confirm";
const PLAN: &str = "stackctl cluster plan --detailed-exitcode";
const KUBECTL_APPLY: &str = "kubectl apply --server-side -f manifests";
const KUBECTL_DIFF: &str = "kubectl diff --server-side -f manifests";
const KUBECTL_OVERLAY: &str = "kubectl apply --server-side -k overlays";
const HELMFILE: &str = "helmfile sync";
const TERRAFORM: &str = "tofu apply -auto-approve";
const CURL: &str = "curl --parallel --parallel-immediate --parallel-max 16 --fail-early -K writes";

type Group = (&'static str, fn(&mut Results));

const GROUPS: &[Group] = &[
    ("manifests", manifests),
    ("halves", halves),
    ("checks", checks),
    ("charts", charts),
    ("terraform", terraform),
    ("modules", modules),
    ("fleet", fleet),
    ("overlays", overlays),
    ("scale", scale),
    ("crowded", crowded),
    ("distant", distant),
    ("units", units),
    ("local", local),
    ("typing", typing::typing),
];

fn main() {
    let chosen: Vec<_> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    let runs = std::env::var("RUNS").map_or(3, |runs| runs.parse().expect("RUNS is a number"));
    let mut results = Results::default();
    for (_, group) in GROUPS
        .iter()
        .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name))
    {
        (0..runs).for_each(|_| group(&mut results));
    }
    results.print_times();
    println!();
    results.print_profile();
    println!();
    results.print_answers();
}

fn manifests(results: &mut Results) {
    for (apply, plan) in [(APPLY, PLAN), (KUBECTL_APPLY, KUBECTL_DIFF)] {
        let (stage, project) = (Stage::fresh(), work::project(Form::Manifests, COMPONENTS));
        results.measure("manifests, first apply", &stage, &project, apply);
        stage.settle();
        results.measure("manifests, nothing changed", &stage, &project, apply);
        let clone = work::project(Form::Manifests, COMPONENTS);
        results.measure(
            "plan, nothing changed, from a fresh clone",
            &stage,
            &clone,
            plan,
        );
        project.write(
            "manifests/c25.yaml",
            work::yaml(&work::objects("c25", "second")),
        );
        results.measure("manifests, one object changed", &stage, &project, apply);
    }
}

/// The two halves of a first apply: the dry runs, and the writes with nothing around them.
fn halves(results: &mut Results) {
    let (stage, project) = (Stage::fresh(), work::project(Form::Manifests, COMPONENTS));
    results.measure(
        "manifests, first plan",
        &stage,
        &project,
        "stackctl cluster plan",
    );
    let (server, pki) = (stage.server(), stage.pki());
    project.write("writes", work::curl_config(COMPONENTS, &server, &pki));
    results.measure("manifests, the writes alone", &stage, &project, CURL);
}

/// A Deployment with no replicas needs no check of its pods, so the difference is what the checks cost.
fn checks(results: &mut Results) {
    let (stage, project) = (Stage::fresh(), work::project(Form::Manifests, COMPONENTS));
    let plan = "stackctl cluster plan";
    stage.time(&project, plan);
    results.measure("first plan, no pods", &stage, &project, plan);
    for file in (0..COMPONENTS).map(|index| format!("manifests/c{index}.yaml")) {
        let with_pods = project.read(&file).replace("replicas: 0", "replicas: 1");
        assert_ne!(with_pods, project.read(&file));
        project.write(&file, with_pods);
    }
    results.measure("first plan, 200 distinct pods", &stage, &project, plan);
}

fn charts(results: &mut Results) {
    for apply in [APPLY, HELMFILE] {
        let (stage, project) = (Stage::fresh(), work::project(Form::Charts, COMPONENTS));
        results.measure("charts, first apply", &stage, &project, apply);
        stage.settle();
        results.measure("charts, nothing changed", &stage, &project, apply);
    }
}

fn modules(results: &mut Results) {
    let (stage, project) = (Stage::fresh(), work::modules(5, 4));
    let apply = "terragrunt run --all --non-interactive apply";
    let plan = "terragrunt run --all --non-interactive plan";
    for (apply, plan) in [(APPLY, PLAN), (apply, plan)] {
        results.measure("modules, first apply", &stage, &project, apply);
        // Each tool has then initialised all that its plan needs.
        stage.time(&project, plan);
        stage.settle();
        results.measure("modules, plan with nothing changed", &stage, &project, plan);
    }
}

fn units(results: &mut Results) {
    let stage = Stage::without_cluster();
    for (case, length) in [
        ("validate, 100 modules", 20),
        ("validate, 1,000 modules", 200),
    ] {
        results.measure(case, &stage, &work::modules(5, length), "stackctl validate");
    }
}

/// The peer that also keeps state, and so need not install the charts again.
fn terraform(results: &mut Results) {
    let (stage, project) = (Stage::fresh(), work::project(Form::Charts, COMPONENTS));
    let provider = programs::package("terraform-provider-helm", HELM_PROVIDER_VERSION);
    std::os::unix::fs::symlink(provider.join("plugins"), project.path("plugins")).unwrap();
    stage.time(&project, "tofu init -plugin-dir plugins");
    for case in ["charts, first apply", "charts, nothing changed"] {
        results.measure(case, &stage, &project, TERRAFORM);
        stage.settle();
    }
}

fn fleet(results: &mut Results) {
    for clusters in [10, 100] {
        let (stage, project) = (Stage::fresh(), work::tenants(clusters, 30));
        let apply = "stackctl cluster apply --all-clusters --confirm";
        stage.time(&project, apply);
        stage.settle();
        let case = format!("{clusters} clusters of 30 components, nothing changed");
        results.measure(&case, &stage, &project, apply);
    }
}

fn overlays(results: &mut Results) {
    for apply in [APPLY, KUBECTL_OVERLAY] {
        let (stage, project) = (Stage::fresh(), work::project(Form::Overlays, COMPONENTS));
        results.measure("overlays, first apply", &stage, &project, apply);
        stage.settle();
        results.measure("overlays, nothing changed", &stage, &project, apply);
        // Builds are cached by their folder, so here all are made again.
        let clone = work::project(Form::Overlays, COMPONENTS);
        results.measure(
            "overlays, nothing changed, from a fresh clone",
            &stage,
            &clone,
            apply,
        );
    }
}

fn scale(results: &mut Results) {
    let (stage, project) = (
        Stage::fresh(),
        work::project(Form::Manifests, 10 * COMPONENTS),
    );
    let objects = 10 * COMPONENTS * work::OBJECTS_EACH;
    results.measure(
        &format!("{objects} objects, first apply"),
        &stage,
        &project,
        APPLY,
    );
    (0..3).for_each(|_| stage.settle());
    results.measure(
        &format!("{objects} objects, nothing changed"),
        &stage,
        &project,
        APPLY,
    );
}

fn crowded(results: &mut Results) {
    let stage = Stage::fresh();
    stage.add_foreign_objects(20_000);
    let project = work::project(Form::Manifests, COMPONENTS);
    results.measure(
        "among 20,000 foreign objects, first apply",
        &stage,
        &project,
        APPLY,
    );
    stage.settle();
    for apply in [APPLY, KUBECTL_APPLY] {
        results.measure(
            "among 20,000 foreign objects, nothing changed",
            &stage,
            &project,
            apply,
        );
    }
}

fn distant(results: &mut Results) {
    let stage = Stage::fresh().behind_delay(Duration::from_millis(50));
    let project = work::project(Form::Manifests, COMPONENTS);
    results.measure("50 ms away, first apply", &stage, &project, APPLY);
    stage.settle();
    for apply in [APPLY, KUBECTL_APPLY] {
        results.measure("50 ms away, nothing changed", &stage, &project, apply);
    }
}

fn local(results: &mut Results) {
    let (stage, quickstart) = (Stage::without_cluster(), Project::empty());
    results.measure(
        "validate, 100 clusters of 30 components",
        &stage,
        &work::fleet(100, 30),
        "stackctl validate",
    );
    quickstart.copy_from(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/quickstart").as_ref());
    results.measure(
        "the quickstart on `local`, first apply",
        &stage,
        &quickstart,
        APPLY,
    );
    stage.settle();
    results.measure(
        "the quickstart on `local`, nothing changed",
        &stage,
        &quickstart,
        APPLY,
    );
}
