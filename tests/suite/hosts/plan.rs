//! Which steps a config and the hosts' facts lead to, and in what order.

use serde_json::json;
use stackctl::kubeadm::facts::Phase;
use stackctl::kubeadm::{Action, HostsPlan};

use super::world::{World, config, outline, spec};

const BRIDGE: &str = "network = \"bridge\"";
const BALANCED: &str = "api_endpoint = \"api.example.com\"";

fn at_version(version: &str) -> String {
    config(
        &[1, 2, 3],
        &[4, 5],
        &format!("{BALANCED}\nkubernetes_version = \"{version}\""),
    )
}

fn details(plan: &HostsPlan, host: &str) -> Vec<String> {
    let steps = plan.steps.iter().filter(|step| step.host == host);
    steps.flat_map(|step| plan.describe(step)).collect()
}

#[test]
fn bare_hosts_become_a_cluster_and_then_need_nothing() {
    let config = config(&[1], &[2], BRIDGE);
    assert_eq!(
        World::bare().steps(&config),
        "Prepare cp-1 node-2, Initialize cp-1, DailySnapshots cp-1, Join node-2, Label cp-1 node-2, Route cp-1 node-2, \
         Certify cp-1 node-2, AwaitReady cp-1 node-2"
    );
    assert_eq!(World::running(&config).steps(&config), "");
}

#[test]
fn nodes_are_awaited_only_once_a_catalog_network_is_installed() {
    assert!(
        !World::bare()
            .steps(&config(&[1], &[2], ""))
            .contains("AwaitReady")
    );
    assert_eq!(
        World::running(&config(&[1], &[2], "")).steps(&config(&[1], &[2, 3], "")),
        "Prepare node-3, Join node-3, Label node-3, Certify node-3, AwaitReady node-3"
    );
}

#[test]
fn a_new_worker_is_ready_before_the_old_one_is_drained() {
    let plan = World::running(&config(&[1], &[2], BRIDGE))
        .plan(&config(&[1], &[3], BRIDGE))
        .unwrap();
    assert_eq!(
        outline(&plan),
        "Prepare node-3, Join node-3, Label node-3, Route cp-1 node-3, Certify node-3, AwaitReady node-3, \
         Remove node-2, Route cp-1 node-3"
    );
    assert_eq!(
        details(&plan, "node-2"),
        ["drain it", "reset it, and delete its node"]
    );
    assert_eq!(outline(&plan.removals()), "Remove node-2");
}

#[test]
fn a_dead_controller_leaves_etcd_before_its_successor_joins() {
    let mut world = World::running(&config(&[1, 2, 3], &[], BALANCED));
    world.unplug(1);
    let plan = world.plan(&config(&[2, 3, 4], &[], BALANCED)).unwrap();
    assert!(
        outline(&plan).starts_with("Remove cp-1, Prepare cp-4, Join cp-4"),
        "{}",
        outline(&plan)
    );
    assert_eq!(
        details(&plan, "cp-1"),
        [
            "take it out of etcd",
            "delete its node without a reset: No route to host"
        ]
    );
}

#[test]
fn a_reinstalled_machine_is_forgotten_and_joins_again() {
    let config = config(&[1], &[2], "");
    let mut world = World::running(&config);
    world.reinstall(2);
    assert!(
        world
            .steps(&config)
            .starts_with("Remove node-2, Prepare node-2, Join node-2")
    );
}

#[test]
fn a_renamed_host_leaves_under_its_old_name_and_gets_its_programs_again() {
    let before = config(&[1], &[2], "");
    let plan = World::running(&before)
        .plan(&before.replace("node-2", "web"))
        .unwrap();
    assert!(outline(&plan).starts_with("Remove node-2, Prepare web, Join web"));
    assert_eq!(
        plan.steps[1].action,
        Action::Prepare {
            installs_programs: true
        }
    );
}

#[test]
fn a_machine_that_took_over_a_dropped_hosts_address_is_not_reset() {
    let mut world = World::running(&config(&[1], &[2], ""));
    world.set_ready("node-2", "Unknown");
    world.machine(2).identity.as_mut().unwrap().cluster = "production".into();
    let plan = world.plan(&config(&[1], &[], "")).unwrap();
    let forgotten =
        "delete its node without a reset: the machine at its address is no longer that host";
    assert_eq!(details(&plan, "node-2"), [forgotten]);
}

#[test]
fn a_new_login_for_the_same_machine_only_updates_the_record() {
    let before = config(&[1], &[2], "");
    let after = before
        .replace("\"192.0.2.2\"", "\"192.0.2.2\"\nssh_port = 2222\n")
        .replace("{ address", "{\naddress");
    let after = after.replace("\"192.0.2.1\"", "\"192.0.2.1\"\n");
    assert_eq!(World::running(&before).steps(&after), "Record cp-1");
}

#[test]
fn an_interrupted_join_starts_again() {
    let config = config(&[1], &[2], "");
    let mut world = World::running(&config);
    world.machine(2).phase = Phase::Joining;
    assert!(
        world
            .steps(&config)
            .starts_with("Remove node-2, Prepare node-2, Join node-2")
    );
    world.nodes.remove("node-2");
    assert!(world.steps(&config).starts_with("Join node-2"));
}

