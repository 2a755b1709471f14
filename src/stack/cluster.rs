//! One cluster: its name, its platform's settings and its Terraform module.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::Map;

use super::inputs::Inputs;
use super::model::{Backend, Cluster, Outputs, Platform, Provides};
use super::{names, terraform};
use crate::catalog::{
    self, Body, Folder, Instance, Kind, Nested, Placed, Settings, alternatives, resolve_path,
};
use crate::config::Value;
use crate::diagnostic::{Diagnostic, Diagnostics, Span};

const PROVIDES: [(&str, Provides); 4] = [
    ("local-control-plane", Provides::LocalControlPlane),
    ("existing-cluster", Provides::ExistingCluster),
    ("kubeconfig", Provides::Kubeconfig),
    ("hosts", Provides::Hosts),
];

/// As much of a cluster as is read when another one was chosen.
pub(super) struct Named {
    pub name: String,
    pub name_span: Span,
    pub asset_dir: Result<Placed<PathBuf>, Diagnostics>,
    pub instance: Instance,
}

/// What a cluster's components are made from, once before Terraform and again after it.
pub(super) struct Blueprint {
    pub name: String,
    pub instance: Instance,
    pub platform: Rc<Folder>,
    pub settings: Settings,
    /// `None` if the module has an error.
    pub output_names: Option<BTreeSet<String>>,
}

impl Named {
    pub(super) fn new(instance: Instance, directory: &Path) -> Result<Self, Diagnostics> {
        let mut found = Diagnostics::default();
        let block = &instance.block;
        if block.labels.len() != 1 {
            return Err(
                Diagnostic::error("a `cluster` block takes one label: its platform")
                    .at(&block.span)
                    .help("write `cluster \"local\" { cluster_name = \"...\" }`")
                    .into(),
            );
        }
        let name = block.peek_placed::<String>("cluster_name", &mut found);
        let Placed { value: name, span } = name.unwrap_or_else(|| Placed {
            value: "default".into(),
            span: block.span.clone(),
        });
        found.keep(names::check("a cluster", &name, &span));
        found.or_value(Self {
            asset_dir: asset_dir(&name, &instance, directory),
            name,
            name_span: span,
            instance,
        })
    }

    /// The clusters that it comes after.
    pub(super) fn after(
        &self,
        inputs: &Inputs,
        found: &mut Diagnostics,
    ) -> Option<Placed<Vec<String>>> {
        self.instance.block.peek("after")?;
        inputs.enter_cluster(&self.name);
        bound(&self.instance, &self.name, None, Value::unknown()).peek_placed("after", found)
    }

    pub(super) fn load(
        &self,
        stack_name: &str,
        backend: Option<&Backend>,
        inputs: &Inputs,
        found: &mut Diagnostics,
    ) -> Option<(Cluster, Blueprint)> {
        let span = &self.instance.block.span;
        let label = self.instance.block.labels.concat();
        let asset_dir = found.keep(self.asset_dir.clone());
        inputs.enter_cluster(&self.name);
        let (folder, _) = found.keep(inputs.folder(Kind::Platform, &label, span))?;
        found.extend(older_name(&label, &folder, span));
        let provides = found.keep(provides(&folder, span))?;

        let mut mistakes = Diagnostics::default();
        let block = bound(&self.instance, &self.name, Some(&folder), Value::unknown());
        let mut body = block.open(&mut mistakes);
        folder
            .schema
            .translate(&mut body, &inputs.catalog.scope, &mut mistakes);
        take_what_others_read(&mut body);
        let shared = body.read("shared", &mut mistakes).unwrap_or_default();
        let protect = body.read("protect", &mut mistakes).unwrap_or_default();
        let soak_time = body.read("soak_time", &mut mistakes).unwrap_or_default();
        let has_terraform = folder
            .files
            .keys()
            .any(|path| path.starts_with(terraform::FOLDER));
        let own_files = has_terraform
            .then(|| body.read_placed("terraform_files", &mut mistakes))
            .flatten();
        let own_variables = has_terraform
            .then(|| body.take("terraform_variables"))
            .flatten();
        let mut facts = platform_facts(&self.name, &folder);
        let backend_settings = backend.map(|backend| backend.settings.clone());
        let backend_settings = backend_settings.unwrap_or_default().into();
        facts.push(("backend".into(), Value::from_json(&backend_settings)));
        let scope = inputs
            .catalog
            .scope
            .with("cluster", Value::object(facts.clone()));
        let subject = format!("the platform `{}`", folder.name);
        let settings = inputs
            .reader(&scope, &subject)
            .read(&folder.schema, body, &mut mistakes);
        let json = known_settings(&settings, &mut mistakes);

        let mut module = None;
        let mut output_names = (!has_terraform).then(BTreeSet::new);
        if has_terraform {
            let request = terraform::Request {
                folder: &folder,
                own_files: own_files.as_ref(),
                own_variables,
                settings: json.as_ref(),
                cluster: Value::object(facts).to_json().unwrap_or_default(),
                stack_name,
            };
            (module, output_names) = mistakes.keep(request.build(inputs)).unzip();
        }
        found.extend(mistakes);
        let cluster = Cluster {
            name: self.name.clone(),
            stack_name: stack_name.to_owned(),
            span: span.clone(),
            asset_dir: asset_dir.map(|folder| folder.value).unwrap_or_default(),
            shared,
            protect,
            soak_time,
            platform: Platform {
                name: folder.name.clone(),
                is_built_in: folder.path.is_none(),
                provides,
                settings: json.unwrap_or_default(),
                terraform: module,
            },
            when_creating: settings.when_creating.clone(),
            when_destroying: settings.when_destroying.clone(),
            backend: backend.cloned(),
            components: Vec::new(),
        };
        let blueprint = Blueprint {
            name: self.name.clone(),
            instance: self.instance.clone(),
            platform: folder,
            settings,
            output_names,
        };
        Some((cluster, blueprint))
    }
}

