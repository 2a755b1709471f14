//! A module, a chart and a module in a row.

use std::os::unix::process::CommandExt;
use std::path::Path;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::*;
use crate::applying::fixtures::*;
use crate::support::{Server, eventually};

#[test]
#[ignore = "long"]
fn long_the_example_is_made_changed_and_destroyed_in_one_run_each() {
    let project = Project::empty();
    project.copy_from(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/modules"));
    project
        .succeeds("cluster plan")
        .says("+ terraform_data.bucket")
        .says("data.bucket: \"(known after apply)\"")
        .says("data.currency: \"EUR\"")
        .says("+ terraform_data.record");
    project.succeeds(APPLY).says("3 components installed");
    let address = output(&project, "shop address");
    address.parse::<std::net::IpAddr>().unwrap();
    let record =
        |release| format!("shop.default.example.com A {address} ; serves s3://shop-{release}");
    assert_eq!(output(&project, "dns record"), record("blue"));
    assert_settled(&project);
    project
        .succeeds("component render-manifest shop")
        .says("s3://shop-blue");
    project
        .succeeds("eval --cluster default '[local.domain, component.shop.outputs.address]'")
        .says(&address)
        .says("shop.default.example.com");
    project
        .succeeds("status")
        .says("3 of 3 components are ready");
    project
        .succeeds("graph")
        .says("default__dns --> default__shop");

    project
        .succeeds(&format!("{APPLY} --var release=green"))
        .says("3 components updated");
    assert_eq!(output(&project, "dns record"), record("green"));
    project.succeeds("cluster plan --detailed-exitcode --var release=green");
    let history = project.succeeds("history dns --output json").json();
    assert_eq!(
        history["clusters"][0]["components"][0]["applies"][1]["outcome"],
        "Succeeded"
    );
    project
        .succeeds("cluster terraform -- state list")
        .says("tls_private_key");
    let files = std::fs::read_dir(project.path("terraform/dns")).unwrap();
    assert_eq!(files.count(), 1, "nothing is written into the module");

    let plan = project
        .succeeds("cluster plan --destroy --output json")
        .json();
    let destroyed = project.succeeds(&format!(
        "cluster destroy --confirm --expect-plan {}",
        plan["digest"]
    ));
    let places = ["✓ Destroy dns", "✓ Remove shop", "- Destroy bucket"]
        .map(|step| destroyed.stderr.find(step).unwrap());
    assert!(places.is_sorted(), "{}", destroyed.stderr);
    assert!(!project.path(".stackctl/default").exists());
}

fn chain(server: &Server, project: &Project, value: &str) {
    let blocks = [
        echo("first", &format!("value = \"{value}\""), ""),
        holder(project, "middle", "component.first.outputs.value"),
        echo("last", "value = component.middle.outputs.value", ""),
    ];
    server.configure(project, &blocks.concat());
}

#[test]
#[ignore = "long"]
fn long_a_run_that_is_killed_at_any_step_is_finished_by_the_next() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    let kill_when = |command: &str, stall_at: &str, moment: &str, has_come: &dyn Fn() -> bool| {
        let log = std::fs::File::create(project.path("log")).unwrap();
        let mut run = project
            .command(command)
            .env("STALL_AT", stall_at)
            .stderr(log)
            .process_group(0)
            .spawn()
            .unwrap();
        eventually(moment, || has_come() || run.try_wait().unwrap().is_some());
        _ = killpg(Pid::from_raw(run.id().cast_signed()), Signal::SIGKILL);
        run.wait().unwrap();
        assert!(has_come(), "{moment}: {}", project.read("log"));
        server.kubectl("delete lease --all --namespace stackctl-system");
    };
    let kill_at = |command: &str, stall_at: &str, step: &str| {
        kill_when(command, stall_at, step, &|| {
            project.read("log").contains(step)
        });
    };
    let steps = [
        "✓ Apply first",
        "- Apply first",
        "- middle",
        "✓ middle",
        "- Apply last",
    ];
    for (round, step) in steps.into_iter().enumerate() {
        chain(&server, &project, &format!("v{round}"));
        kill_at(APPLY, "", step);
        project.succeeds(APPLY);
        assert_eq!(
            output(&project, "last value"),
            format!("v{round}"),
            "{step}"
        );
        assert_settled(&project);
    }
    // Terraform repeats a provisioner that was cut off, so without the stall a late kill could leave two notes.
    kill_at("cluster destroy --confirm", "-first", "✓ Remove middle");
    project.succeeds("cluster destroy --confirm");
    assert_eq!(events(&project), "+first +last -last -first");

    let kill_in_provisioner = |command: &str, note: &str| {
        let stalled = project.path("events.stalled");
        _ = std::fs::remove_file(&stalled);
        kill_when(command, note, "a provisioner runs", &|| stalled.exists());
    };
    kill_in_provisioner(APPLY, "+last");
    project
        .fails(APPLY)
        .says("its last apply did not finish")
        .says("would replace terraform_data.noted");
    project.succeeds(&format!("{APPLY} --allow-replace"));
    kill_in_provisioner("cluster destroy --confirm", "-first");
    project.succeeds("cluster destroy --confirm");
    assert_eq!(events(&project), "+first +last -last -first");
}

