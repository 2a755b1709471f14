//! A block for each source of an Argo CD Application.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::checkout::{Checkout, Place};
use super::draft::{Block, Draft};
use super::{settings, values};
use crate::catalog::visible_files;
use crate::fetch;
use crate::object::reconciler::Reconciler;
use crate::object::workload::items;
use crate::object::{self, Object};
use crate::{config, yaml};

const OWN_CLUSTER: [&str; 2] = ["https://kubernetes.default.svc", "in-cluster"];

pub(super) fn sources(application: &Reconciler) -> &[Value] {
    match items(&application.spec()["sources"]) {
        [] => std::slice::from_ref(&application.spec()["source"]),
        several => several,
    }
}

pub(super) async fn application(
    draft: &mut Draft,
    of: &Reconciler,
    checkout: &Checkout<'_>,
) -> Result<()> {
    let destination = &of.spec()["destination"];
    let cluster = destination["server"]
        .as_str()
        .or(destination["name"].as_str());
    ensure!(
        cluster.is_none_or(|it| OWN_CLUSTER.contains(&it)),
        "it applies to another cluster"
    );
    draft.leave_suspension(of);
    // One with only a `ref` lends its files to the others.
    for source in sources(of)
        .iter()
        .filter(|it| it["path"].is_string() || it["chart"].is_string())
    {
        let application = Application {
            of,
            source,
            checkout,
        };
        let (mut block, objects) = application.block(draft).await?;
        block.settings.splice(
            1..1,
            destination["namespace"]
                .as_str()
                .map(|it| ("namespace", it.into())),
        );
        let kept = objects
            .as_ref()
            .map(|all| Vec::from_iter(all.iter().filter(|it| !settings::only_steers(it))));
        if kept.as_ref().is_some_and(Vec::is_empty) {
            continue;
        }
        draft.leave_steering_out(&mut block, objects.as_deref().unwrap_or_default());
        draft.add_patches(&mut block, &source["kustomize"]["patches"], kept.as_deref());
        for rule in items(&of.spec()["ignoreDifferences"]) {
            draft.leave_other_keys(
                &format!("`ignoreDifferences` of {of}"),
                rule,
                "group kind name namespace jsonPointers",
            );
            draft.ignore(&mut block, rule, &rule["jsonPointers"], kept.as_deref());
        }
        draft.blocks.push(block);
    }
    Ok(())
}

struct Application<'a> {
    of: &'a Reconciler,
    source: &'a Value,
    checkout: &'a Checkout<'a>,
}

