//! Variables and locals, through `eval`.

use serde_json::json;

use crate::support::{Outcome, Project};

#[test]
fn each_source_overrides_the_weaker_ones() {
    let names = ["a", "b", "c", "d", "e"];
    let project = Project::new(
        &names
            .map(|name| format!("variable \"{name}\" {{ default = \"default\" }}\n"))
            .concat(),
    );
    project
        .write("stack.vars", "c = \"vars\"\nd = \"vars\"\ne = \"vars\"")
        .write("more.json", r#"{"d": "file", "e": "file"}"#);
    let mut command = project
        .command("eval '[var.a, var.b, var.c, var.d, var.e]' --var e=flag=1 --var-file more.json");
    command.envs(
        names[1..]
            .iter()
            .map(|name| (format!("STACKCTL_VAR_{name}"), "environment")),
    );
    assert_eq!(
        Outcome::of(&mut command).exits(0).json(),
        json!(["default", "environment", "vars", "file", "flag=1"])
    );
}

#[test]
fn values_are_converted_to_the_declared_type() {
    let project = Project::new(
        r#"
        variable "pools" {
          type = map(object({
            count = number
            zones = optional(set(string), ["b", "a"])
            disk  = optional(object({ size = optional(number, 10) }), {})
            note  = optional(string)
          }))
        }
        variable "text" { type = string }
        variable "never_null" {
          type     = list(any)
          nullable = false
          default  = [1, "a"]
        }
        "#,
    );
    let outcome = project.succeeds(r#"eval '[var.pools, var.text, var.never_null]' --var 'pools={ a = { count = "2" } }' --var 'text=${x} [1]' --var never_null=null"#);
    let pool = json!({"count": 2, "zones": ["a", "b"], "disk": {"size": 10}, "note": null});
    assert_eq!(outcome.json(), json!([{"a": pool}, "${x} [1]", ["1", "a"]]));
    project
        .fails("eval var.pools --var 'pools={ a = { count = 1, zone = [] } }'")
        .says("did you mean `zones`?");
    project
        .fails("eval var.pools --var 'pools={ a = {} }'")
        .says("lacks the attribute `count`");
}

#[test]
fn only_the_variables_that_are_reached_are_required_and_all_are_named() {
    let project = Project::new(
        "variable \"a\" {}\nvariable \"b\" {}\nvariable \"c\" {}\nlocals { both = \"${var.a}${var.b}\" }",
    );
    assert_eq!(project.succeeds("eval 'true ? 1 : var.a'").json(), json!(1));
    project
        .fails("eval 'try(local.both, 1)'")
        .says("`a` has no value")
        .says("`b` has no value")
        .never_says("`c`");
    project
        .fails("eval 'true ? 1 : local.bith'")
        .says("did you mean `both`?");
    project.fails("eval 1 --var d=1").says("no such variable");
}

#[test]
fn every_failed_validation_is_reported() {
    let project = Project::new(
        r#"
        locals { most = 5 }
        variable "count" {
          type = number
          validation {
            condition     = var.count <= local.most
            error_message = "at most ${local.most}"
          }
          validation {
            condition     = var.count % 2 == 1
            error_message = "odd, please"
          }
        }
        "#,
    );
    assert_eq!(
        project.succeeds("eval var.count --var count=3").json(),
        json!(3)
    );
    project
        .fails("eval var.count --var count=6")
        .says("at most 5")
        .says("odd, please");
}

#[test]
fn locals_come_in_any_order_and_a_cycle_is_a_path() {
    let project =
        Project::new("locals {\n a = local.b + 1\n x = local.y\n y = [local.z]\n z = local.x\n}");
    project
        .write("other.hcl", "locals { b = 1 }")
        .write(".hidden.hcl", "not HCL");
    assert_eq!(project.succeeds("eval local.a").json(), json!(2));
    project
        .fails("eval local.x")
        .says("local.x -> local.y -> local.z -> local.x");
}

#[test]
fn sensitive_values_are_masked_and_stay_out_of_errors() {
    let project = Project::new(
        r#"
        variable "password" {
          default   = "hunter2"
          sensitive = true
          validation {
            condition     = length(var.password) < 10
            error_message = "${upper(var.password)} is too long"
          }
        }
        "#,
    );
    let merged = "eval 'merge({ user = \"u\" }, { password = upper(var.password) })'";
    assert_eq!(
        project.succeeds(merged).json(),
        json!({"user": "u", "password": "(sensitive)"})
    );
    assert_eq!(
        project
            .succeeds(&format!("{merged} --show-sensitive"))
            .json()["password"],
        "HUNTER2"
    );
    for mistake in [
        "tonumber(X)",
        "X + 1",
        "{}[X]",
        "file(X)",
        "regex(\"(${X}\", 1)",
        "yamldecode(\"*${X}\")",
        "{ for n in [1, 2] : X => n }",
        "templatestring(\"$${${X}}\", {})",
        "templatestring(\"$${${X}()}\", {})",
    ] {
        let expression = mistake.replace('X', "upper(var.password)");
        project
            .fails(&format!("eval '{expression}' --output json"))
            .never_says("HUNTER");
    }
    project
        .fails("eval var.password --var password=hunter2hunter3")
        .never_says("hunter")
        .never_says("HUNTER");
    for vars in [
        "password = hunter3",
        "password = \"hunter3",
        "pasword = \"hunter3\"",
    ] {
        project
            .write("stack.vars", vars)
            .fails("eval var.password")
            .says("stack.vars:1:")
            .never_says("hunter");
    }
    for broken in [
        "default = \"hunter2\" x",
        "default = hunter2",
        "type = number\ndefault = \"hunter2\"",
    ] {
        let project = Project::new(&format!(
            "variable \"pin\" {{\nsensitive = true\n{broken}\n}}"
        ));
        project
            .fails("eval 1")
            .says("stack.hcl:")
            .never_says("hunter");
    }
}

#[test]
fn numbers_are_printed_exactly() {
    let printed = Project::empty()
        .succeeds("eval '-123456789012345678901234567890.1 - 0.2'")
        .stdout;
    assert_eq!(printed, "-123456789012345678901234567890.3\n");
}

#[test]
fn filtering_out_nulls_does_not_hide_what_is_beside_a_secret() {
    let outcome = Project::empty().succeeds(
        r#"eval '[for item in ["plain", sensitive("hunter2"), null] : item if item != null]'"#,
    );
    assert_eq!(outcome.json(), json!(["plain", "(sensitive)"]));
}
