//! A rehearsal, by somebody who has none of the stack's secrets.

use serde_json::json;

use super::encrypted::{Keyed, ONLY_DATA};
use super::fixtures::*;
use crate::support::Outcome;

const COMPONENTS: &str = r#"
component "login" {
  source   = "secret"
  data     = { stored = secret("op://team/shop/password"), given = var.token }
  generate = { password = {} }
}
component "app" {
  source       = "helm"
  chart        = "./app"
  values_files = ["values.yaml"]
  values       = { password = component.login.outputs.password }
}
component "plain" {
  source = "manifests"
  files  = ["secret.yaml"]
}"#;

#[test]
#[ignore = "long"]
fn long_a_rehearsal_makes_up_what_it_cannot_read_and_still_finds_mistakes() {
    let keyed = Keyed::new(COMPONENTS);
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "plain"}, "data": {"a": "YQ=="}});
    keyed.encrypt(
        "secret.yaml",
        &stackctl::yaml::to_string(&secret).unwrap(),
        ONLY_DATA,
    );
    keyed.encrypt(
        "values.yaml",
        "# A comment.\nport: 5432\nhosts:\n  # Another.\n  - db\n",
        "",
    );
    let team = &keyed.team;
    team.write(
        "variables.hcl",
        "variable \"token\" {\n type = string\n sensitive = true\n}",
    );
    write_chart(
        team,
        "app",
        "1.0.0",
        "{{ add .Values.port 1 }} {{ required \"\" .Values.password }}",
        "",
    );
    std::fs::remove_dir_all(team.home.path("config")).unwrap();
    team.fails("component list")
        .says("none of its keys is available");

    let rehearse = || {
        Outcome::of(
            team.command("cluster rehearse --confirm")
                .env_remove("STACKCTL_CACHE_DIR"),
        )
    };
    let passed = rehearse().exits(0).says("3 components installed");
    [
        "op://team/shop/password",
        "the variable `token`",
        "values.yaml",
        "secret.yaml",
    ]
    .iter()
    .fold(passed, |said, it| {
        said.says(&format!("{it}: it got a stand-in"))
    });
    team.write(
        "app/templates/wrong.yaml",
        config_map("wrong", "") + "dataa: {}\n",
    );
    rehearse().exits(1).says("dataa");
}
