use std::collections::{BTreeMap, HashSet};

use serde_json::json;

use super::{PLAN_JSON, setting, write_platform};
use crate::applying::fixtures::*;
use crate::support::{Project, Server};

/// Each changes what an apply does. In the stack's files, `<name>` stands for its present value.
const THAT_MATTER: [&str; 22] = [
    "attribute",
    "long-attribute",
    "unknown-attribute",
    "provisioner",
    "manifest",
    "timeout",
    "tera",
    "around-secret",
    "beside-secret",
    "value",
    "template",
    "hook",
    "random-length",
    "deferred-value",
    "deferred-local",
    "deferred-file",
    "deferred-chart",
    "module-code",
    "module-template",
    "module-variable",
    "module-around-secret",
    "joined-to-secret",
];
/// These do not.
const THAT_DO_NOT: [&str; 5] = [
    "module-comment",
    "comment",
    "terraform-comment",
    "secret",
    "unused",
];

const STACK: &str = r#"
# <comment>
backend "local" {}
variable "password" { sensitive = true }
locals {
  suffix = "<deferred-local>"
  unused = "<unused>"
  url    = "postgres://app:${var.password}@db-<around-secret>"
}
cluster "./platform" {
  size = "<attribute>"

  component "plain" {
    source    = "manifests"
    namespace = "NAMESPACE"
    files     = ["plain.yaml", "plain.yaml.tera"]
    timeout   = "1<timeout>s"
    values    = { url = local.url, host = "db<joined-to-secret>", password = var.password } # <comment>
  }
  component "open" {
    source    = "manifests"
    namespace = "NAMESPACE"
    files     = ["open.yaml"]
  }
  component "module" {
    source    = "terraform"
    path      = "./module"
    variables = { plain = "<module-variable>", secret = "${var.password}<module-around-secret>" }
  }
  component "chart" {
    source    = "helm"
    namespace = "NAMESPACE"
    chart     = "./chart"
    values    = { value = "<value>", password = var.password }
  }
  component "deferred" {
    source    = "manifests"
    namespace = "NAMESPACE"
    files     = ["deferred.yaml.tera"]
    values = {
      # <comment>
      id = "<deferred-value>-${cluster.outputs.id}-${local.suffix}"
    }
  }
  component "deferred-chart" {
    source    = "helm"
    namespace = "NAMESPACE"
    chart     = "./deferred-chart"
    values    = { id = cluster.outputs.id }
  }
}"#;

const TERRAFORM: &str = r#"
# <terraform-comment>
variable "size" { type = string }
resource "terraform_data" "machine" {
  triggers_replace = [var.size, "${format("%0200d", 0)}<long-attribute>"]
}
resource "terraform_data" "record" {
  input = "${terraform_data.machine.id}-<unknown-attribute>"
  provisioner "local-exec" { command = "true <provisioner>" }
}
output "id" { value = terraform_data.machine.id }
"#;

const MODULE: &str = r#"
# <module-comment>
variable "plain" {}
variable "secret" {}
resource "terraform_data" "it" {
  input = [var.plain, templatefile("${path.module}/url.tpl", { secret = var.secret })]
  provisioner "local-exec" { command = "true <module-code>" }
}
"#;