impl Blueprint {
    /// `cluster.outputs`, in which those that Terraform has not given yet are unknown.
    pub(super) fn outputs(&self, known: &Outputs, inputs: &Inputs) -> Value {
        let Some(names) = &self.output_names else {
            return Value::unknown();
        };
        Value::object(names.iter().map(|name| {
            let output = known.get(name);
            let json = output.and_then(|output| output.value.as_ref());
            let mut value = json.map_or_else(Value::unknown, Value::from_json);
            value.sensitive = output.is_some_and(|output| output.sensitive);
            if value.sensitive {
                catalog::for_each_text(&value, &mut |text| inputs.secrets.add(text));
            }
            (name.clone(), value)
        }))
    }

    /// `cluster`, as the user's expressions see it.
    pub(super) fn cluster_value(&self, outputs: Value) -> Value {
        cluster_value(&self.instance, &self.name, Some(&self.platform), outputs)
    }
}

/// What a folder's expressions know of every cluster.
pub(super) fn platform_facts(name: &str, platform: &Folder) -> Vec<(String, Value)> {
    let provides = platform.platform.provides.as_ref();
    let provides = provides.map_or("", |provides| &provides.value);
    vec![
        ("name".into(), name.into()),
        ("platform".into(), platform.name.as_str().into()),
        ("provides".into(), provides.into()),
    ]
}

/// The warning for a folder that was found by one of its aliases.
pub(super) fn older_name(written: &str, folder: &Folder, span: &Span) -> Option<Diagnostic> {
    let is_alias = written != folder.name && !catalog::is_path(written);
    is_alias.then(|| {
        let (noun, name) = (folder.kind.noun(), &folder.name);
        Diagnostic::warning(format!("the {noun} `{written}` is now called `{name}`"))
            .at(span)
            .help("`stackctl migrate` rewrites it")
    })
}

fn cluster_value(
    instance: &Instance,
    name: &str,
    platform: Option<&Folder>,
    outputs: Value,
) -> Value {
    let mut fields = vec![
        ("name".to_owned(), name.into()),
        ("outputs".to_owned(), outputs),
    ];
    fields.extend(platform.map(|folder| ("platform".into(), folder.name.as_str().into())));
    fields.extend(instance.each.clone().map(|each| ("each".into(), each)));
    Value::object(fields)
}

fn bound(instance: &Instance, name: &str, platform: Option<&Folder>, outputs: Value) -> Nested {
    let mut block = instance.block.clone();
    block.bind("cluster", &cluster_value(instance, name, platform, outputs));
    block
}

fn take_what_others_read(body: &mut Body) {
    for key in ["cluster_name", "asset_dir", "for_each", "include", "after"] {
        body.take(key);
    }
    body.take_blocks("component");
}

fn asset_dir(
    name: &str,
    instance: &Instance,
    directory: &Path,
) -> Result<Placed<PathBuf>, Diagnostics> {
    let mut found = Diagnostics::default();
    let block = bound(instance, name, None, Value::unknown());
    let written = block.peek_placed::<String>("asset_dir", &mut found);
    let Placed { value, span } = written.unwrap_or_else(|| Placed {
        value: format!(".stackctl/{name}"),
        span: block.span.clone(),
    });
    let path = resolve_path(&value, &span);
    let directory = std::path::absolute(directory).unwrap_or_default();
    if resolve_path(".", &span).starts_with(&path) || directory.starts_with(&path) {
        found.push(
            Diagnostic::error(
                "`asset_dir` cannot hold the stack itself, which it would hide from git",
            )
            .at(&span)
            .help("name a folder that only stackctl uses, or leave `asset_dir` out"),
        );
    } else if path.is_file() {
        found.push(Diagnostic::error("`asset_dir` names a file, not a folder").at(&span));
    }
    found.or_value(Placed { value: path, span })
}

fn provides(folder: &Folder, used_at: &Span) -> Result<Provides, Diagnostic> {
    let written = folder.platform.provides.as_ref();
    let known =
        (PROVIDES.iter()).find(|(name, _)| written.is_some_and(|written| written.value == *name));
    known.map(|(_, provides)| *provides).ok_or_else(|| {
        Diagnostic::error(format!(
            "the platform `{}` must set `provides` to {}",
            folder.name,
            alternatives(&PROVIDES.map(|(name, _)| name))
        ))
        .at(written.map_or(used_at, |written| &written.span))
    })
}

/// `None` if a setting is wrong, or uses the outputs that it helps to make.
fn known_settings(
    settings: &Settings,
    found: &mut Diagnostics,
) -> Option<Map<String, serde_json::Value>> {
    if found.has_errors() {
        return None;
    }
    let json = settings.values.iter().map(|(name, value)| {
        let json = value.to_json().ok_or_else(|| {
            Diagnostic::error(format!("`{name}` cannot use `cluster.outputs`"))
                .at(settings.place(name))
                .help("Terraform makes the outputs from the cluster's settings, so only components can use them")
        })?;
        Ok((name.clone(), json))
    });
    found.keep(json.collect::<Result<_, Diagnostic>>())
}
