//! One cluster: its name, its platform's settings and its Terraform module.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use jiff::Timestamp;
use serde_json::Map;

use super::inputs::Inputs;
use super::model::{Backend, Cluster, Platform, Provides};
use super::outputs::OutputNames;
use super::purpose::Part;
use super::{capabilities, names, references, terraform};
use crate::catalog::{
    self, Body, Entry, Folder, Instance, Kind, Nested, Placed, Reader, Settings, alternatives,
    resolve_path,
};
use crate::config::{Mention, Scope, Value};
use crate::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::releases::RELEASES;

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

/// What a cluster's components are made from.
pub(super) struct ClusterScope {
    pub name: String,
    pub instance: Instance,
    pub platform: Rc<Folder>,
    pub settings: Settings,
    /// `cluster`, as its components' folders see it, but for its settings, outputs and components.
    pub facts: Vec<(String, Value)>,
    /// `None` if the module has an error.
    pub output_names: Option<BTreeSet<String>>,
    pub names: OutputNames,
    /// Where its own settings use outputs.
    pub mentions: Vec<Mention>,
    pub awaits_outputs: bool,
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
        let mut with_locals = block.clone();
        with_locals.declare_locals(&mut found);
        let name = with_locals.peek_placed::<String>("cluster_name", &mut found);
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
        let (block, _) = bound(&self.instance, &self.name, None, &OutputNames::unknown());
        block.peek_placed("after", found)
    }

    pub(super) fn load(
        &self,
        stack_name: &str,
        backend: Option<&Backend>,
        names: OutputNames,
        inputs: &Inputs,
        found: &mut Diagnostics,
    ) -> Option<(Cluster, ClusterScope)> {
        let span = &self.instance.block.span;
        let label = self.instance.block.labels.concat();
        let asset_dir = found.keep(self.asset_dir.clone());
        inputs.enter_cluster(&self.name);
        let (folder, _) = found.keep(inputs.folder(Kind::Platform, &label, span))?;
        found.extend(older_name(&label, &folder, span));
        let provides = found.keep(provides(&folder, span))?;

        let mut mistakes = Diagnostics::default();
        let for_settings = OutputNames {
            platform: None,
            ..names.clone()
        };
        let (block, _) = bound(&self.instance, &self.name, Some(&folder), &for_settings);
        let mut mentions = block.mentions(&references::ROOTS, &["component", "locals"]);
        mentions.retain(|it| it.root != "cluster");
        let may_wait = !mentions.is_empty() || !names.component.is_unknown();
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
        let recollection = inputs.recollection(&self.name);
        let reader = Reader {
            recorded: recollection.platform.as_ref(),
            ..inputs.reader(&scope, &subject)
        };
        let settings = reader.read(&folder.schema, body, &mut mistakes);
        let recorded = settings.to_record(&folder.schema);
        if !has_terraform && !recorded.is_empty() {
            let message = format!(
                "{subject} has no Terraform, whose state would keep its `recorded` settings"
            );
            mistakes.push(Diagnostic::error(message).at(span));
        }
        let (declared, capabilities) =
            capabilities::read(&folder, &settings, &scope, inputs, &mut mistakes);
        let version = kubernetes_version(&settings, provides, recollection.kubernetes_version);
        let mut for_components = platform_facts(&self.name, &folder);
        for_components.extend([
            ("capabilities".into(), declared),
            ("kubernetes_version".into(), version),
        ]);
        let unknown = unknown_setting(&settings, own_variables.as_ref());
        let unknown = unknown.filter(|_| !mistakes.has_errors());
        let awaits_outputs = may_wait && unknown.is_some();
        mistakes.extend(unknown.filter(|_| !may_wait));
        let known =
            (settings.values.iter()).filter_map(|(name, it)| Some((name.clone(), it.to_json()?)));
        let json = (!mistakes.has_errors()).then(|| known.collect::<Map<_, _>>());

        let mut module = None;
        let mut output_names = (!has_terraform).then(BTreeSet::new);
        if has_terraform {
            let request = terraform::Request {
                folder: &folder,
                own_files: own_files.as_ref(),
                own_variables,
                settings: json
                    .as_ref()
                    .filter(|_| !settings.value().contains_unknown()),
                cluster: Value::object(facts).to_json().unwrap_or_default(),
                stack_name,
            };
            (module, output_names) = mistakes.keep(request.build(inputs)).unzip();
            module = module.or_else(|| awaits_outputs.then(Default::default));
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
                recorded,
                capabilities,
                terraform: module,
            },
            when_creating: settings.when_creating.clone(),
            when_destroying: settings.when_destroying.clone(),
            backend: backend.cloned(),
            components: Vec::new(),
            references: BTreeSet::new(),
            awaits_outputs,
        };
        let cluster_scope = ClusterScope {
            name: self.name.clone(),
            instance: self.instance.clone(),
            platform: folder,
            settings,
            facts: for_components,
            output_names,
            names,
            mentions,
            awaits_outputs,
        };
        Some((cluster, cluster_scope))
    }
}