const CHART: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: { name: chart }
data:
  value: {{ .Values.value | quote }}
  template: "<template>"
  random: {{ randAlpha (add 20 <random-length> | int) }}
  time: {{ now | unixEpoch | quote }}
  checksum: {{ .Values.password | sha256sum | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: hook-{{ randAlpha 12 | lower }}
  annotations: { helm.sh/hook: "pre-install,pre-upgrade" }
data: { hook: "<hook>" }
"#;

fn write_stack(project: &Project, server: &Server, values: &BTreeMap<&str, u32>) {
    let filled = |text: &str| {
        let text = text.replace("NAMESPACE", &server.namespace);
        values.iter().fold(text, |text, (name, value)| {
            text.replace(&format!("<{name}>"), &value.to_string())
        })
    };
    let map = |name: &str, data: &str| {
        filled(&format!(
            "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{ name: {name} }}\ndata:\n  {data}\n"
        ))
    };
    write_platform(project, server, &setting("size"), &filled(TERRAFORM));
    write_chart(project, "chart", "1.0.0", &filled(CHART));
    let deferred = map("deferred-chart", "id: x<deferred-chart>{{ .Values.id }}");
    write_chart(project, "deferred-chart", "1.0.0", &deferred);
    let templated = map("public", "a: x<tera>")
        + &map(
            "secret",
            "url: x<beside-secret>{{ values.url }}\n  joined: {{ values.host ~ values.password }}",
        );
    project
        .write("stack.hcl", filled(STACK))
        .write("module/url.tpl", filled("<module-template>${secret}"))
        .write("module/main.tf", filled(MODULE))
        .write("stack.vars", filled("password = \"hunter-<secret>-two\""))
        .write("plain.yaml", map("plain", "a: x<manifest>"))
        .write("open.yaml", map("open", "a: x # <comment>"))
        .write("plain.yaml.tera", templated)
        .write(
            "deferred.yaml.tera",
            map("deferred", "id: x<deferred-file>{{ values.id }}"),
        );
}

fn digest_of(project: &Project) -> String {
    let plan = project.succeeds(PLAN_JSON).json();
    plan["digest"].as_str().unwrap().to_owned()
}

#[test]
#[ignore = "long"]
fn long_the_digest_changes_with_each_thing_that_an_apply_would_do_and_only_then() {
    let (server, project) = (Server::borrow(), Project::empty());
    let mut random = fastrand::Rng::with_seed(12);
    let mut names = [&THAT_MATTER[..], &THAT_DO_NOT].concat();
    let mut values: BTreeMap<_, _> = names.iter().map(|name| (*name, 0)).collect();
    // First with no cluster, then against what that plan made.
    for changes in [8, names.len()] {
        values.values_mut().for_each(|value| *value += 1);
        write_stack(&project, &server, &values);
        let mut digest = digest_of(&project);
        let mut seen = HashSet::from([digest.clone()]);
        random.shuffle(&mut names);
        for name in &names[..changes] {
            *values.get_mut(name).unwrap() += random.u32(1..10);
            write_stack(&project, &server, &values);
            let next = digest_of(&project);
            match THAT_MATTER.contains(name) {
                true => assert!(seen.insert(next.clone()), "{name} is not covered"),
                false => assert_eq!(next, digest, "{name} counts"),
            }
            digest = next;
        }
        if changes < names.len() {
            assert_eq!(digest_of(&clone_of(&project)), digest);
        }
        let pinned = format!("{APPLY} --expect-plan {digest}");
        *values.get_mut("deferred-value").unwrap() += 1;
        write_stack(&project, &server, &values);
        project
            .fails(&pinned)
            .says("no longer the one that was reviewed");
        *values.get_mut("deferred-value").unwrap() -= 1;
        write_stack(&project, &server, &values);
        project.succeeds(&pinned);
    }

    // What a component drops is in the plan, though it waits for an output.
    *values.get_mut("attribute").unwrap() += 1;
    write_stack(&project, &server, &values);
    let renamed = (project.read("deferred.yaml.tera")).replace("name: deferred", "name: other");
    project.write("deferred.yaml.tera", renamed);
    assert!(planned(&project).contains(&"deferred Delete ConfigMap/deferred".into()));
}

#[test]
fn what_the_mask_hides_still_counts() {
    let server = Server::borrow();
    let patch =
        "patches = [{ target = { name = \"plain\" }, merge = { data = { patched = var.word } } }]";
    let project = server.project(
        &manifests("app", &format!("values = {{ port = var.port }}\n{patch}"))
            .replace("\"app.yaml\"", "\"app.yaml\", \"port.yaml.tera\""),
    );
    let variables = |word: &str| {
        project.write(
            "stack.vars",
            format!("port = \"5432\"\nword = \"{word}\"\n"),
        )
    };
    let plain = |value: &str| project.write("app.yaml", stream(&[config_map("plain", value)]));
    project.write(
        "variables.hcl",
        "variable \"port\" { sensitive = true }\nvariable \"word\" { sensitive = true }\n",
    );
    project.write(
        "port.yaml.tera",
        stream(&[config_map("port", "{{ values.port | int }}")]),
    );
    variables("first-word");
    plain("1");
    project.succeeds(APPLY);

    plain("2");
    let mut seen = HashSet::from([digest_of(&project)]);
    plain("3");
    assert!(
        seen.insert(digest_of(&project)),
        "a manifest beside a parsed secret"
    );
    variables("second-word");
    assert!(seen.insert(digest_of(&project)), "a secret in a patch");
    for edit in ["one", "two"] {
        server.kubectl(&format!(
            "patch configmap plain -p '{}'",
            json!({"data": {"value": edit}})
        ));
        assert!(seen.insert(digest_of(&project)), "a field that has drifted");
    }
}

#[test]
fn chance_within_a_text_does_not_count_beside_a_lookup() {
    let server = Server::borrow();
    let project = server.project(&release("chart", "chart", ""));
    let template = "{{- $_ := lookup `v1` `Namespace` `` `default` }}\napiVersion: v1\nkind: ConfigMap\nmetadata: { name: chart }\ndata:\n  a: {{ printf `{\"p\":\"%s\"}` (randAlphaNum 16) | quote }}";
    for version in ["1.0.0", "1.0.1"] {
        write_chart(&project, "chart", version, template);
        project.succeeds(&format!("{APPLY} --expect-plan {}", digest_of(&project)));
    }
}

#[test]
fn what_lookup_found_counts() {
    let server = Server::borrow();
    server.kubectl("create namespace NAMESPACE");
    server.kubectl("create configmap found --from-literal value=1");
    let project = server.project(&release("chart", "chart", ""));
    let found = "(lookup \"v1\" \"ConfigMap\" .Release.Namespace \"found\").data.value";
    for (round, chance) in ["", "{{ randAlpha 9 }}"].into_iter().enumerate() {
        let template = format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{ name: chart }}\ndata:\n  a: x{{{{ {found} }}}}{chance}"
        );
        write_chart(&project, "chart", "1.0.0", &template);
        let reviewed = digest_of(&project);
        if chance.is_empty() {
            server.kubectl("annotate configmap found unrelated=yes");
        }
        assert_eq!(digest_of(&project), reviewed);
        let patch = json!({"data": {"value": format!("round-{round}")}});
        server.kubectl(&format!("patch configmap found -p '{patch}'"));
        assert_ne!(digest_of(&project), reviewed);
    }
}

