//! The work that every tool is given: components of 20 objects, five layers deep.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::Project;

const LAYERS: usize = 5;
pub(crate) const OBJECTS_EACH: usize = 20;
pub(crate) const NAMESPACE: &str = "bench";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Manifests,
    Charts,
    /// Of one base, with one more overlay that includes them all.
    Overlays,
}

pub(crate) fn objects(component: &str, value: &str) -> Vec<Value> {
    let mut objects = Vec::new();
    for index in 0..4 {
        let name = format!("{component}-{index}");
        let labels = json!({"app": name});
        let mut add = |api_version: &str, kind: &str, mut fields: Value| {
            fields["apiVersion"] = api_version.into();
            fields["kind"] = kind.into();
            fields["metadata"] = json!({"name": name, "namespace": NAMESPACE, "labels": labels});
            objects.push(fields);
        };
        let value = if index == 0 { value } else { "fixed" };
        add(
            "v1",
            "ConfigMap",
            json!({"data": {"value": value, "settings": "x".repeat(200)}}),
        );
        add(
            "v1",
            "Secret",
            json!({"data": {"token": "bm90IGEgcmVhbCB0b2tlbg=="}}),
        );
        add(
            "rbac.authorization.k8s.io/v1",
            "Role",
            json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list"]}]}),
        );
        add(
            "v1",
            "Service",
            json!({"spec": {"selector": labels, "ports": [{"port": 80}]}}),
        );
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "example.test/app:1"}]}});
        add(
            "apps/v1",
            "Deployment",
            json!({"spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": pod}}),
        );
    }
    objects
}

pub(crate) fn yaml(objects: &[Value]) -> String {
    objects
        .iter()
        .map(|object| format!("---\n{}", stackctl::yaml::to_string(object).unwrap()))
        .collect()
}

/// A stack, a folder for kubectl, a helmfile and a Terraform module, all of the same files.
pub(crate) fn project(form: Form, components: usize) -> Project {
    let project = Project::empty();
    let (mut blocks, mut releases) = (String::new(), Vec::new());
    let mut resources = json!({});
    let width = components / LAYERS;
    for index in 0..components {
        let name = format!("c{index}");
        let needs: Vec<_> = index
            .checked_sub(width)
            .map(|below| format!("c{below}"))
            .into_iter()
            .collect();
        let source = match form {
            Form::Manifests => {
                project.write(
                    &format!("manifests/{name}.yaml"),
                    yaml(&objects(&name, "first")),
                );
                format!("source = \"manifests\"\n files = [\"manifests/{name}.yaml\"]")
            }
            Form::Overlays => {
                let overlay = json!({
                    "resources": ["../../base"],
                    "namePrefix": format!("{name}-"),
                    "labels": [{"pairs": {"component": name}, "includeSelectors": true}],
                    "images": [{"name": "example.test/app", "newTag": "2"}],
                });
                project.write(
                    &format!("overlays/{name}/kustomization.yaml"),
                    overlay.to_string(),
                );
                format!("source = \"kustomize\"\n path = \"overlays/{name}\"")
            }
            Form::Charts => {
                project.write(
                    &format!("charts/{name}/Chart.yaml"),
                    format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n"),
                );
                project.write(
                    &format!("charts/{name}/templates/all.yaml"),
                    yaml(&objects(&name, "{{ .Chart.Version }}")),
                );
                format!("source = \"helm\"\n chart = \"./charts/{name}\"")
            }
        };
        let references: String = needs
            .iter()
            .map(|needed| format!("component.{needed}"))
            .collect();
        blocks += &format!(
            "component \"{name}\" {{\n {source}\n namespace = \"{NAMESPACE}\"\n depends_on = [{references}]\n}}\n"
        );
        let needed: Vec<_> = needs
            .iter()
            .map(|it| format!("helm_release.{it}"))
            .collect();
        resources[&name] = json!({"name": name, "namespace": NAMESPACE, "chart": format!("./charts/{name}"), "depends_on": needed});
        releases.push(json!({"name": name, "namespace": NAMESPACE, "chart": format!("./charts/{name}"), "needs": needs}));
    }
    if form == Form::Overlays {
        let all: Vec<_> = (0..components).map(|index| format!("c{index}")).collect();
        project
            .write("base/all.yaml", yaml(&objects("base", "first")))
            .write("base/kustomization.yaml", "resources: [all.yaml]")
            .write(
                "overlays/kustomization.yaml",
                json!({"resources": all}).to_string(),
            );
    }
    project.write(
        "stack.hcl",
        format!("cluster \"self-managed\" {{\n{blocks}}}\n"),
    );
    let providers = json!({"helm": {"source": "registry.terraform.io/hashicorp/helm"}});
    let module = json!({"terraform": {"required_providers": providers}, "resource": {"helm_release": resources}});
    project.write("main.tf.json", module.to_string());
    project.write(
        "helmfile.yaml",
        stackctl::yaml::to_string(&json!({"releases": releases})).unwrap(),
    );
    project
}

