//! Which versions hosts get and keep, on made-up machines.

use stackctl::kubeadm::configuration;

use super::world::{World, config};
use crate::support::Project;

const LOGIN: &str = "oidc_issuer_url = \"https://login.example.com\"";

/// As the first releases left it: with Debian's containerd.
fn with_debians_runtime(config: &str) -> World {
    let mut world = World::running(config);
    for host in [1, 2] {
        world.machine(host).runtime.clear();
        world.machine(host).containerd = "1.6.20".parse().ok();
    }
    world
}

fn described(world: &World, config: &str) -> String {
    let plan = world.plan(config).unwrap();
    let lines = plan.steps.iter().flat_map(|it| plan.describe(it));
    let warnings = plan.warnings.iter().map(|it| it.message.clone());
    Vec::from_iter(lines.chain(warnings)).join("\n")
}

#[test]
fn every_system_but_flatcar_gets_the_same_runtime() {
    let runtime = "install containerd 2.3.4, runc 1.4.3 and the CNI plugins 1.9.1";
    for system in ["debian", "ubuntu", "rhel", "rocky", "almalinux", "flatcar"] {
        let mut world = World::bare();
        world.machine(1).system = system.into();
        world.machine(1).containerd = "1.7.28".parse().ok();
        let plan = described(&world, &config(&[1], &[], ""));
        assert_eq!(plan.contains(runtime), system != "flatcar", "{plan}");
        assert_eq!(plan.contains("nothing reboots cp-1"), system == "flatcar");
    }
}

#[test]
fn a_members_runtime_moves_only_with_an_upgrade_or_on_request() {
    let with = |settings| config(&[1], &[2], settings);
    let world = with_debians_runtime(&with(""));
    assert_eq!(world.steps(&with("")), "");
    let warnings = described(&world, &with(""));
    assert!(warnings.contains("containerd 1.6.20 on cp-1, node-2 is not among those"));
    assert!(warnings.contains("Kubernetes 1.34 has had no security fixes since 2026-10-27"));

    let upgrade = described(&world, &with("kubernetes_version = \"1.35.8\""));
    let swap = "swap its container runtime for containerd 2.3.4";
    assert_eq!(upgrade.matches(swap).count(), 2, "{upgrade}");
    assert!(!upgrade.contains("1.6.20"), "{upgrade}");
    assert_eq!(
        world.steps(&with("containerd_version = \"2.3.4\"")),
        "Prepare cp-1 node-2, SwapRuntime cp-1 node-2"
    );
}

#[test]
fn a_pair_that_cannot_start_is_refused() {
    let at = |version: &str| {
        let kept = "containerd_version = \"installed\"";
        config(
            &[1],
            &[],
            &format!("kubernetes_version = \"{version}\"\n{kept}"),
        )
    };
    let mut world = World::bare();
    world.refuses(&at("1.37.0"), &["it has no containerd of its own to keep"]);
    world.machine(1).containerd = "1.7.28".parse().ok();
    assert!(world.steps(&at("1.37.0")).contains("Initialize cp-1"));
    world.refuses(&at("1.38.0"), &["cannot start with containerd 1.7.28"]);
}

#[test]
fn oidc_groups_get_a_prefix_unless_the_cluster_has_been_using_none() {
    let has_prefix = |world: &World, settings: &str| {
        let layout = world.layout(&config(&[1], &[2], settings));
        let files = configuration::files(&layout, &layout.machines[0], &layout.version).unwrap();
        files.values().any(|it| it.contains("oidc-groups-prefix"))
    };
    assert!(has_prefix(&World::bare(), LOGIN));
    assert!(has_prefix(&World::running(&config(&[1], &[2], "")), LOGIN));

    let bare = format!("{LOGIN}\noidc_groups_prefix = \"\"");
    let mut world = World::running(&config(&[1], &[2], &bare));
    world.machine(1).record.as_mut().unwrap().oidc_groups_prefix = None;
    assert!(!has_prefix(&world, LOGIN));
    let plan = described(&world, &config(&[1], &[2], LOGIN));
    assert!(
        plan.contains("`system:masters`") && !plan.contains("restart"),
        "{plan}"
    );
}

#[test]
fn outdated_names_each_clusters_next_step_and_its_end_of_support() {
    let cloud = "cluster \"eks\" {\ncluster_name = \"cloud\"\nkubernetes_version = \"1.33\"\nworker_pool \"a\" {}\n}";
    let rack = config(&[1], &[], "network = \"bridge\"");
    let project = Project::new(&format!("{rack}{cloud}"));
    let listed = project.succeeds("outdated --output json").json();
    let row = |name: &str| {
        let mut rows = listed["clusters"].as_array().unwrap().iter();
        let row = rows.find(|it| it["name"] == name).unwrap();
        assert_eq!(row["supported"], false);
        ["current", "next", "endOfSupport"].map(|key| row[key].as_str().unwrap())
    };
    assert_eq!(row("rack"), ["1.34.3", "1.35.8", "2026-10-27"]);
    assert_eq!(row("cloud"), ["1.33", "1.34", "2026-07-29"]);
    project.succeeds("outdated").says("ended on 2026-10-27");
}
