use std::collections::BTreeMap;

use serde_json::{Value, json};
use stackctl::catalog::visible_files;

use super::{config_map, find};
use crate::support::Project;

const PIECES: &[&str] = &[
    "007",
    "no",
    "~",
    "1e5",
    "null",
    "${x}",
    "%{ if }",
    "{{ y }}",
    "{% z %}",
    "\"",
    "'",
    "\\",
    "\n",
    "\r\n",
    "\t",
    " ",
    ": ",
    "- ",
    "#",
    "---",
    "&a",
    "*a",
    "|",
    "é",
    "\u{85}",
    "\u{2028}",
    "\u{feff}",
    "😀",
    "stackctlText41X",
    "a",
];

fn random_text(random: &mut fastrand::Rng) -> String {
    (0..random.usize(0..5))
        .map(|_| PIECES[random.usize(..PIECES.len())])
        .collect()
}

fn quoted(text: &str) -> String {
    json!(text)
        .to_string()
        .replace("${", "$${")
        .replace("%{", "%%{")
}

fn rendered(project: &Project, folder: &str) -> BTreeMap<String, String> {
    project.succeeds(&format!("cluster render --out {folder}"));
    let root = project.path(folder);
    let files = visible_files(&root, usize::MAX).unwrap().into_iter();
    let named = files.map(|path| {
        let name = path.strip_prefix(&root).unwrap().display().to_string();
        (name, std::fs::read_to_string(&path).unwrap())
    });
    named.collect()
}

#[test]
fn rendering_twice_gives_the_same_bytes_and_keeps_every_string() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let texts: BTreeMap<_, _> = (0..40)
            .map(|_| (format!("k{}", random.u32(..)), random_text(&mut random)))
            .collect();
        let fields: Vec<_> = texts
            .iter()
            .map(|(key, text)| format!("{key} = {}", quoted(text)))
            .collect();
        let project = Project::new(&format!(
            r#"locals {{ texts = {{ {} }} }}
cluster "./platform" {{
  texts = local.texts
  component "templated" {{
    source = "manifests"
    files = ["a.tera"]
    values = {{ texts = local.texts }}
  }}
  component "app" {{
    source = "app"
    container "main" {{ image = "a" }}
    config_map "app" {{ data = local.texts }}
  }}
}}"#,
            fields.join(", ")
        ));
        let template = config_map("printed")
            + "data:\n{% for key, text in values.texts %}  {{ key }}: {{ text }}\n{% endfor %}---\n"
            + &config_map("encoded")
            + "data: {{ values.texts | json }}\n";
        project
            .write("a.tera", template)
            .write(
                "platform/platform.hcl",
                "provides = \"kubeconfig\"\nsetting \"texts\" {}",
            )
            .write("platform/terraform/main.tf", "variable \"texts\" {}");

        let files = rendered(&project, "first");
        assert_eq!(files, rendered(&project, "second"), "seed {seed}");
        let variables: Value =
            serde_json::from_str(&files["default/terraform/terraform.tfvars.json"]).unwrap();
        assert_eq!(variables["texts"], json!(texts), "seed {seed}");
        for (component, name) in [
            ("templated", "printed"),
            ("templated", "encoded"),
            ("app", "app"),
        ] {
            let objects =
                stackctl::yaml::documents(&files[&format!("default/components/{component}.yaml")])
                    .unwrap();
            assert_eq!(
                find(&objects, "ConfigMap", name)["data"],
                json!(texts),
                "seed {seed}, {name}"
            );
        }
    }
}
