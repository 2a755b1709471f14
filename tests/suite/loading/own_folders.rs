//! The folder format, through folders that a user might write.

use serde_json::{Value, json};

use super::{order, stack};
use crate::support::Project;

const PLATFORM: &str = r#"provides = "kubeconfig"
setting "pod_cidr" {
  format = "cidr"
  default = "10.2.0.0/16"
}
setting "service_cidr" { default = "10.3.0.0/16" }
setting "zone" { default = "${cluster.name}.example.com" }
setting "tags" {
  type = map(string)
  default = {}
}
setting "tolerations" { default = [] }
setting "token" {
  sensitive = true
  default = null
}
setting "not_a_variable" { default = 1 }
block "pool" {
  ordered = true
  setting "count" {
    type = number
    default = 1
  }
  setting "labels" {
    type = map(string)
    default = {}
  }
  legacy "labels" { value = { for pair in split(",", old) : split("=", pair)[0] => split("=", pair)[1] } }
  check {
    condition = self.count < 10
    error_message = "${label} is large"
    severity = "warning"
  }
}
derived "total" { value = sum(concat([0], [for pool in settings.pool : pool.count])) }
check { disjoint_networks = ["pod_cidr", "service_cidr"] }
legacy "dns.zone" { renamed_to = "zone" }
legacy "dns.provider.manual" { ignored = "records are always yours" }
legacy "tags" { value = old }
legacy "toleration" {
  repeated = true
  renamed_to = "tolerations"
}
legacy "old-pool" { renamed_to = "pool" }
legacy "copies" {
  when = old > 1
  error = "there is one copy"
}
legacy "copies" { ignored = "there is one copy" }
component "network" {
  source = "../network"
  cidr = settings.pod_cidr
}
"#;

fn on_own_platform(settings: &str) -> Project {
    let project = Project::new(&format!("cluster \"./platform\" {{\n{settings}\n}}"));
    let variables = ["zone", "tags", "tolerations", "token", "pool", "total"]
        .map(|name| format!("variable \"{name}\" {{}}\n"));
    project
        .write("platform/platform.hcl", PLATFORM)
        .write("platform/terraform/main.tf", variables.concat())
        .write(
            "network/component.hcl",
            "foundation = true\nsetting \"cidr\" {}\nsetting \"mtu\" { default = 1 }",
        )
        .write(
            "network/manifests/a.yaml.tera",
            super::config_map("net") + "data: {a: \"{{ settings.cidr }} {{ settings.mtu }}\"}",
        );
    project
}

fn variables(project: &Project) -> Value {
    project.succeeds("cluster render --out out");
    let mut variables: Value =
        serde_json::from_str(&project.read("out/default/terraform/terraform.tfvars.json")).unwrap();
    variables.as_object_mut().unwrap().remove("stackctl");
    variables
}

#[test]
fn only_declared_variables_reach_terraform() {
    let project = on_own_platform(
        r#"token = "plain-text-token"
pool "z" {
  for_each = { a = 2, b = 30 }
  count = each.value
}
dynamic "pool" {
  for_each = toset(["first"])
  labels = [pool.key]
  content {}
}"#,
    );
    project.succeeds("validate").says("warning: z-b is large");
    let pool = |count, index| json!({"count": count, "labels": {}, "index": index});
    assert_eq!(
        variables(&project),
        json!({
            "zone": "default.example.com",
            "tags": {},
            "tolerations": [],
            "token": "(sensitive)",
            "pool": {"z-a": pool(2, 0), "z-b": pool(30, 1), "first": pool(1, 2)},
            "total": 33,
        })
    );
}

#[test]
fn older_spellings_give_the_same_variables_with_warnings() {
    let old = on_own_platform(
        r#"dns {
  zone = "a.example.com"
  provider {
    manual {}
  }
}
tags { team = "x" }
toleration { key = "k" }
copies = 1
old-pool "p" { labels = "a=b,c=d" }"#,
    );
    let today = on_own_platform(
        r#"zone = "a.example.com"
tags = { team = "x" }
tolerations = [{ key = "k" }]
pool "p" { labels = { a = "b", c = "d" } }"#,
    );
    assert_eq!(variables(&old), variables(&today));
    today.succeeds("validate").never_says("warning");
    (old.succeeds("validate")
        .says("lokoctl's `dns.zone` is now `zone`"))
    .says("`dns.provider.manual` has no effect: records are always yours")
    .says("`copies` has no effect");
}

#[test]
fn a_folders_checks_and_rules_refuse_what_they_should() {
    for (settings, expected) in [
        (
            "pod_cidr = \"10.0.0.0/8\"",
            "`pod_cidr` (10.0.0.0/8) overlaps `service_cidr` (10.3.0.0/16)",
        ),
        ("pod_cidr = \"10.0.0.0\"", "CIDR notation"),
        ("pool \"a\" {}\npool \"a\" {}", "pool `a` is declared twice"),
        ("copies = 2", "is not supported: there is one copy"),
        ("dns { zon = \"a\" }", "did you mean `zone`?"),
        ("zone = \"a\"\ndns { zone = \"b\" }", "`zone` is set twice"),
        (
            "zone = cluster.outputs.zone",
            "cannot use `cluster.outputs`",
        ),
        ("total = 1", "has no setting `total`"),
    ] {
        on_own_platform(settings)
            .fails("validate")
            .says(expected)
            .says("stack.hcl:");
    }
}

#[test]
fn a_platform_brings_its_foundation_and_the_user_may_override_it() {
    let project = on_own_platform("component \"httpbin\" {}\ncomponent \"network\" { mtu = 9 }");
    assert_eq!(order(&project, ""), ["network", "httpbin<-network"]);
    project
        .succeeds("component render-manifest network")
        .says("10.2.0.0/16 9");
    assert!(
        order(
            &on_own_platform("component \"network\" { enabled = false }"),
            ""
        )
        .is_empty()
    );
}

#[test]
fn a_value_cannot_be_printed_into_terraform() {
    let project = on_own_platform("zone = \"$${file(\\\"x\\\")}\"");
    project.write(
        "platform/terraform/more.tf.tera",
        "locals { zone = \"{{ settings.zone }}\" }",
    );
    project
        .fails("validate")
        .says("prints a value into Terraform as text");
}

#[test]
fn a_component_brings_others_and_needs_what_its_settings_use() {
    let with = |blocks: &str| {
        let project = stack(blocks);
        project.write(
            "operator/component.hcl",
            r#"depends_on = settings.echo ? ["httpbin"] : []
setting "echo" { default = false }
component "before" { source = "group" }
component "later" {
  source = "group"
  after_parent = true
}"#,
        );
        project
    };
    let overriding = with(
        "component \"before\" { version = \"7.0.0\" }\ncomponent \"op\" { source = \"./operator\" }",
    );
    assert_eq!(
        order(&overriding, ""),
        ["before", "op<-before", "later<-op"]
    );
    overriding.succeeds("component list").says("7.0.0");

    let needy = "component \"op\" {\nsource = \"./operator\"\necho = true\n}\n";
    with(needy)
        .fails("validate")
        .says("`op` needs the component `httpbin`");
    let satisfied = with(&format!(
        "{needy}component \"echo\" {{ source = \"httpbin\" }}"
    ));
    assert!(order(&satisfied, "").contains(&"op<-before,echo".to_owned()));
}