impl ClusterScope {
    /// `cluster.outputs`, as components see it.
    pub(super) fn outputs(&self) -> Value {
        let unknown =
            |names: &BTreeSet<_>| Value::object(names.iter().map(|it| (it, Value::unknown())));
        (self.names.platform.clone())
            .or_else(|| self.output_names.as_ref().map(unknown))
            .unwrap_or_else(Value::unknown)
    }

    /// The cluster's block as its components see it, and the scope that has its locals.
    pub(super) fn block(&self) -> (Nested, Option<Scope>) {
        let names = OutputNames {
            platform: Some(self.outputs()),
            ..self.names.clone()
        };
        bound(&self.instance, &self.name, Some(&self.platform), &names)
    }

    /// What is wrong with a local of the cluster's own, used or not.
    pub(super) fn check_locals(&self, inputs: &Inputs) -> impl Iterator<Item = Diagnostic> + use<> {
        let own = self.block().1.filter(Scope::has_own_locals);
        let found = own.map(|it| it.check_all()).unwrap_or_default();
        inputs.purpose.tolerate(Part::Definitions, found)
    }
}

/// What a folder's expressions know of every cluster.
fn platform_facts(name: &str, platform: &Folder) -> Vec<(String, Value)> {
    let provides = platform.platform.provides.as_ref();
    let provides = provides.map_or("", |provides| &provides.value);
    vec![
        ("name".into(), name.into()),
        ("platform".into(), platform.name.as_str().into()),
        ("provides".into(), provides.into()),
        (
            "kubernetes_releases".into(),
            Value::from_json(&RELEASES.for_folders(Timestamp::now())),
        ),
    ]
}

/// As the config names it; or else on hosts, the one that runs or that a new cluster gets.
fn kubernetes_version(settings: &Settings, provides: Provides, running: Option<String>) -> Value {
    match settings
        .values
        .get("kubernetes_version")
        .filter(|it| !it.is_null())
    {
        Some(written) => written.clone(),
        None if provides == Provides::Hosts => {
            let version = running.unwrap_or_else(|| RELEASES.new_hosts_get.to_string());
            version.as_str().into()
        }
        None => Value::null(),
    }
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

/// The block with all the names that it may use, and the scope that has its locals.
fn bound(
    instance: &Instance,
    name: &str,
    platform: Option<&Folder>,
    names: &OutputNames,
) -> (Nested, Option<Scope>) {
    let outputs = names.platform.clone().unwrap_or_else(Value::unknown);
    let mut fields = vec![("name", name.into()), ("outputs", outputs)];
    fields.extend(platform.map(|folder| ("platform", folder.name.as_str().into())));
    fields.extend(instance.each.clone().map(|each| ("each", each)));
    let mut block = instance.block.clone();
    block.bind("cluster", &Value::object(fields));
    block.bind("clusters", &names.clusters);
    block.bind("component", &names.component);
    // `Named::new` has reported their mistakes.
    let scope = block.declare_locals(&mut Diagnostics::default());
    (block, scope)
}

fn take_what_others_read(body: &mut Body) {
    for key in ["cluster_name", "asset_dir", "for_each", "include", "after"] {
        body.take(key);
    }
    body.take_blocks("component");
    body.take_blocks("locals");
}

fn asset_dir(
    name: &str,
    instance: &Instance,
    directory: &Path,
) -> Result<Placed<PathBuf>, Diagnostics> {
    let mut found = Diagnostics::default();
    let (block, _) = bound(instance, name, None, &OutputNames::unknown());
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

/// The error for a setting that is unknown though it uses no other unit's outputs.
fn unknown_setting(settings: &Settings, variables: Option<&Entry>) -> Option<Diagnostic> {
    let unknown = settings.values.iter().filter(|it| it.1.contains_unknown());
    let unknown = unknown.map(|(name, _)| (name, settings.place(name)));
    let variables = variables.filter(|it| it.evaluate().is_ok_and(|it| it.contains_unknown()));
    let (name, span) = unknown
        .chain(variables.map(|it| (&it.name, it.value_span())))
        .next()?;
    let error = Diagnostic::error(format!("`{name}` cannot use `cluster.outputs`"));
    Some(error.at(span).help(
        "Terraform makes the outputs from the cluster's settings, so only components can use them",
    ))
}