impl Application<'_> {
    /// Also gives its objects, unless it is a chart.
    async fn block(&self, draft: &mut Draft) -> Result<(Block, Option<Vec<Object>>)> {
        let (of, source) = (self.of, self.source);
        let new = |draft: &mut Draft, kind| {
            Block::new(
                draft.take_name(&[&of.name, &format!("{}-{}", of.namespace, of.name)]),
                of,
                kind,
            )
        };
        ensure!(
            source["plugin"].is_null(),
            "a plugin of Argo CD's renders it"
        );
        let Some(within) = source["path"].as_str() else {
            let mut block = new(draft, "helm");
            let url = source["repoURL"].as_str().unwrap_or_default();
            block.set(
                "repository",
                if url.contains("://") {
                    fetch::shown(url)
                } else {
                    format!("oci://{url}")
                },
            );
            block.set("chart", source["chart"].clone());
            block.set("version", source["targetRevision"].clone());
            return Ok((self.with_helm(draft, block).await?, None));
        };
        let folder = self.place(source, within).await?;
        let beside = visible_files(&folder.path, 1)?;
        for name in [
            ".argocd-source.yaml".to_owned(),
            format!(".argocd-source-{}.yaml", of.name),
        ] {
            if folder.path.join(&name).exists() {
                draft.leave(
                    of,
                    format!("its folder has overrides in {name}; add them by hand"),
                );
            }
        }
        if folder.path.join("Chart.yaml").exists() {
            let mut block = new(draft, "helm");
            block.set("chart", folder.written);
            return Ok((self.with_helm(draft, block).await?, None));
        }
        if beside.iter().any(|it| fetch::is_kustomization(it)) {
            let options = &source["kustomize"];
            let additions = settings::additions(&options["namespace"], &options["components"]);
            let objects = self.checkout.build(&folder, &additions).await?;
            let mut block = new(draft, "kustomize");
            settings::set_overlay(&mut block, &folder.written, additions);
            draft.leave_other_keys(
                &format!("`kustomize` of {of}"),
                options,
                "components namespace patches version",
            );
            return Ok((block, Some(objects)));
        }
        draft.leave_other_keys(
            &format!("`directory` of {of}"),
            &source["directory"],
            "recurse",
        );
        let all = visible_files(&folder.path, usize::MAX)?;
        let chosen = if source["directory"]["recurse"] == true {
            &all
        } else {
            &beside
        };
        let has = |file: &Path, extensions: &[&str]| {
            file.extension()
                .is_some_and(|own| extensions.iter().any(|it| own == *it))
        };
        ensure!(
            !chosen.iter().any(|it| has(it, &["jsonnet"])),
            "it is written in jsonnet; render that to YAML, and use `manifests`"
        );
        let is_manifest = |it: &&std::path::PathBuf| has(it, &["yaml", "yml", "json"]);
        let (mut objects, mut files) = (Vec::new(), Vec::new());
        for file in chosen.iter().filter(is_manifest) {
            objects.extend(
                object::parse(&config::read_text(file)?)
                    .with_context(|| format!("cannot read {}", file.display()))?,
            );
            let name = file.strip_prefix(&folder.path)?.display();
            files.push(
                self.place(source, &format!("{within}/{name}"))
                    .await?
                    .written,
            );
        }
        let mut block = new(draft, "manifests");
        let is_whole = files.len() == all.iter().filter(is_manifest).count();
        block.set(
            "files",
            if is_whole {
                vec![folder.written]
            } else {
                files
            },
        );
        Ok((block, Some(objects)))
    }

    async fn place(&self, source: &Value, within: &str) -> Result<Place> {
        let url = source["repoURL"].as_str().unwrap_or_default();
        self.checkout
            .place(url, source["targetRevision"].as_str(), within)
            .await
    }

    async fn with_helm(&self, draft: &mut Draft, mut block: Block) -> Result<Block> {
        let (of, helm) = (self.of, &self.source["helm"]);
        let known = "releaseName valueFiles ignoreMissingValueFiles values valuesObject parameters skipCrds skipTests version";
        draft.leave_other_keys(&format!("`helm` of {of}"), helm, known);
        block.set(
            "release_name",
            Some(helm["releaseName"].as_str().unwrap_or(&of.name)).filter(|it| *it != block.name),
        );
        for file in items(&helm["valueFiles"]).iter().filter_map(Value::as_str) {
            match self.values_file(file).await {
                Ok(written) => block.add("values_files", written),
                Err(_) if helm["ignoreMissingValueFiles"] == true => {}
                Err(error) => draft.leave(
                    of,
                    format!("its values file {file} cannot be found: {error:#}"),
                ),
            }
        }
        let mut own = match (&helm["valuesObject"], helm["values"].as_str()) {
            (Value::Null, Some(text)) => yaml::documents(text)?.pop().unwrap_or(json!({})),
            (object, _) => object.clone(),
        };
        for parameter in items(&helm["parameters"]) {
            let [name, text] =
                ["name", "value"].map(|it| parameter[it].as_str().unwrap_or_default());
            let value = if parameter["forceString"] == true {
                text.into()
            } else {
                values::typed(text)
            };
            if text.contains("$ARGOCD_") || values::set(&mut own, name, value).is_none() {
                draft.leave(
                    of,
                    format!("its parameter `{name}` is filled in by Argo CD, or is no path"),
                );
            }
        }
        let secret = draft.add_values(&mut block, own, &[])?;
        block.set("values", secret);
        block.set("crds", (helm["skipCrds"] == true).then_some("Skip"));
        Ok(block)
    }

    async fn values_file(&self, file: &str) -> Result<String> {
        let lender = |name: &str| sources(self.of).iter().find(|it| it["ref"] == name);
        let (source, within) = match (
            file.strip_prefix('$').and_then(|it| it.split_once('/')),
            self.source["path"].as_str(),
        ) {
            _ if fetch::is_url(file) => return Ok(file.to_owned()),
            (Some((name, within)), _) => (
                lender(name).context("no source has that `ref`")?,
                within.to_owned(),
            ),
            (None, Some(chart)) => (
                self.source,
                fetch::normalized(&Path::new(chart).join(file))
                    .display()
                    .to_string(),
            ),
            (None, None) => bail!("it is inside the chart"),
        };
        Ok(self.place(source, &within).await?.written)
    }
}
