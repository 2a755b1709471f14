//! A block for one of Flux's HelmReleases.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::checkout::Checkout;
use super::draft::{Block, Draft};
use super::live::{Data, Live};
use super::text::{self, expression};
use super::{flux, releases, settings, values};
use crate::applier::Installed;
use crate::object::reconciler::Reconciler;
use crate::object::workload::items;
use crate::{fetch, yaml};

/// Carried over, or only about how Flux goes about its work.
const KNOWN: &str = "chart chartRef commonMetadata dependsOn driftDetection install interval maxHistory persistentClient postRenderers \
                     releaseName rollback storageNamespace suspend targetNamespace timeout uninstall upgrade values valuesFrom waitStrategy";

pub(super) struct HelmRelease<'a> {
    pub of: &'a Reconciler,
    pub installed: Option<&'a Installed>,
    /// Those that Flux may have substituted into its values.
    pub secrets: Vec<&'a Data>,
}

impl HelmRelease<'_> {
    pub(super) async fn block(
        &self,
        draft: &mut Draft,
        live: &Live<'_>,
        checkout: &Checkout<'_>,
    ) -> Result<Block> {
        let (of, spec) = (self.of, self.of.spec());
        ensure!(
            spec["kubeConfig"].is_null(),
            "it installs in another cluster"
        );
        let (namespace, release) = of.release().context("it is no HelmRelease")?;
        let chart = self.chart(draft, live, checkout).await?;
        let mut block = Block::new(
            draft.take_name(&[&of.name, &format!("{}-{}", of.namespace, of.name)]),
            of,
            "helm",
        );
        block.set("namespace", namespace);
        block.set("release_name", Some(release).filter(|it| *it != block.name));
        block.settings.extend(chart);
        self.add_values(draft, &mut block, live).await?;
        let is_set = |key: &str| {
            ["install", "upgrade"]
                .iter()
                .all(|it| spec[it][key] == true)
        };
        block.set("timeout", spec["timeout"].clone());
        block.set(
            "crds",
            (spec["install"]["crds"] == "Skip" || spec["install"]["skipCRDs"] == true)
                .then_some("Skip"),
        );
        block.set("hooks", is_set("disableHooks").then_some("Skip"));
        block.set("wait", is_set("disableWait").then_some(false));
        for renderer in items(&spec["postRenderers"])
            .iter()
            .map(|it| &it["kustomize"])
        {
            draft.leave_other_keys(&format!("a post-renderer of {of}"), renderer, "patches");
            draft.add_patches(&mut block, &renderer["patches"], None);
        }
        settings::add_metadata(&mut block, &spec["commonMetadata"]);
        if let Some(installed) = self.installed {
            releases::keep_flux_labels(&mut block, installed)?;
        }
        for rule in items(&spec["driftDetection"]["ignore"]) {
            draft.ignore(&mut block, &rule["target"], &rule["paths"], None);
        }
        draft.leave_other_keys(of, spec, KNOWN);
        for key in ["disableHooks", "disableWait"] {
            if (spec["install"][key] == true) != (spec["upgrade"][key] == true) {
                draft.leave(
                    of,
                    format!("it has `{key}` for only one of install and upgrade"),
                );
            }
        }
        draft.leave_suspension(of);
        Ok(block)
    }

    async fn chart(
        &self,
        draft: &mut Draft,
        live: &Live<'_>,
        checkout: &Checkout<'_>,
    ) -> Result<Vec<(&'static str, Value)>> {
        let (spec, mut namespace) = (self.of.spec(), &self.of.namespace);
        let mut template = &spec["chart"]["spec"];
        if !spec["chartRef"].is_null() {
            let source = live.source(&spec["chartRef"], namespace)?;
            if source.kind.1 == "OCIRepository" {
                let reference = &source.spec()["ref"];
                let wanted = reference["semver"].as_str().or(reference["tag"].as_str());
                return Ok(vec![
                    ("chart", source.spec()["url"].clone()),
                    ("version", self.version(wanted)),
                ]);
            }
            (template, namespace) = (source.spec(), &source.namespace);
        }
        draft.leave_other_keys(
            &format!("the chart of {}", self.of),
            template,
            "chart interval reconcileStrategy sourceRef version",
        );
        let (source, name) = (
            live.source(&template["sourceRef"], namespace)?,
            template["chart"].as_str().unwrap_or_default(),
        );
        let (url, version) = (
            source.spec()["url"].as_str().unwrap_or_default(),
            self.version(template["version"].as_str()),
        );
        Ok(match source.kind.1 {
            "HelmRepository" => vec![
                ("repository", fetch::shown(url).into()),
                ("chart", name.into()),
                ("version", version),
            ],
            _ => vec![(
                "chart",
                flux::place(checkout, source, name).await?.written.into(),
            )],
        })
    }

    /// The one that runs, where Flux is given a range or a tag that is no version.
    fn version(&self, wanted: Option<&str>) -> Value {
        let running = self.installed.and_then(|it| it.stored.chart_version());
        // Flux adds the digest of an OCIRepository.
        let running = running.as_deref().and_then(|it| it.split('+').next());
        let exact = wanted.filter(|it| semver::Version::parse(it.trim_start_matches('v')).is_ok());
        exact.or(running).or(wanted).unwrap_or("*").into()
    }

    /// As in Flux, `values` counts for more than `valuesFrom`, and a `targetPath` for more than either.
    async fn add_values(
        &self,
        draft: &mut Draft,
        block: &mut Block,
        live: &Live<'_>,
    ) -> Result<()> {
        let (mut public, mut layers, mut targeted) = (json!({}), Vec::new(), Vec::new());
        for reference in items(&self.of.spec()["valuesFrom"]) {
            let key = reference["valuesKey"].as_str().unwrap_or("values.yaml");
            let data = live.data(reference, &self.of.namespace).await?;
            let Some((data, written)) = data.as_ref().and_then(|it| Some((it, it.texts.get(key)?)))
            else {
                ensure!(
                    reference["optional"] == true,
                    "its {} {} has no key `{key}`",
                    reference["kind"],
                    reference["name"]
                );
                continue;
            };
            match (reference["targetPath"].as_str(), data.is_secret) {
                (Some(path), true) => {
                    targeted.push((path, expression(draft.read_secret(data, key))))
                }
                (Some(path), false) => targeted.push((path, values::typed(written))),
                (None, true) => {
                    layers.push(format!("valuesdecode({})", draft.read_secret(data, key)))
                }
                (None, false) => {
                    let own = yaml::documents(written)?.pop().unwrap_or_default();
                    match layers.is_empty() {
                        true => values::merge(&mut public, own),
                        false => layers.push(format!(
                            "valuesdecode(file({}))",
                            text::quoted(&draft.add_file("values", &block.name, written.clone()))
                        )),
                    }
                }
            }
        }
        let has_layers = !layers.is_empty();
        if has_layers {
            let secret = draft.add_values(block, public.take(), &[])?;
            layers.splice(
                0..0,
                (!secret.is_null()).then(|| text::on_one_line(&secret)),
            );
        }
        values::merge(&mut public, self.of.spec()["values"].clone());
        for (path, value) in targeted {
            if values::set(&mut public, path, value).is_none() {
                bail!("its `targetPath` {path} is not a path");
            }
        }
        let whole = public.to_string();
        let known = Vec::from_iter(
            self.secrets
                .iter()
                .flat_map(|it| draft.secrets_within(&whole, it)),
        );
        if !has_layers {
            let secret = draft.add_values(block, public, &known)?;
            block.set("values", secret);
            return Ok(());
        }
        // They must come after the Secret's, and `values` is the last layer.
        let mut own = Block {
            name: block.name.clone(),
            ..Block::default()
        };
        let secret = draft.add_values(&mut own, public, &known)?;
        layers.extend(
            items(own.get("values_files"))
                .iter()
                .map(|it| format!("valuesdecode(file({it}))")),
        );
        layers.extend((!secret.is_null()).then(|| text::on_one_line(&secret)));
        block.set(
            "values",
            expression(format!("deepmerge({})", layers.join(", "))),
        );
        Ok(())
    }
}