#[test]
fn a_controller_that_was_taken_out_of_etcd_joins_again() {
    let config = config(&[1, 2, 3], &[], BALANCED);
    let mut world = World::running(&config);
    world.machine(1).etcd_members.pop();
    assert!(
        world
            .steps(&config)
            .starts_with("Remove cp-3, Prepare cp-3, Join cp-3")
    );
}

#[test]
fn an_upgrade_saves_etcd_then_takes_controllers_then_workers() {
    let plan = World::running(&at_version("1.33.4"))
        .plan(&at_version("1.34.3"))
        .unwrap();
    assert_eq!(
        outline(&plan),
        "Prepare cp-1 cp-2 cp-3 node-4 node-5, PullImages cp-1 cp-2 cp-3 node-4 node-5, Snapshot cp-3, \
         Upgrade cp-1 cp-2 cp-3 node-4 node-5"
    );
    let leading = plan
        .steps
        .iter()
        .filter(|step| matches!(step.action, Action::Upgrade { leads: true, .. }));
    assert_eq!(leading.map(|step| &step.host).collect::<Vec<_>>(), ["cp-1"]);
    assert!(!plan.steps.last().unwrap().action.is_concurrent());
}

#[test]
fn an_interrupted_upgrade_continues_even_if_the_version_is_left_out() {
    let mut world = World::running(&at_version("1.33.4"));
    let left_out = at_version("1.33.4").replace("\"1.33.4\"", "null");
    assert_eq!(world.steps(&left_out), "");

    world.machine(1).configured.as_mut().unwrap().version = "1.34.3".parse().unwrap();
    let plan = world.plan(&left_out).unwrap();
    assert!(outline(&plan).ends_with("Upgrade cp-2 cp-3 node-4 node-5"));
    assert!(
        !plan
            .steps
            .iter()
            .any(|step| matches!(step.action, Action::Upgrade { leads: true, .. }))
    );
}

#[test]
fn changed_settings_reach_only_the_hosts_that_they_affect() {
    let world = World::running(&config(&[1], &[2], ""));
    let login = "oidc_issuer_url = \"https://login.example.com\"";
    assert_eq!(
        world.steps(&config(&[1], &[2], login)),
        "Publish cp-1, Reconfigure cp-1"
    );
    let kubelet = "kubeadm_patches = { KubeletConfiguration = { maxPods = 50 } }";
    assert_eq!(
        world.steps(&config(&[1], &[2], kubelet)),
        "Publish cp-1, Reconfigure cp-1 node-2"
    );
}

#[test]
fn only_stackctls_own_labels_taints_and_cordon_are_removed() {
    let plain = config(&[1], &[2], "");
    let marks = "\"general\" {\nlabels = { tier = \"web\" }\ntaints = { gpu = \"yes:NoSchedule\" }";
    let mut world = World::running(&plain.replace("\"general\" {", marks));
    let node = world.nodes.get_mut("node-2").unwrap();
    node["metadata"]["labels"]["theirs"] = json!("kept");
    node["spec"]["unschedulable"] = json!(true);
    let theirs = json!({"key": "theirs", "value": "", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z"});
    node["spec"]["taints"]
        .as_array_mut()
        .unwrap()
        .push(theirs.clone());

    let plan = world.plan(&plain).unwrap();
    assert_eq!(
        details(&plan, "node-2"),
        [
            "remove the label tier",
            "remove the taint gpu=yes:NoSchedule"
        ]
    );
    let layout = plan.layout.unwrap();
    let relabelling = world.typed_nodes()["node-2"]
        .relabel(&layout.spec, &layout.machines[1].host)
        .unwrap();
    assert_eq!(relabelling.patch["spec"]["taints"], json!([theirs]));
}

#[test]
fn a_host_that_is_listed_again_after_a_failed_drain_is_uncordoned() {
    let config = config(&[1], &[2], "");
    let mut world = World::running(&config);
    let cordon = world.typed_nodes()["node-2"].cordon().unwrap();
    json_patch::merge(world.nodes.get_mut("node-2").unwrap(), &cordon);
    assert_eq!(world.steps(&config), "Uncordon node-2");
}

#[test]
fn destroy_resets_dropped_hosts_too_and_the_listed_controllers_last() {
    let mut world = World::running(&config(&[1, 2], &[3, 4, 5], BALANCED));
    world.unplug(5);
    world.machine(6).traces.push("/var/lib/k0s".into());
    let spec = spec(&config(&[1], &[3, 6], BALANCED));
    let plan = HostsPlan::destroy(&spec, &world.survey(&spec)).unwrap();
    assert_eq!(outline(&plan), "Reset node-4 node-3 cp-2 cp-1");
    assert!(
        plan.warnings[0]
            .message
            .contains("node-6 (192.0.2.6) is part of another cluster")
    );
    assert!(
        plan.warnings[1]
            .message
            .contains("node-5 (192.0.2.5) is no longer listed, and is not reset")
    );
}

#[test]
fn controllers_that_run_the_workloads_also_serve_load_balancers() {
    let label = "node.kubernetes.io/exclude-from-external-load-balancers";
    let changes = |config: &str| {
        let mut world = World::running(config);
        world.nodes.get_mut("cp-1").unwrap()["metadata"]["labels"][label] = json!("");
        details(&world.plan(config).unwrap(), "cp-1")
    };
    let with_pool = config(&[1], &[], "");
    assert_eq!(changes(&with_pool), [""; 0]);
    let without = with_pool.replace("worker_pool \"general\" {\n}", "");
    assert_eq!(changes(&without), [format!("remove the label {label}")]);
}
