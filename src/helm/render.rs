//! What a chart would install.

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use tokio::process::Command;

use super::content::is_in_crds;
use super::release::{by_source, parse};
use super::values::Input;
use super::view::Endpoint;
use super::{Fetched, Helm, Stored, View, numbers, patched, run};
use crate::object::{self, Object};
use crate::stack::{Crds, Hooks, Release};

/// A chart with its values, as one release.
#[derive(Clone, Copy)]
pub struct Rendering<'a> {
    pub release: &'a Release,
    pub namespace: &'a str,
    pub chart: &'a Fetched,
}

impl Helm<'_> {
    /// Everything but the tests, with no cluster to look anything up in.
    pub async fn render_offline(
        &self,
        rendering: Rendering<'_>,
        flags: &[&str],
    ) -> Result<Vec<Object>> {
        let (release, namespace) = (rendering.release, rendering.namespace);
        let render = async |input| {
            let _slot = self.renderers.acquire().await?;
            let mut command = self.command().await?;
            command
                .args(["template", "--skip-tests"])
                .args((release.crds == Crds::Apply).then_some("--include-crds"))
                .args(flags);
            let printed = run_on(rendering, input, command).await?;
            let parsed = by_source(&printed).map(|(source, text)| parse(source, text));
            let objects = parsed.collect::<Result<Vec<_>>>()?.concat();
            let objects = patched(objects, &release.patches, namespace)?;
            Ok((objects.clone(), objects))
        };
        let (mut objects, _) = numbers::render(release, render).await?;
        release.check_rendered(&objects)?;
        objects.retain(|it| release.hooks != Hooks::Skip || !object::is_hook(&it.body));
        Ok(objects)
    }

    /// The whole release, as Helm would store it. With `follows`, it is an upgrade of that revision.
    pub async fn render(
        &self,
        rendering: Rendering<'_>,
        follows: Option<u64>,
        view: &View<'_>,
    ) -> Result<Stored> {
        self.render_with(rendering, follows, view, &[]).await
    }

    pub(super) async fn render_with(
        &self,
        rendering: Rendering<'_>,
        follows: Option<u64>,
        view: &View<'_>,
        flags: &[&str],
    ) -> Result<Stored> {
        let arguments = ["upgrade", "--install", "--reset-values", "--output=json"];
        let arguments = [&arguments, flags].concat();
        let release = rendering.release;
        let render = async |input| {
            let printed = (self.run_in(view, rendering, input, follows, &arguments)).await?;
            let mut stored: Stored =
                serde_json::from_str(&printed).context("Helm's answer is not JSON")?;
            ensure!(
                stored.revision() == follows.unwrap_or(0) + 1,
                "this helm ignores HELM_MEMORY_DRIVER_DATA; take it off PATH, and stackctl installs its own"
            );
            stored.patch(&release.patches, rendering.namespace)?;
            let objects = stored.objects_and_hooks()?;
            Ok((stored, objects))
        };
        let (mut stored, has_number_as_text) = numbers::render(release, render).await?;
        if has_number_as_text {
            stored.0.insert("config".into(), json!(release.values));
        }
        Ok(stored)
    }

    /// All of `crds/`, of the chart and of the subcharts that its values turn on.
    pub async fn definitions(
        &self,
        rendering: Rendering<'_>,
        view: &View<'_>,
    ) -> Result<Vec<Object>> {
        let arguments = ["template", "--include-crds"];
        let is_definition =
            |source: &str| source.split_once('/').is_some_and(|it| is_in_crds(it.1));
        let render = async |input| {
            let printed = (self.run_in(view, rendering, input, None, &arguments)).await?;
            let sections = by_source(&printed).filter(|(source, _)| is_definition(source));
            let parsed = sections.map(|(source, text)| parse(source, text));
            // They are no templates, so they garble no number.
            Ok((parsed.collect::<Result<Vec<_>>>()?.concat(), Vec::new()))
        };
        Ok(numbers::render(rendering.release, render).await?.0)
    }

    /// With its releases in memory, Helm checks nothing against the cluster and writes nothing to it.
    /// The variable that fills that memory is in Helm's source (pkg/cmd/root.go), not in its manual.
    async fn run_in(
        &self,
        view: &View<'_>,
        rendering: Rendering<'_>,
        input: Input,
        follows: Option<u64>,
        arguments: &[&str],
    ) -> Result<String> {
        let _slot = self.renderers.acquire().await?;
        let earlier = follows.map(|revision| {
            json!({
                "name": rendering.release.name,
                "namespace": rendering.namespace,
                "version": revision,
                "info": {"status": "deployed"},
                "chart": {"metadata": {"name": "earlier", "version": "0.0.0"}},
            })
        });
        let folder = crate::files::private_folder(&std::env::temp_dir())?;
        // Helm splits both of these paths at colons.
        std::env::join_paths([folder.path()]).ok().context(
            "Helm cannot use a folder for temporary files that has a colon in its path; set TMPDIR to another",
        )?;
        let endpoint = Endpoint::open().await?;
        let (releases, kubeconfig) = (folder.path().join("releases"), folder.path().join("config"));
        std::fs::write(&releases, json!(Vec::from_iter(earlier)).to_string())?;
        std::fs::write(&kubeconfig, endpoint.kubeconfig()?.to_string())?;
        let mut command = self.command().await?;
        command.args(arguments).arg("--dry-run=server");
        command
            .env("HELM_DRIVER", "memory")
            .env("HELM_MEMORY_DRIVER_DATA", releases)
            .env("KUBECONFIG", kubeconfig)
            // It would write a file for each API group, which nothing reads again.
            .env("KUBECACHEDIR", "/dev/null");
        tokio::select! {
            printed = run_on(rendering, input, command) => printed,
            () = endpoint.serve(view) => bail!("stopped answering Helm"),
        }
    }
}

async fn run_on(rendering: Rendering<'_>, input: Input, mut command: Command) -> Result<String> {
    command
        .arg(&rendering.release.name)
        .arg(&rendering.chart.path)
        .args(["--namespace", rendering.namespace])
        .args(input.flags);
    // A render uses one core, and Go's idle threads would spin on those that other renders need.
    command.env("GOMAXPROCS", "1");
    run(command, Some(&input.text)).await
}
