//! Nothing is destroyed that the plan did not name, and some things never are.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::{Server, eventually};

const WITH_EVERY_FLAG: &str = "cluster apply --confirm --allow-replace --prune --adopt";

fn annotated(mut object: Value, key: &str, value: &str) -> Value {
    object["metadata"]["annotations"][key] = value.into();
    object
}

fn stateful_set(replicas: u32, size: &str, policy: Value) -> Value {
    let mut set = deployment("db", Some(replicas));
    set["kind"] = "StatefulSet".into();
    let mut template = volume_claim("data");
    template["spec"]["resources"]["requests"]["storage"] = size.into();
    set["spec"]["volumeClaimTemplates"] = json!([template]);
    set["spec"]["podManagementPolicy"] = "Parallel".into();
    set["spec"]["persistentVolumeClaimRetentionPolicy"] = policy;
    set
}

fn await_owned_claims(server: &Server, count: usize) {
    for ordinal in 0..count {
        eventually("the claim has its owner", || {
            let claim = server.get(&format!("pvc/data-db-{ordinal}"));
            claim["metadata"]["ownerReferences"][0].is_object()
                && !server.get(&format!("pod/db-{ordinal}")).is_null()
        });
    }
}

#[test]
fn no_flag_replaces_what_is_never_pruned() {
    let server = Server::borrow();
    let widgets = Widgets::on(&server);
    let project = server.project(&manifests("app", "wait = false"));
    let mut frozen = annotated(config_map("kept", "1"), "helm.sh/resource-policy", "keep");
    frozen["immutable"] = true.into();
    let mut claim = volume_claim("data");
    claim["spec"]["storageClassName"] = "slow".into();
    let objects = [claim, frozen, widgets.definition(&["v1"], &["size"])];
    project.write("app.yaml", stream(&objects));
    project.succeeds(APPLY);
    let names = [
        "pvc/data",
        "configmap/kept",
        &format!("crd/{}", widgets.plural()),
    ];
    let uids = || names.map(|name| uid(&server, name));
    let before = uids();

    let edits = [
        json!({"spec": {"storageClassName": "fast"}}),
        json!({"data": {"value": "2"}}),
        json!({"spec": {"names": {"kind": "WidGet"}}}),
    ];
    for (index, edit) in edits.iter().enumerate() {
        let mut objects = objects.clone();
        json_patch::merge(&mut objects[index], edit);
        project.write("app.yaml", stream(&objects));
        project
            .fails(WITH_EVERY_FLAG)
            .says("no flag replaces")
            .says("kubectl delete");
    }
    assert_eq!(uids(), before);
}

