//! What stackctl writes is a release that Helm can work on, and the other way round.

use serde_json::json;

use super::fixtures::*;
use crate::support::Server;

#[test]
fn adopting_a_release_with_the_same_chart_and_values_writes_only_our_record() {
    let server = Server::borrow();
    let widgets = Widgets::on(&server);
    let project = server.project(&release("app", "app", "values = { size = 3 }"));
    let publish = |extra: &str| {
        let mut settings = config_map("settings", "{{ .Values.size }} {{ randAlpha 9 }}");
        if !extra.is_empty() {
            settings["data"][extra] = "1".into();
        }
        let migrate = hook(config_map("migrated", ""), "pre-upgrade", &[]);
        write_chart(
            &project,
            "app",
            "1.0.0",
            &stream(&[settings, deployment("web", Some(0)), migrate]),
        );
    };
    publish("extra");
    project.write(
        "app/crds/widget.yaml",
        stream(&[widgets.definition(&["v1"], &["size"])]),
    );
    project.write(
        "app/charts/sub/Chart.yaml",
        "apiVersion: v2\nname: sub\nversion: 1.0.0",
    );
    project.write(
        "app/charts/sub/templates/all.yaml",
        stream(&[config_map("sub", "{{ randAlpha 9 }}")]),
    );
    // As Helm 3 installs.
    let install = "install app ./app --create-namespace --server-side=false --set size=3";
    helm_in(&server, &project, install).exits(0);

    assert_eq!(planned(&project), [""; 0]);
    project.fails(APPLY).says("--adopt");
    let requests =
        server.requests_during(|| drop(project.succeeds("cluster apply --confirm --adopt")));
    let mut writes = requests.iter().filter(|request| request.writes());
    assert!(
        writes
            .all(|it| it.path.contains("stackctl-system")
                || it.path.starts_with("/api/v1/namespaces?")),
        "{requests:?}"
    );
    assert_eq!(history(&server, "app"), ["1 deployed"]);
    assert_settled(&project);
    assert_eq!(helm_runs(&project, "cluster plan"), 0);

    server.kubectl("scale deployment web --replicas 2");
    assert_eq!(planned(&project), ["app Update Deployment/web"]);
    project.succeeds(APPLY);
    publish("");
    project
        .succeeds(APPLY)
        .says("data.extra")
        .never_says("revisionHistoryLimit");
    assert!(server.get("configmap/settings")["data"]["extra"].is_null());
    helm_in(&server, &project, "upgrade app ./app --set size=4").exits(0);
    project.succeeds("component delete app --confirm");
    assert!(releases(&server).is_empty());
}

#[test]
fn a_failed_upgrade_leaves_the_old_revision_whole() {
    let server = Server::borrow();
    let project = server.project(&release("app", "app", ""));
    write_chart(
        &project,
        "app",
        "1.0.0",
        &stream(&[config_map("stays", "1"), config_map("goes", "")]),
    );
    project.succeeds(APPLY);
    let stored = || server.get("secret/sh.helm.release.v1.app.v1")["data"].take();
    let before = stored();
    let failing = hook(failing_job("check"), "post-upgrade", &[]);
    write_chart(
        &project,
        "app",
        "2.0.0",
        &stream(&[config_map("stays", "2"), failing]),
    );
    project.fails(APPLY);
    assert_eq!(stored(), before);
    assert_eq!(history(&server, "app"), ["1 deployed", "2 failed"]);

    server.helm("rollback app 1");
    assert_eq!(server.names("configmaps"), ["goes", "stays"]);
    assert_eq!(server.get("configmap/stays")["data"]["value"], "1");
}

#[test]
#[ignore = "long"]
fn long_helm_works_on_what_we_write_and_we_take_up_what_it_did() {
    let server = Server::borrow();
    let project = server.project("");
    let configure = |round: usize| {
        server.configure(
            &project,
            &release("app", "app", &format!("values = {{ round = {round} }}")),
        )
    };
    let objects = [
        config_map("main", "{{ .Values.round }}"),
        hook(job("smoke", ""), "test", &[]),
        hook(config_map("farewell", ""), "pre-delete", &[]),
    ];
    let optional = format!(
        "{{{{ if .Values.extra }}}}\n{}{{{{ end }}}}",
        stream(&[config_map("extra", "")])
    );
    write_chart(&project, "app", "1.0.0", &(stream(&objects) + &optional));
    project.write("app/templates/NOTES.txt", "Round {{ .Values.round }}.");
    for round in 1..=11 {
        configure(round);
        project.succeeds(APPLY);
    }
    let revisions = history(&server, "app");
    assert_eq!(
        (revisions.len(), &*revisions[0], &*revisions[9]),
        (10, "2 superseded", "11 deployed")
    );
    server
        .helm("status app")
        .says("Round 11.")
        .says("STATUS: deployed");
    assert_eq!(
        server.helm("get values app --output json").json(),
        json!({"round": 11})
    );
    server
        .helm("get manifest app")
        .says("# Source: app/templates/all.yaml");
    server.helm("get hooks app").says("farewell");
    assert!(server.get("job/smoke").is_null());
    server.helm("test app").says("Succeeded");
    assert_settled(&project);

    helm_in(
        &server,
        &project,
        "upgrade app ./app --reuse-values --set extra=true",
    )
    .exits(0);
    assert_eq!(planned(&project), ["app Delete ConfigMap/extra"]);
    project.succeeds(APPLY);
    server.helm("rollback app 10");
    assert_eq!(planned(&project), ["app Update ConfigMap/main"]);
    configure(10);
    project.succeeds(APPLY);
    assert_eq!(releases(&server), ["app 14 deployed"]);

    server.helm("uninstall app --keep-history");
    assert_eq!(server.names("configmaps"), ["farewell"]);
    project.succeeds(APPLY).says("is installed");
    assert_eq!(releases(&server), ["app 15 deployed"]);
    server.helm("uninstall app");
    assert!(server.names("secrets").is_empty());
}
