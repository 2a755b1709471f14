//! What a chart would install.

use anyhow::{Context, Result};

use super::{Fetched, Helm, Target, run, values};
use crate::object::Object;
use crate::stack::Release;
use crate::yaml;

/// What a chart is told about a cluster that it cannot ask.
#[derive(Default)]
pub struct Capabilities {
    pub kubernetes_version: Option<String>,
    pub api_versions: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Against<'a> {
    /// `lookup` works, but every kind must exist there already.
    Server(&'a Target),
    Offline(&'a Capabilities),
}

#[derive(Default)]
pub struct Rendered {
    /// From `crds/`, which Helm would install once and never upgrade.
    pub definitions: Vec<Object>,
    pub objects: Vec<Object>,
    /// The events that its hooks run on, such as `post-install`. Tests are left out.
    pub hook_events: Vec<String>,
}

impl Helm<'_> {
    /// Everything but hooks, with no cluster to look anything up in.
    pub async fn render_offline(&self, release: &Release, namespace: &str) -> Result<Vec<Object>> {
        let chart = self.fetch(&release.chart).await?;
        let rendered = self
            .render(
                release,
                namespace,
                &chart,
                false,
                Against::Offline(&Capabilities::default()),
            )
            .await?;
        Ok([rendered.definitions, rendered.objects].concat())
    }

    pub async fn render(
        &self,
        release: &Release,
        namespace: &str,
        chart: &Fetched,
        is_upgrade: bool,
        against: Against<'_>,
    ) -> Result<Rendered> {
        let target = match against {
            Against::Server(target) => Some(target),
            Against::Offline(_) => None,
        };
        let mut command = self.command(target).await?;
        command
            .args(["template", &release.name])
            .arg(&chart.path)
            .args(["--namespace", namespace, "--include-crds", "--skip-tests"])
            .args(is_upgrade.then_some("--is-upgrade"));
        match against {
            Against::Server(_) => {
                command.args([
                    "--dry-run=server",
                    "--take-ownership",
                    "--disable-openapi-validation",
                ]);
            }
            Against::Offline(capabilities) => {
                let version = capabilities.kubernetes_version.iter();
                command.args(version.map(|version| format!("--kube-version={version}")));
                let apis = capabilities.api_versions.chunks(100);
                command.args(apis.map(|apis| format!("--api-versions={}", apis.join(","))));
            }
        }
        let _slot = self.renderers.acquire().await?;
        let values = values::pass(release, self.secrets, &mut command);
        sort_by_source(&run(command, Some(&values)).await?)
    }
}

/// Helm heads each file's output with its path in the chart.
fn sort_by_source(printed: &str) -> Result<Rendered> {
    let mut rendered = Rendered::default();
    for section in format!("\n{printed}").split("\n---\n# Source: ").skip(1) {
        let (source, text) = section.split_once('\n').unwrap_or((section, ""));
        let in_source = || format!("the chart's {source}");
        for document in yaml::documents(&format!("{text}\n")).with_context(in_source)? {
            // A hook need not be an object with a name.
            if let Some(events) = document["metadata"]["annotations"]["helm.sh/hook"].as_str() {
                rendered
                    .hook_events
                    .extend(events.split(',').map(|event| event.trim().to_owned()));
                continue;
            }
            let objects = Object::from_document(document).with_context(in_source)?;
            if is_in_crds(source) {
                rendered.definitions.extend(objects);
            } else {
                rendered.objects.extend(objects);
            }
        }
    }
    Ok(rendered)
}

/// Paths run `chart/charts/subchart/crds/file`, and a subchart or a template folder may be named `crds` too.
fn is_in_crds(source: &str) -> bool {
    source
        .split('/')
        .skip(1)
        .step_by(2)
        .find(|folder| *folder != "charts")
        == Some("crds")
}

#[cfg(test)]
mod tests {
    use super::is_in_crds;

    #[test]
    fn only_a_charts_own_crds_folder_counts() {
        assert!(is_in_crds("top/crds/a.yaml"));
        assert!(is_in_crds("top/charts/crds/crds/a.yaml"));
        assert!(!is_in_crds("top/charts/crds/templates/a.yaml"));
        assert!(!is_in_crds("top/templates/crds/a.yaml"));
    }
}