#[test]
fn a_replaced_stateful_set_keeps_its_pods_and_claims_and_grows_those_that_can() {
    let server = Server::borrow();
    let project = server.project(&manifests("app", "wait = false"));
    let class = &server.namespace;
    let publish = |size, service: &str| {
        let mut set = stateful_set(2, size, json!({"whenDeleted": "Delete"}));
        set["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"] = class.as_str().into();
        set["spec"]["serviceName"] = service.into();
        let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": class}, "provisioner": "example.test/none", "allowVolumeExpansion": true});
        project.write("app.yaml", stream(&[class, set]));
    };
    publish("1Gi", "db");
    project.succeeds(APPLY);
    await_owned_claims(&server, 2);
    // Only a bound claim can grow.
    let claim = json!({"namespace": server.namespace, "name": "data-db-0"});
    let spec = json!({"storageClassName": class, "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "claimRef": claim, "csi": {"driver": "none.example.test", "volumeHandle": "one"}});
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": class}, "spec": spec});
    server.kubectl_with("create -f -", &volume.to_string());
    eventually("the claim is bound", || {
        server.get("pvc/data-db-0")["status"]["phase"] == "Bound"
    });
    let uids = |kind: &str| [0, 1].map(|ordinal| uid(&server, &format!("{kind}db-{ordinal}")));
    let (claims, pods, set) = (
        uids("pvc/data-"),
        uids("pod/"),
        uid(&server, "statefulset/db"),
    );

    publish("2Gi", "db");
    assert_eq!(
        planned(&project),
        [
            "app Replace StatefulSet/db",
            "app Update PersistentVolumeClaim/data-db-0"
        ]
    );
    project
        .succeeds(WITH_EVERY_FLAG)
        .says("data-db-1 stays at 1Gi");
    await_owned_claims(&server, 2);
    assert_ne!(uid(&server, "statefulset/db"), set);
    assert_eq!(
        (uids("pvc/data-"), uids("pod/")),
        (claims.clone(), pods.clone())
    );
    assert_eq!(
        server.get("pvc/data-db-0")["spec"]["resources"]["requests"]["storage"],
        "2Gi"
    );

    publish("2Gi", "other");
    project
        .succeeds(WITH_EVERY_FLAG)
        .says("its pods are made anew");
    await_owned_claims(&server, 2);
    assert_eq!(server.get("pod/db-0")["spec"]["subdomain"], "other");
    assert_eq!(uids("pvc/data-"), claims);
    assert_settled(&project);
}

#[test]
fn the_plan_names_the_claims_that_kubernetes_would_delete() {
    let server = Server::borrow();
    let project = server.project(&manifests("app", "wait = false\n protect = true"));
    let policy = json!({"whenDeleted": "Delete", "whenScaled": "Delete"});
    let set = |replicas| stateful_set(replicas, "1Gi", policy.clone());
    let other = config_map("other", "");
    project.write("app.yaml", stream(&[other.clone(), set(2)]));
    project.succeeds(APPLY);
    await_owned_claims(&server, 2);

    project.write("app.yaml", stream(&[other.clone(), set(1)]));
    assert_eq!(
        refused(&project),
        [
            "app Update StatefulSet/db",
            "app Delete PersistentVolumeClaim/data-db-1"
        ]
    );
    project.fails(WITH_EVERY_FLAG).says("protect = true");
    project.write("app.yaml", stream(&[other]));
    assert_eq!(
        refused(&project),
        [
            "app Delete StatefulSet/db",
            "app Delete PersistentVolumeClaim/data-db-0",
            "app Delete PersistentVolumeClaim/data-db-1"
        ]
    );
}

#[test]
fn a_component_that_renders_nothing_is_kept_as_a_removed_one_is() {
    let server = Server::borrow();
    let project = server.project(&both(""));
    publish_both(&project, |it| vec![config_map(it, "")]);
    project.succeeds(APPLY);
    publish_both(&project, |_| Vec::new());
    for command in [APPLY, "component apply plain chart --confirm"] {
        project
            .succeeds(command)
            .says("renders nothing")
            .says("add --prune");
        assert_eq!(server.names("configmaps"), ["chart", "plain"]);
    }
    project.succeeds(PRUNE);
    assert!(server.names("configmaps").is_empty());
    assert_settled(&project);
}

#[test]
fn every_tools_mark_against_pruning_is_honoured() {
    let server = Server::borrow();
    let project = server.project(&both(""));
    let marks = [
        ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
        (
            "argocd.argoproj.io/sync-options",
            "Validate=false, Prune=false",
        ),
        ("argocd.argoproj.io/sync-options", "Delete=false"),
        ("helm.sh/resource-policy", "Keep"),
        ("argocd.argoproj.io/sync-options", "Validate=false"),
    ];
    publish_both(&project, |it| {
        let marked = marks.iter().enumerate().map(|(index, (key, value))| {
            annotated(config_map(&format!("{it}-{index}"), ""), key, value)
        });
        marked.chain([config_map(it, "")]).collect()
    });
    project.succeeds(APPLY);
    publish_both(&project, |it| vec![config_map(it, "")]);
    assert_eq!(
        planned(&project),
        [
            "plain Delete ConfigMap/plain-4",
            "chart Delete ConfigMap/chart-4"
        ]
    );
    project.succeeds(PRUNE);
    assert_eq!(server.names("configmaps").len(), 10);
    assert_settled(&project);
}

#[test]
fn what_is_marked_for_flux_is_only_created_or_not_applied_at_all() {
    let server = Server::borrow();
    let project = server.project(&manifests("app", ""));
    let marked = |name, value, policy| {
        annotated(
            config_map(name, value),
            "kustomize.toolkit.fluxcd.io/ssa",
            policy,
        )
    };
    let objects = [
        marked("once", "placeholder", "IfNotPresent"),
        marked("never", "", "Ignore"),
    ];
    project.write(
        "app.yaml",
        stream(&objects) + &stream(&[config_map("later", "1")]),
    );
    project.succeeds(APPLY).says("/never is not applied");
    server.kubectl(r#"patch configmap once -p '{"data":{"value":"real"}}'"#);
    assert_settled(&project);

    let objects = [
        marked("once", "changed", "IfNotPresent"),
        marked("later", "2", "Ignore"),
    ];
    project.write("app.yaml", stream(&objects));
    project.succeeds(PRUNE);
    assert_eq!(server.names("configmaps"), ["later", "once"]);
    let value = |name| server.get(&format!("configmap/{name}"))["data"]["value"].take();
    assert_eq!(["once", "later"].map(value), ["real", "1"]);
    assert_settled(&project);
}

#[test]
fn a_live_object_that_somebody_has_marked_for_flux_to_leave_alone_is_left_with_a_warning() {
    let server = Server::borrow();
    let project = server.project(&manifests("app", ""));
    project.write("app.yaml", stream(&[config_map("one", "ours")]));
    project.succeeds(APPLY);
    let mark = "kustomize.toolkit.fluxcd.io/reconcile";
    server.kubectl(&format!("annotate configmap one {mark}=disabled"));
    server.kubectl(r#"patch configmap one -p '{"data":{"value":"theirs"}}'"#);
    project.succeeds(APPLY).says("/one is not applied");
    assert_eq!(server.get("configmap/one")["data"]["value"], "theirs");
    server.kubectl(&format!("annotate configmap one {mark}-"));
    project.succeeds(APPLY);
    assert_eq!(server.get("configmap/one")["data"]["value"], "ours");
}

#[test]
fn a_manifest_that_is_a_hook_for_another_event_does_not_run() {
    let server = Server::borrow();
    let project = server.project(&manifests("app", ""));
    let hooks = [
        ("argocd.argoproj.io/hook", "PostDelete"),
        ("argocd.argoproj.io/hook", "SyncFail"),
        ("argocd.argoproj.io/hook", "Skip"),
        ("argocd.argoproj.io/hook", "PreSync"),
        ("helm.sh/hook", "pre-delete"),
        ("helm.sh/hook", "test"),
    ];
    let jobs = hooks.map(|(key, event)| annotated(job(&event.to_lowercase(), ""), key, event));
    project.write("app.yaml", stream(&jobs));
    project.succeeds(APPLY).says("/pre-delete is not applied");
    assert_eq!(server.names("jobs"), ["presync"]);
    assert_settled(&project);
}

#[test]
fn an_object_that_becomes_a_hook_and_is_marked_keep_stays() {
    let server = Server::borrow();
    let project = server.project(&release("chart", "chart", ""));
    let events = ["pre-install", "pre-upgrade"];
    let other = stream(&[config_map("other", "")]);
    write_chart(
        &project,
        "chart",
        "1.0.0",
        &(stream(&events.map(|it| config_map(it, ""))) + &other),
    );
    project.succeeds(APPLY);
    let uids = || events.map(|name| uid(&server, &format!("configmap/{name}")));
    let before = uids();

    let hooks = events.map(|it| {
        annotated(
            hook(config_map(it, ""), it, &[]),
            "helm.sh/resource-policy",
            "keep",
        )
    });
    for version in ["2.0.0", "3.0.0"] {
        write_chart(&project, "chart", version, &(stream(&hooks) + &other));
        project.succeeds(PRUNE);
        assert_eq!(uids(), before);
        assert_settled(&project);
    }
}
