use std::collections::HashSet;

use serde_json::{Value, json};

use super::{PLAN_JSON, change_to, setting, write_platform};
use crate::applying::fixtures::*;
use crate::support::{Outcome, Project, Server};

const MASK: &str = "(sensitive)";
const VARIABLE: &str = "variable \"password\" { sensitive = true }";

/// Each takes a text, and gives one.
const HELM: [&str; 22] = [
    "toJson",
    "toYaml",
    "toRawJson",
    "quote",
    "squote",
    "upper",
    "lower",
    "title",
    "swapcase",
    "snakecase",
    "nospace",
    "b64enc",
    "b32enc",
    "sha256sum",
    "urlquery",
    "html",
    "regexQuoteMeta",
    "trunc 3",
    "wrap 7",
    "indent 3",
    "printf \"%x\"",
    "splitList \"\" | reverse | join \"-\"",
];
const TERA: [&str; 10] = [
    "upper",
    "lower",
    "title",
    "capitalize",
    "reverse",
    "base64",
    "sha256",
    "truncate(length=3)",
    "replace(from=\"a\", to=\"_\")",
    "split(pat=\"b\") | join(sep=\"+\")",
];
const HCL: [&str; 13] = [
    "upper(@)",
    "title(@)",
    "strrev(@)",
    "substr(@, 2, 7)",
    "base64encode(@)",
    "urlencode(@)",
    "jsonencode({ a = @ })",
    "yamlencode([@])",
    "md5(@)",
    "format(\"%q\", @)",
    "indent(2, @)",
    "join(\".\", split(\"\", @))",
    "replace(@, \"/[aeiou]/\", \"\")",
];

fn awkward_secret(random: &mut fastrand::Rng, length: usize) -> String {
    const AWKWARD: [&str; 16] = [
        "&", "<", "\"", "'", "\\", " ", "  ", "\n", ": ", " #", "é", "ß", "${", "{{", "%", "/",
    ];
    let mut secret = String::new();
    while secret.len() < length {
        secret.extend((0..random.usize(4..9)).map(|_| random.alphanumeric()));
        secret += AWKWARD[random.usize(..AWKWARD.len())];
    }
    secret + "Qb"
}

/// Two functions in a row, and each on its own.
fn chains(
    random: &mut fastrand::Rng,
    functions: &[&str],
    chain: fn(&str, &str) -> String,
) -> Vec<String> {
    let mut any = || functions[random.usize(..functions.len())];
    let pairs: Vec<_> = (0..functions.len()).map(|_| chain(any(), any())).collect();
    functions
        .iter()
        .map(|one| one.to_string())
        .chain(pairs)
        .collect()
}

fn config_map_of(name: &str, fields: impl Iterator<Item = String>) -> String {
    let fields = fields
        .enumerate()
        .map(|(index, value)| format!("  f{index}: {value}\n"));
    format!(
        "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{ name: {name} }}\ndata:\n  plain: readable\n{}",
        fields.collect::<String>()
    )
}

/// Every stretch of seven characters that is too varied to be ordinary text or layout.
fn parts_of(text: &str) -> impl Iterator<Item = String> {
    let characters: Vec<_> = text.chars().collect();
    let varied = |part: &&[char]| {
        let distinct: HashSet<_> = part.iter().filter(|one| one.is_alphanumeric()).collect();
        distinct.len() >= 5 && !part.iter().all(char::is_ascii_hexdigit)
    };
    let parts: Vec<_> = characters
        .windows(7)
        .filter(varied)
        .map(String::from_iter)
        .collect();
    parts.into_iter()
}

fn run(project: &Project, arguments: &str, password: &str) -> Outcome {
    Outcome::of(
        project
            .command(arguments)
            .env("STACKCTL_VAR_password", password),
    )
}

