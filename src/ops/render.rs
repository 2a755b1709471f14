//! A cluster's Terraform and manifests as text, with no cluster and no credentials.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component as PathPart, Path};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use crate::diagnostic::Diagnostic;
use crate::helm::{Helm, Rendering};
use crate::object::{Object, mask};
use crate::progress::Reporter;
use crate::secrets::Secrets;
use crate::stack::{Cluster, Component, Release, Scopes};
use crate::{files, run, terraform, yaml};

/// Lists what the last render wrote, which is all that the next one may remove.
const WRITTEN_LIST: &str = ".stackctl-rendered";
const CHARTS_AT_ONCE: usize = 4;

pub(crate) struct Renderer<'a> {
    pub helm: Helm<'a>,
    pub reporter: &'a Reporter,
    /// `None` if the user asked to see them.
    pub secrets: Option<&'a Secrets>,
}

impl Renderer<'_> {
    /// The objects of each of `components`, its chart's first, with their namespaces filled in.
    pub(crate) async fn objects(
        &self,
        cluster: &Cluster,
        components: &[&Component],
    ) -> Result<Vec<Vec<Value>>> {
        let rendered: Vec<Vec<Object>> = stream::iter(components)
            .map(|component| self.component_objects(component))
            .buffered(CHARTS_AT_ONCE)
            .try_collect()
            .await?;
        let others = cluster
            .components
            .iter()
            .flat_map(|component| &component.objects);
        let scopes = Scopes::of(rendered.iter().flatten().chain(others));
        let masked = rendered
            .into_iter()
            .zip(components)
            .map(|(objects, component)| {
                let settled = objects.into_iter().map(|mut object| {
                    object.settle_namespace(scopes.is_namespaced(&object), &component.namespace);
                    self.shown(&object, component)
                });
                settled.collect()
            });
        Ok(masked.collect())
    }

    fn shown(&self, object: &Object, component: &Component) -> Value {
        let mut body = Value::clone(&object.body);
        let Some(secrets) = self.secrets else {
            return body;
        };
        mask::hide(&mut body, &object.sensitive);
        if mask::is_hidden_whole(&body) {
            let message = format!("{} is {}", object.id, mask::HIDDEN_WHOLE);
            self.reporter.warn(
                Diagnostic::warning(message).about(format!("component `{}`", component.name)),
            );
        }
        secrets.mask_json(&body)
    }

    async fn chart_objects(&self, release: &Release, namespace: &str) -> Result<Vec<Object>> {
        let chart = &self.helm.fetch(&release.chart).await?;
        let rendering = Rendering {
            release,
            namespace,
            chart,
        };
        match self.secrets {
            Some(_) => self.helm.render_offline_traced(rendering).await,
            None => self.helm.render_offline(rendering, &[]).await,
        }
    }

    async fn component_objects(&self, component: &Component) -> Result<Vec<Object>> {
        let name = &component.name;
        if component.is_deferred() {
            let message = format!(
                "`{name}` uses an output whose value is not known here, so it is not rendered"
            );
            self.reporter
                .warn(Diagnostic::warning(message).at(&component.span));
        }
        let mut objects = match &component.release {
            Some(release) => self
                .chart_objects(release, &component.namespace)
                .await
                .with_context(|| format!("cannot render the chart of `{name}`"))?,
            None => Vec::new(),
        };
        objects.extend(component.objects.iter().cloned());
        Ok(objects)
    }

    /// Text by path within the cluster's folder.
    pub(crate) async fn files(&self, cluster: &Cluster) -> Result<BTreeMap<String, String>> {
        let mut files = BTreeMap::new();
        for (path, text) in terraform::root_module(cluster)? {
            files.insert(
                format!("terraform/{path}"),
                self.masked_terraform(&path, text),
            );
        }
        let components = Vec::from_iter(cluster.components.iter().filter(|it| it.module.is_none()));
        for (component, objects) in components
            .iter()
            .zip(self.objects(cluster, &components).await?)
        {
            let name = &component.name;
            files.insert(
                format!("components/{name}.yaml"),
                manifest(component, &objects)?,
            );
            if let Some(release) = &component.release {
                let values = match self.secrets {
                    Some(secrets) => secrets.mask_json(&release.public_values()),
                    None => release.values.clone().into(),
                };
                files.insert(format!("values/{name}.yaml"), yaml::to_string(&values)?);
            }
        }
        Ok(files)
    }

    /// Users' values are only in the JSON files.
    fn masked_terraform(&self, path: &str, text: String) -> String {
        match (self.secrets, serde_json::from_str(&text)) {
            (Some(secrets), Ok(json)) if path.ends_with(".json") && secrets.appear_in(&text) => {
                format!("{:#}\n", secrets.mask_json(&json))
            }
            _ => text,
        }
    }
}

/// The named components, or else all, with the outputs that they use as those are stored.
pub(crate) async fn chosen(
    context: &run::context::Context<'_>,
    cluster: &Cluster,
    names: &[String],
) -> Result<Vec<Component>> {
    let is_chosen = |it: &Component| names.is_empty() || names.contains(&it.name);
    let needs_outputs = |it: &Component| is_chosen(it) && it.module.is_none() && it.uses_outputs();
    let mut components = match cluster.components.iter().any(needs_outputs) {
        true => context.components_as_stored(cluster).await?,
        false => cluster.components.clone(),
    };
    components.retain(is_chosen);
    Ok(components)
}

pub(crate) fn manifest(component: &Component, objects: &[Value]) -> Result<String> {
    let name = &component.name;
    let mut text = match component.is_deferred() {
        true => format!("# Component: {name} (known after apply)\n"),
        false => format!("# Component: {name}\n"),
    };
    for object in objects {
        text += "---\n";
        text += &yaml::to_string(object)?;
    }
    Ok(text)
}

/// Writes the files, and removes those of the last render that are no longer among them.
pub(crate) fn write(folder: &Path, rendered: &BTreeMap<String, String>) -> Result<()> {
    let list = folder.join(WRITTEN_LIST);
    let is_inside = |path: &&str| {
        let mut parts = Path::new(path).components();
        parts.all(|part| matches!(part, PathPart::Normal(_))) && folder.join(path).is_file()
    };
    let earlier = files::read_if_present(&list)?.unwrap_or_default();
    for stale in earlier
        .lines()
        .filter(is_inside)
        .filter(|path| !rendered.contains_key(*path))
    {
        files::remove_if_present(&folder.join(stale))?;
    }
    let names: String = rendered.keys().flat_map(|path| [path, "\n"]).collect();
    let paths = rendered
        .iter()
        .map(|(path, text)| (folder.join(path), text));
    for (path, text) in [(list, &names)].into_iter().chain(paths) {
        let parent = path.parent().unwrap_or(folder);
        fs::create_dir_all(parent)
            .with_context(|| format!("cannot create the folder {}", parent.display()))?;
        files::write_private(&path, text)?;
    }
    Ok(())
}