/// One server-side apply for each object.
pub(crate) fn curl_config(components: usize, server: &str, pki: &Path) -> String {
    let request = |object: Value| {
        let [api, kind, name] = ["/apiVersion", "/kind", "/metadata/name"].map(|field| {
            object
                .pointer(field)
                .unwrap()
                .as_str()
                .unwrap()
                .to_lowercase()
        });
        let root = if api == "v1" { "api" } else { "apis" };
        let path = format!("{root}/{api}/namespaces/{NAMESPACE}/{kind}s/{name}");
        let options = json!({
            "url": format!("{server}/{path}?fieldManager=curl&fieldValidation=Ignore"),
            "request": "PATCH",
            "header": "Content-Type: application/apply-patch+yaml",
            "data-binary": object.to_string(),
            "cacert": pki.join("kubernetes-authority.crt"),
            "cert": pki.join("admin.crt"),
            "key": pki.join("admin.key"),
            "output": "/dev/null",
        });
        let lines = options.as_object().unwrap().iter();
        let lines: String = lines
            .map(|(name, value)| format!("{name} = {value}\n"))
            .collect();
        lines + "http1.1\nfail\n"
    };
    let all = (0..components).flat_map(|index| objects(&format!("c{index}"), "first"));
    all.map(request).collect::<Vec<_>>().join("next\n")
}

/// Clusters that share one server. Each has a namespace of its own, and each component two objects.
pub(crate) fn tenants(clusters: usize, components: usize) -> Project {
    let project = Project::new(&format!(
        r#"cluster "self-managed" {{
          for_each     = toset([for index in range({clusters}) : "k${{index}}"])
          cluster_name = each.key
          shared       = true
          component "c" {{
            for_each  = toset([for index in range({components}) : tostring(index)])
            source    = "manifests"
            namespace = cluster.name
            files     = ["c${{each.key}}.yaml"]
          }}
        }}"#
    ));
    for index in 0..components {
        let text = yaml(&objects(&format!("c{index}"), "first")[..2]);
        let text = text.replace(&format!("namespace: {NAMESPACE}"), "");
        project.write(&format!("c{index}.yaml"), text);
    }
    project
}

/// A third each of manifests, applications and catalog entries.
pub(crate) fn fleet(clusters: usize, components: usize) -> Project {
    let block = |index: usize| match index % 3 {
        0 => format!(
            "component \"c{index}\" {{\n source = \"manifests\"\n files = [\"c{index}.yaml\"]\n}}\n"
        ),
        1 => format!(
            "component \"c{index}\" {{\n source = \"httpbin\"\n namespace = \"n{index}\"\n}}\n"
        ),
        _ => format!(
            "component \"c{index}\" {{\n source = \"app\"\n container \"main\" {{\n image = \"example.test/app:1\"\n env = {{ CLUSTER = cluster.name }}\n}}\n}}\n"
        ),
    };
    let blocks: String = (0..components).map(block).collect();
    let project = Project::new(
        &(0..clusters)
            .map(|index| {
                format!("cluster \"local\" {{\n cluster_name = \"k{index}\"\n{blocks}}}\n")
            })
            .collect::<String>(),
    );
    for index in (0..components).step_by(3) {
        project.write(
            &format!("c{index}.yaml"),
            yaml(&objects(&format!("c{index}"), "first")),
        );
    }
    project
}

/// Chains of one module, each of which takes the output of the one before it, for stackctl and for Terragrunt.
pub(crate) fn modules(chains: usize, length: usize) -> Project {
    const MODULE: &str = "variable \"before\" { default = \"\" }\nresource \"terraform_data\" \"it\" { input = var.before }\noutput \"id\" { value = terraform_data.it.id }\n";
    let (project, mut blocks) = (Project::empty(), String::new());
    for (chain, link) in (0..chains).flat_map(|chain| (0..length).map(move |link| (chain, link))) {
        let name = format!("m{chain}-{link}");
        let (mut variables, mut terragrunt) = (String::new(), String::new());
        if let Some(before) = link.checked_sub(1).map(|link| format!("m{chain}-{link}")) {
            variables = format!("before = component.{before}.outputs.id");
            terragrunt = format!(
                "dependency \"before\" {{ config_path = \"../{before}\" }}\ninputs = {{ before = dependency.before.outputs.id }}\n"
            );
        }
        blocks += &format!(
            "component \"{name}\" {{\n source = \"terraform\"\n path = \"modules/{name}\"\n variables = {{ {variables} }}\n}}\n"
        );
        project
            .write(&format!("modules/{name}/main.tf"), MODULE)
            .write(&format!("terragrunt/{name}/main.tf"), MODULE)
            .write(&format!("terragrunt/{name}/terragrunt.hcl"), terragrunt);
    }
    project.write(
        "stack.hcl",
        format!("backend \"local\" {{}}\ncluster \"self-managed\" {{\n{blocks}}}\n"),
    );
    project
}