#[test]
fn each_cluster_has_its_own_digest_and_a_wrong_choice_is_named() {
    let server = Server::borrow();
    let stack = format!(
        r#"cluster "self-managed" {{
          for_each     = ["staging", "production"]
          cluster_name = each.key
          kubeconfig   = {:?}
          shared       = true
          component "plain" {{
            source    = "manifests"
            namespace = "{}-${{each.key}}"
            files     = ["${{each.key}}.yaml"]
          }}
        }}"#,
        server.kubeconfig(),
        server.namespace
    );
    let project = Project::new(&stack);
    for file in ["staging.yaml", "production.yaml"] {
        project.write(file, stream(&[config_map("plain", "1")]));
    }
    let plan = project.succeeds(PLAN_JSON).json();
    let [whole, production, staging] = [&plan, &plan["clusters"][0], &plan["clusters"][1]]
        .map(|part| format!("--expect-plan {}", part["digest"].as_str().unwrap()));
    assert_eq!(plan["clusters"][1]["name"], "staging");
    project
        .fails(&format!("{APPLY} --cluster staging {whole}"))
        .says("a plan for all clusters, and this run is only for cluster `staging`")
        .never_says("has changed");
    project
        .fails(&format!("{APPLY} --all-clusters {staging}"))
        .says("no digest for cluster `production`");
    project
        .fails(&format!("{APPLY} --all-clusters --expect-plan null"))
        .says("32 hexadecimal digits");

    project.write("production.yaml", stream(&[config_map("plain", "2")]));
    project
        .fails(&format!("{APPLY} --all-clusters {staging} {production}"))
        .says("the digest of cluster `production` is")
        .never_says("the digest of cluster `staging`");
    project.succeeds(&format!("{APPLY} --cluster staging {staging}"));
}