#[test]
#[ignore = "long"]
fn long_a_component_alone_uses_the_outputs_that_are_stored() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    chain(&server, &project, "old");
    project
        .fails("component apply last --confirm")
        .says("`middle`");
    assert_eq!(events(&project), "");
    project.succeeds("component apply last --confirm --with-dependencies");

    chain(&server, &project, "new");
    project.succeeds("component plan middle last --detailed-exitcode");
    project.succeeds("component apply first middle --confirm");
    assert_eq!(output(&project, "last value"), "old");
    project.succeeds("component apply last --confirm");
    assert_eq!(output(&project, "last value"), "new");

    project
        .fails("component delete first --confirm")
        .says("`middle` depends on it");
    project
        .fails("component rollback last --confirm")
        .says("Terraform");
    project
        .succeeds("cluster rehearse")
        .says("does not run Terraform");
    project.succeeds("component delete last --confirm");
    assert_eq!(events(&project), "+first +last -last");
}

#[test]
fn an_output_of_a_live_object_is_awaited() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    let service = serde_json::json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"},
        "spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}});
    project.write("web.yaml", stream(&[service]));
    let configure = |timeout: &str| {
        let outputs = "outputs = { ip = { kind = \"Service\", name = \"web\", path = \"status.loadBalancer.ingress[0].ip\" } }";
        let web = manifests(
            "web",
            &format!("wait = false\n timeout = \"{timeout}\"\n {outputs}"),
        );
        server.configure(
            &project,
            &(web + &echo("dns", "value = component.web.outputs.ip", "")),
        );
    };
    configure("1s");
    project
        .fails(APPLY)
        .says("its output `ip` has no value")
        .says("not started: dns");

    configure("2m");
    let apply = project.command(APPLY).spawn().unwrap();
    server.kubectl(r#"patch service web --subresource status --type merge --patch '{"status":{"loadBalancer":{"ingress":[{"ip":"192.0.2.7"}]}}}'"#);
    crate::support::Outcome::from(apply.wait_with_output().unwrap()).exits(0);
    assert_eq!(output(&project, "dns value"), "192.0.2.7");
}

#[test]
#[ignore = "long"]
fn long_a_secret_stays_one_along_the_chain() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    project.write("key/main.tf", "variable \"round\" {}\noutput \"key\" {\n value = \"hush-${md5(var.round)}\"\n sensitive = true\n}\n");
    for round in ["1", "2"] {
        let blocks = [
            format!(
                "component \"key\" {{\n source = \"terraform\"\n path = \"key\"\n variables = {{ round = \"{round}\" }}\n}}\n"
            ),
            holder(&project, "middle", "upper(component.key.outputs.key)"),
            echo("last", "value = lower(component.middle.outputs.value)", ""),
        ];
        server.configure(&project, &blocks.concat());
        for command in [
            "cluster plan --verbose",
            "cluster plan --output json",
            APPLY,
            "output",
            "output --output json",
            "status",
        ] {
            project
                .succeeds(command)
                .never_says("hush-")
                .never_says("HUSH-");
        }
    }
    project
        .fails("output last value")
        .says("--show-sensitive")
        .never_says("hush-");
    assert_eq!(
        output(&project, "last value --show-sensitive"),
        "hush-c81e728d9d4c2f636f067f89cc14862c"
    );
}

#[test]
#[ignore = "long"]
fn long_a_secret_that_a_module_does_not_mark_stays_masked_after_it_has_left_the_stack() {
    let server = Server::borrow();
    let block = |value: &str| {
        format!(
            "component \"db\" {{\n source = \"terraform\"\n path = \"db\"\n variables = {{ password = {value} }}\n}}\n"
        )
    };
    let project = server.project(&block("sensitive(var.password)"));
    project
        .write(
            "backend.hcl",
            format!("{BACKEND}variable \"password\" {{}}\n"),
        )
        .write("db/zzz.auto.tfvars", "password = \"overridden\"\n")
        .write(
            "db/main.tofu",
            r#"
variable "password" {}
resource "terraform_data" "it" { input = "%{ for it in [var.password] }${strrev(it)}%{ endfor }" }
output "reversed" { value = terraform_data.it.output }
"#,
        );
    project
        .succeeds(&format!("{APPLY} --var password=first-secret"))
        .never_says("terces");
    server.configure(&project, &block("\"plain\""));
    for command in [
        "output",
        "eval --cluster default component.db.outputs",
        "cluster plan",
    ] {
        project
            .succeeds(&format!("{command} --var password=x"))
            .never_says("terces");
    }
    assert_eq!(
        output(&project, "db reversed --show-sensitive --var password=x"),
        "terces-tsrif"
    );
    project
        .succeeds(&format!("{APPLY} --var password=x"))
        .never_says("terces");
    assert_eq!(output(&project, "db reversed --var password=x"), "nialp");
}

#[test]
fn an_output_may_be_null_or_a_field_of_what_is_not_ours() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    server.kubectl("create namespace NAMESPACE");
    server.kubectl_with("apply -f -", r#"{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "theirs"}, "stringData": {"key": "not-a-real-one"}}"#);
    project.write("echo/null.tf", "output \"nothing\" { value = null }\n");
    let outputs = r#"outputs = {
        uid      = { kind = "Secret", name = "theirs", path = "metadata.uid" }
        metadata = { kind = "Secret", name = "theirs", path = "metadata" }
    }"#;
    let blocks = [
        echo("first", "", ""),
        manifests("app", outputs),
        echo(
            "last",
            "value = component.first.outputs.nothing, identity = component.app.outputs.uid",
            "",
        ),
    ];
    server.configure(&project, &blocks.concat());
    for value in ["1", "2"] {
        project.write("app.yaml", stream(&[config_map("app", value)]));
        project.succeeds(APPLY).says("0 to replace");
    }
    project.succeeds("output").never_says("not-a-real-one");
    project.succeeds("component plan last --detailed-exitcode");
    project.succeeds("cluster destroy --confirm");
    assert_eq!(events(&project), "+first +last -last -first");
}