#[test]
#[ignore = "long"]
fn long_no_part_of_a_secret_shows_whatever_a_template_makes_of_it() {
    let mut random = fastrand::Rng::with_seed(31);
    let piped = |one: &str, other: &str| format!("{one} | {other}");
    let helm = chains(&mut random, &HELM, piped);
    let tera = chains(&mut random, &TERA, piped);
    let hcl = chains(&mut random, &HCL, |one, other| other.replace('@', one));
    let made = hcl.join(", ").replace('@', "var.password");
    let values = format!(
        "values = {{ password = var.password, made = [{made}], letters = split(\"\", var.password) }}"
    );
    let server = Server::borrow();
    let templated = manifests("tera", &values).replace(".yaml", ".yaml.tera");
    let project = server.project(&(templated + &release("chart", "chart", &values)));
    let of_helm = helm
        .iter()
        .map(|chain| format!("{{{{ .Values.password | {chain} | quote }}}}"));
    let letters = "{{ .Values.letters | join \"_\" | toJson }}".to_owned();
    write_chart(
        &project,
        "chart",
        "1.0.0",
        &config_map_of("helm", of_helm.chain([letters])),
    );
    let of_tera = tera
        .iter()
        .map(|chain| format!("{{{{ values.password | {chain} }}}}"));
    let of_hcl = (0..hcl.len()).map(|index| format!("{{{{ values.made[{index}] | lower }}}}"));
    let manifests = config_map_of("tera", of_tera) + &config_map_of("hcl", of_hcl);
    project
        .write("variables.hcl", VARIABLE)
        .write("tera.yaml.tera", manifests);

    let mut passwords = vec!["a&b-pa55w0rd".to_owned()];
    passwords.extend([20, 135, 60].map(|length| awkward_secret(&mut random, length)));
    let (mut printed, mut forms) = (String::new(), passwords.clone());
    for password in &passwords {
        let plan = run(&project, PLAN_JSON, password).exits(0);
        for name in ["helm", "tera", "hcl"] {
            let data = change_to(&plan.json(), name)["after"]["data"].clone();
            for (key, value) in data.as_object().unwrap() {
                let expected = if key == "plain" { "readable" } else { MASK };
                // The start of an indented text is the same whatever the secret.
                assert!(value == expected || value == "   ", "{name} {key}: {value}");
            }
        }
        printed += &plan.text();
        for arguments in [
            "cluster plan --output markdown",
            "component render-manifest",
            "cluster render --out rendered",
            "cluster apply --confirm --verbose",
        ] {
            printed += &run(&project, arguments, password).exits(0).text();
        }
        for file in ["components/chart", "components/tera", "values/chart"] {
            printed += &project.read(&format!("rendered/default/{file}.yaml"));
        }
        for map in server.get("configmaps helm tera hcl")["items"]
            .as_array()
            .unwrap()
        {
            let data = map["data"].as_object().unwrap().iter();
            let made = data.filter(|(key, _)| *key != "plain");
            forms.extend(made.map(|(_, value)| value.as_str().unwrap().to_owned()));
        }
    }
    // With no Helm run, and then with no secret in the config, only the cluster knows what is secret.
    server.kubectl(r#"patch configmap helm -p '{"data":{"f0":"by hand"}}'"#);
    let drift = run(&project, PLAN_JSON, &passwords[3])
        .exits(0)
        .says("data.f0");
    server.configure(&project, &crate::applying::fixtures::manifests("tera", ""));
    project.write("tera.yaml", stream(&[config_map("tera", "public")]));
    printed += &(drift.text() + &run(&project, PLAN_JSON, "unrelated").exits(0).text());

    let shown: HashSet<_> = parts_of(&printed).collect();
    for form in &forms {
        let leak = parts_of(form).find(|part| shown.contains(part));
        assert_eq!(leak, None, "of {form:?}");
    }
}

#[test]
fn a_secret_that_breaks_a_render_is_not_quoted_and_other_errors_stay_readable() {
    let project = Project::empty();
    let values = "values = { password = var.password }";
    let configure = |component: String| {
        let component = component.replace("NAMESPACE", "default");
        project.write(
            "stack.hcl",
            format!("{VARIABLE}\ncluster \"local\" {{\n{component}\n}}"),
        );
    };
    let render = |arguments: &str| {
        let arguments = format!("component render-manifest {arguments}");
        run(&project, &arguments, "tiny: xylophone\nquokka")
    };
    let hides = |outcome: Outcome| {
        let text = outcome.text().to_lowercase();
        assert!(
            !text.contains("xylo") && !text.contains("quok") && text.contains(MASK),
            "{text}"
        );
        outcome
    };
    configure(release("chart", "chart", values));
    for template in [
        "{{ fail (printf \"bad value %s here\" (upper .Values.password)) }}",
        "{{ if contains \":\" .Values.password }}{{ fail (upper .Values.password) }}{{ end }}",
        "a: *{{ .Values.password | substr 6 15 | upper }}",
    ] {
        write_chart(&project, "chart", "1.0.0", template);
        hides(render("").exits(1)).says("templates/all.yaml");
    }
    render("--show-sensitive").exits(1).says("XYLOPHONE");
    write_chart(
        &project,
        "chart",
        "1.0.0",
        "{{ required \"set a host\" .Values.host }}",
    );
    render("").exits(1).says("set a host").never_says(MASK);

    // This one refuses the stand-in alone.
    let parsing = config_map_of(
        "parsed",
        ["{{ index (splitList \" \" .Values.password) 1 | upper | quote }}".into()].into_iter(),
    );
    write_chart(&project, "chart", "1.0.0", &parsing);
    hides(render("").exits(0))
        .says("name: parsed")
        .says("stand-in")
        .never_says("readable");

    configure(manifests("tera", values).replace(".yaml", ".yaml.tera"));
    project.write("tera.yaml.tera", "a: {{ values.password | upper | int }}");
    hides(render("").exits(1)).says("tera.yaml.tera");
}

#[test]
fn what_lookup_reads_from_a_secret_is_masked_as_is_a_rejected_value() {
    let server = Server::borrow();
    server.kubectl("create namespace NAMESPACE");
    server.kubectl("create secret generic theirs --from-literal password=wombat_Kettle");
    let project = server.project(&release("chart", "chart", ""));
    let found = "(lookup \"v1\" \"Secret\" .Release.Namespace \"theirs\").data.password | b64dec";
    let listed = "(first (lookup \"v1\" \"Secret\" .Release.Namespace \"\").items).data | toJson";
    let fields = [found, listed].map(|text| format!("{{{{ {text} | upper | quote }}}}"));
    let template = config_map_of("chart", fields.into_iter());
    write_chart(&project, "chart", "1.0.0", &template);
    let plan = project.succeeds(PLAN_JSON).never_says("WOMBAT").json();
    let expected = json!({"plain": "readable", "f0": MASK, "f1": MASK});
    assert_eq!(change_to(&plan, "chart")["after"]["data"], expected);

    let label = format!("labels: {{ a: {{{{ {found} | upper | trunc 7 }}}} }}, name:");
    write_chart(
        &project,
        "chart",
        "1.0.0",
        &template.replace("name:", &label),
    );
    project
        .fails(APPLY)
        .says("Invalid value")
        .never_says("WOMBAT");
}

#[test]
fn terraforms_planned_values_are_shown_without_what_it_makes_of_a_secret() {
    let (server, project) = (Server::borrow(), Project::empty());
    let terraform = r#"
        variable "token" { type = string }
        locals { loud = upper(var.token) }
        resource "terraform_data" "machine" {
          input            = strrev(local.loud)
          triggers_replace = { size = "large", key = sensitive("its-own-secret") }
        }"#;
    write_platform(&project, &server, &setting("token"), terraform);
    project.write(
        "stack.hcl",
        format!("{VARIABLE}\ncluster \"./platform\" {{ token = var.password }}"),
    );
    let plan = |arguments, password| {
        let outcome = run(&project, arguments, password).exits(0);
        outcome.never_says("TABMOW").never_says("its-own-secret")
    };
    plan("cluster plan", "wombat-one").says("triggers_replace.size: \"large\"");
    let [one, other] =
        ["wombat-one", "wombat-two"].map(|password| plan(PLAN_JSON, password).json());
    let machine = &one["clusters"][0]["infrastructure"][0];
    let expected = json!({"input": MASK, "triggers_replace": {"size": "large", "key": MASK}});
    assert_eq!(machine["after"], expected);
    assert_eq!(machine["type"], "terraform_data");
    assert_eq!(machine["afterUnknown"]["id"], Value::Bool(true));
    assert_eq!(one["digest"], other["digest"]);
}

#[test]
fn a_secret_of_a_megabyte_is_masked() {
    let mut random = fastrand::Rng::with_seed(34);
    let component = manifests(
        "big",
        "values = { password = sensitive(file(\"password\")) }",
    );
    let component = component
        .replace(".yaml", ".yaml.tera")
        .replace("NAMESPACE", "default");
    let project = Project::new(&format!("cluster \"local\" {{\n{component}\n}}"));
    let fields = ["x{{ values.password }}".to_owned()];
    project.write("big.yaml.tera", config_map_of("big", fields.into_iter()));
    let varied: String = (0..1 << 20).map(|_| random.alphanumeric()).collect();
    for password in [varied, "a".repeat(100_000)] {
        project.write("password", password);
        let rendered = project.succeeds("component render-manifest").says(MASK);
        assert!(rendered.text().len() < 1000);
    }
}
