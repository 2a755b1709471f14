//! The plans for a virtual address, a host that is down, and a restore, on made-up machines.

use std::collections::BTreeMap;

use stackctl::kubeadm::extras::Extra;
use stackctl::kubeadm::facts::Phase;
use stackctl::kubeadm::{Backup, HostsPlan, configuration};

use super::world::{World, config, outline, spec};

const VIRTUAL: &str = "virtual_ip = \"192.0.2.100\"";

fn backup_of(config: &str) -> Backup {
    let layout = World::running(config).layout(config);
    Backup {
        files: BTreeMap::new(),
        authority: String::new(),
        source: Some(layout.identity(&layout.machines[0])),
        record: Some(layout.record()),
        version: Some(layout.version),
        time: None,
    }
}

/// The steps, or the refusal.
fn restore(world: &World, config: &str, backup: &Backup) -> String {
    let spec = spec(config);
    HostsPlan::restore(&spec, &world.survey(&spec), backup)
        .map_or_else(|it| it.to_string(), |it| outline(&it))
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

#[test]
fn no_controller_runs_keepalived_before_its_peers_know_of_it() {
    let three = config(&[1, 2, 3], &[], VIRTUAL);
    assert_has(
        &World::bare().steps(&three),
        "VirtualIp cp-1, Initialize cp-1, DailySnapshots cp-1, Join cp-2, VirtualIp cp-2, DailySnapshots cp-2, Join cp-3",
    );
    let world = World::running(&three);
    assert_eq!(world.steps(&three), "");
    let layout = world.layout(&three);
    assert_eq!(layout.api_endpoint, "192.0.2.100:6443");
    let files = Extra::VirtualIp
        .files(&layout, &layout.machines[1])
        .unwrap();
    assert_has(
        &files["/etc/stackctl/keepalived.conf"],
        "unicast_peer {\n    192.0.2.1\n    192.0.2.3\n  }",
    );

    let replaced = world.steps(&config(&[2, 3, 4], &[], VIRTUAL));
    assert_has(
        &replaced,
        "ReleaseVirtualIp cp-1, Prepare cp-4, VirtualIp cp-2 cp-3, Join cp-4, VirtualIp cp-4",
    );
    assert!(replaced.ends_with("Remove cp-1"));
}

#[test]
fn a_virtual_address_must_be_of_use_and_then_stays() {
    let one = |settings| config(&[1], &[], settings);
    World::bare().refuses(
        &one("virtual_ip = \"198.51.100.1\""),
        &["in its subnet 192.0.2.0/24"],
    );
    World::running(&one("")).refuses(&one(VIRTUAL), &["reach the API at 192.0.2.1"]);
    World::running(&one(VIRTUAL)).refuses(
        &one(""),
        &["`virtual_ip` cannot change from 192.0.2.100 to nothing"],
    );
    let mut world = World::bare();
    world.machine(1).system = "flatcar".into();
    world.machine(1).containerd = "2.2.0".parse().ok();
    world.refuses(&one(VIRTUAL), &["Flatcar has no keepalived"]);
}

#[test]
fn a_skipped_host_stays_in_the_cluster_and_counts_against_the_quorum() {
    let with = |controllers: &[u8], workers: &[u8], settings: &str| {
        config(controllers, workers, &format!("{VIRTUAL}\n{settings}"))
    };
    let mut world = World::running(&with(&[1, 2, 3], &[4], ""));
    world.unplug(4);
    let at = |version| format!("skip_hosts = [\"node-4\"]\nkubernetes_version = \"{version}\"");
    assert_eq!(world.steps(&with(&[1, 2, 3], &[4], &at("1.34.3"))), "");
    assert!(
        world
            .steps(&with(&[1, 2, 3], &[4], &at("1.35.0")))
            .ends_with("Upgrade cp-1 cp-2 cp-3")
    );
    world.nodes.get_mut("node-4").unwrap()["status"]["nodeInfo"]["kubeletVersion"] =
        "v1.33.4".into();
    world.refuses(
        &with(&[1, 2, 3], &[4], &at("1.35.0")),
        &["without the worker node-4"],
    );

    world.unplug(3);
    let skip = "skip_hosts = [\"cp-3\", \"node-4\"]";
    assert_eq!(world.steps(&with(&[1, 2, 3], &[4], skip)), "");
    assert_has(
        &world.steps(&with(&[1, 2, 3], &[4, 5], skip)),
        "Join node-5",
    );
    let login = format!("{skip}\noidc_issuer_url = \"https://login.example.com\"");
    world.refuses(
        &with(&[1, 2, 3], &[4], &login),
        &["restarting cp-1 is refused, as etcd would lose its quorum"],
    );
    World::bare().refuses(
        &with(&[1, 2, 3], &[4], skip),
        &["the skipped controller cp-3 may have the cluster"],
    );
}

#[test]
fn the_advice_on_a_silent_host_fits_what_the_others_show() {
    let config = config(&[1], &[2], "");
    let advice = |mut world: World, host| {
        world.cut_ssh(host);
        let error = world.plan(&config).err().unwrap();
        let errors = stackctl::diagnostic::Diagnostics::from_error(&error);
        errors
            .iter()
            .flat_map(|it| it.help.clone())
            .collect::<String>()
    };
    assert_eq!(
        advice(World::bare(), 1),
        "check that it runs, and its address and SSH login"
    );
    assert!(advice(World::running(&config), 1).starts_with("start it; if it is lost"));
    assert_has(&advice(World::running(&config), 2), "delete its block");
}

#[test]
fn a_half_joined_controller_is_taken_out_while_no_api_is_ready() {
    let mut world = World::running(&config(&[1, 2], &[3], "api_endpoint = \"api.example.com\""));
    world.machine(2).phase = Phase::Joining;
    world.nodes.clear();
    let spec = spec(&config(&[1], &[3, 4], "api_endpoint = \"api.example.com\""));
    let mut survey = world.survey(&spec);
    survey.api_is_down = true;
    assert_eq!(
        outline(&HostsPlan::converge(&spec, &survey).unwrap()),
        "Remove cp-2"
    );
}

#[test]
fn a_restore_stops_every_old_controller_before_it_starts_one() {
    let before = config(&[1, 2, 3], &[4], VIRTUAL);
    let (mut world, backup) = (World::running(&before), backup_of(&before));
    assert_has(
        &restore(&world, &before, &backup),
        "StageBackup cp-1, StandDown cp-1 cp-2 cp-3, Restore cp-1, Join cp-2 cp-3, Reconnect node-4",
    );
    let fewer = config(&[1, 2, 5], &[4], VIRTUAL);
    assert_has(&restore(&world, &fewer, &backup), "cp-3 still answers");
    let demoted = config(&[1, 2, 5], &[3, 4], VIRTUAL);
    assert_has(&restore(&world, &demoted, &backup), "node-3 still answers");
    let protected = config(&[1, 2, 3], &[4], &format!("{VIRTUAL}\nprotect = true"));
    assert_has(&restore(&world, &protected, &backup), "is protected");
    world.unplug(3);
    assert_has(
        &restore(&world, &fewer, &backup),
        "StandDown cp-1 cp-2, VirtualIp cp-2 cp-1, Restore cp-1",
    );
}

#[test]
fn a_restore_keeps_the_address_and_a_version_that_the_workers_can_use() {
    let before = config(&[2], &[4], "");
    let (mut world, backup) = (World::running(&before), backup_of(&before));
    world.reinstall(2);
    let with = |controllers: &[u8], settings: &str| {
        restore(&world, &config(controllers, &[4], settings), &backup)
    };
    assert_has(
        &with(&[1], ""),
        "the cluster's API is at 192.0.2.2, and no controller has that address",
    );
    assert_has(
        &with(&[1], "virtual_ip = \"192.0.2.2\""),
        "VirtualIp cp-1, Restore cp-1",
    );
    assert_has(
        &with(&[1, 2], "api_endpoint = \"192.0.2.2\""),
        "Restore cp-2",
    );
    assert_has(
        &with(&[2], "pod_cidr = \"10.8.0.0/16\""),
        "`pod_cidr` cannot change",
    );
    assert_has(
        &with(&[2], "kubernetes_version = \"1.33.4\""),
        "the backup or a worker has 1.34.3",
    );
    assert_has(
        &with(&[2], "kubernetes_version = \"1.36.0\""),
        "the backup is of 1.34.3",
    );
}

#[test]
fn clocks_and_a_kept_containerd_are_checked() {
    let config = config(&[1], &[2, 3], "containerd_version = \"installed\"");
    let warnings = |world: &World| -> Vec<_> {
        let plan = world.plan(&config).unwrap();
        plan.warnings.into_iter().map(|it| it.message).collect()
    };
    let mut world = World::bare();
    for (host, version) in [(1, "1.7.28"), (2, "1.6.20"), (3, "2.9.0")] {
        world.machine(host).containerd = version.parse().ok();
    }
    assert_eq!(
        warnings(&world),
        [
            "Kubernetes 1.34 has had no security fixes since 2026-10-27",
            "containerd 1.6.20 on node-2 is not among those that its makers test with Kubernetes 1.34",
            "containerd 1.7.28 on cp-1 has had no security fixes since 2026-09-30",
        ]
    );
    world.machine(3).seconds_ahead = 90;
    world.refuses(
        &config,
        &["the clock of node-3 is 90 seconds ahead of that of cp-1"],
    );
    let mut world = World::running(&config.replace("\"installed\"", "null"));
    world.machine(3).seconds_ahead = 90;
    assert_has(&warnings(&world)[0], "90 seconds ahead");
}

/// The digests are what release 0.1 wrote on hosts with this config.
#[test]
fn a_cluster_of_the_first_release_is_not_reconfigured() {
    let patches =
        "kubeadm_patches = { ClusterConfiguration = { encryptionAlgorithm = \"ECDSA-P256\" } }";
    let config = config(
        &[1],
        &[2],
        &format!("network = \"bridge\"\napi_endpoint = \"10.99.0.1\"\n{patches}"),
    );
    let mut layout = World::running(&config).layout(&config);
    assert_eq!(
        configuration::settings_digest(&layout, &layout.machines[0]).unwrap(),
        "e466a80872ccd191937ff9406177172ef937b9cdedf62e6319fca648b8caccb2"
    );
    layout.machines[1].private_address = "10.99.0.2".parse().unwrap();
    assert_eq!(
        stackctl::kubeadm::files::preparation_digest(&layout, &layout.machines[1]).unwrap(),
        "cd7cd0cd6fd23074b2d43caa333cbb4f07ccb4553b51d2103b2325af334e638c"
    );
}
