//! Which chart a component installs.

use std::path::Path;

use crate::catalog::{Body, PinnedChart, Placed, Simple, resolve_path, shown_path};
use crate::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::fetch::{self, Chart, LocalChart, RemoteChart};
use crate::stack::inputs::{Inputs, no_such_path};
use crate::stack::members::Member;
use crate::stack::model::{Crds, Hooks};
use crate::stack::names;
use crate::version;

const LONGEST_RELEASE_NAME: usize = 53;
const SCHEMES: [&str; 3] = ["https://", "http://", "oci://"];

pub struct ChartChoice {
    pub chart: Chart,
    pub version: Option<String>,
    pub repository: Option<String>,
    pub release_name: String,
    pub hooks: Hooks,
    pub crds: Crds,
}

impl ChartChoice {
    /// The folder's pinned chart, with the user's `chart`, `repository` and `version` over it.
    pub fn read(
        member: &Member,
        version: Option<&Placed<String>>,
        body: &mut Body,
        inputs: &Inputs,
        found: &mut Diagnostics,
    ) -> Option<Self> {
        let mut mistakes = Diagnostics::default();
        let request = Request {
            member,
            chart: body.read_placed("chart", &mut mistakes),
            repository: body.read_placed("repository", &mut mistakes),
            version,
        };
        let release_name = found.keep(release_name(
            member,
            body.read_placed("release_name", &mut mistakes),
        ));
        let hooks = body.read("hooks", &mut mistakes);
        let crds = body.read("crds", &mut mistakes);
        found.keep(mistakes.or_value(()))?;
        if request.chart.is_none()
            && member.folder.component.chart.is_none()
            && body.holds_misspelt("chart")
        {
            return None;
        }
        let chart = found.keep(request.resolve(inputs))?;
        let written = request.repository.as_ref().or(request.chart.as_ref());
        let span = written.map_or(&member.block.span, |written| &written.span);
        if let Chart::Remote(remote) = &chart {
            let checked = remote.check_address();
            found.keep(checked.map_err(|error| Diagnostic::error(error.to_string()).at(span)));
        }
        let chart = found.keep(
            inputs
                .store
                .pinned_chart(chart)
                .map_err(|error| error.at(span)),
        )?;
        let version = match &chart {
            Chart::Remote(remote) => remote.settled_version(),
            Chart::Local(local) => Some(local.version.as_str()),
        }
        .map(str::to_owned);
        Some(Self {
            chart,
            version,
            repository: request.repository().map(str::to_owned),
            release_name: release_name?,
            hooks: hooks.unwrap_or_default(),
            crds: crds.unwrap_or_default(),
        })
    }

    pub fn is_local(&self) -> bool {
        matches!(self.chart, Chart::Local(_))
    }
}

impl Simple for Hooks {
    const DESCRIPTION: &'static str = r#""AfterReady", "AtOnce" or "Skip""#;

    fn from_value(value: &crate::config::Value) -> Option<Self> {
        let mut all = [Self::AfterReady, Self::AtOnce, Self::Skip].into_iter();
        all.find(|hooks| value.as_str() == Some(&format!("{hooks:?}")))
    }
}

impl Simple for Crds {
    const DESCRIPTION: &'static str = r#""Apply" or "Skip""#;

    fn from_value(value: &crate::config::Value) -> Option<Self> {
        let mut all = [Self::Apply, Self::Skip].into_iter();
        all.find(|crds| value.as_str() == Some(&format!("{crds:?}")))
    }
}

struct Request<'a> {
    member: &'a Member,
    chart: Option<Placed<String>>,
    repository: Option<Placed<String>>,
    version: Option<&'a Placed<String>>,
}

impl Request<'_> {
    fn repository(&self) -> Option<&str> {
        match (&self.repository, &self.member.folder.component.chart) {
            (Some(written), _) => Some(&written.value),
            (None, Some(PinnedChart::Remote { repository, .. })) => Some(repository),
            _ => None,
        }
    }

    fn resolve(&self, inputs: &Inputs) -> Result<Chart, Diagnostic> {
        let block = &self.member.block.span;
        if let Some(repository) = self
            .repository
            .as_ref()
            .filter(|written| !is_address(&written.value))
        {
            return Err(Diagnostic::error(
                "`repository` must start with https://, http:// or oci://",
            )
            .at(&repository.span)
            .help("write the repository's address; names from `helm repo add` are not used"));
        }
        let Some(Placed { value: chart, span }) = &self.chart else {
            return match &self.member.folder.component.chart {
                Some(PinnedChart::Remote { name, .. }) => self.remote(self.repository(), name),
                Some(PinnedChart::Local(path)) => self.local(path, block, inputs),
                None => Err(Diagnostic::error("the source `helm` needs the setting `chart`")
                    .at(block)
                    .help("add `chart = \"./folder\"`, `chart = \"oci://...\"`, or `repository` and `chart`")),
            };
        };
        if fetch::is_git(chart) {
            self.refuse_repository("in git")?;
            let (path, _) = inputs.locate(chart, span)?;
            return self.local(&path, span, inputs);
        }
        if is_address(chart) {
            self.refuse_repository("a whole address")?;
            return self.remote(None, chart);
        }
        let path = resolve_path(chart, span);
        let is_name =
            !chart.is_empty() && !chart.starts_with(['.', '/', '~']) && !chart.ends_with(".tgz");
        match (self.repository(), &self.repository) {
            (Some(repository), Some(_)) if is_name => self.remote(Some(repository), chart),
            (Some(pinned), None) if is_name && !chart.contains('/') && !path.exists() => {
                self.remote(Some(pinned), chart)
            }
            _ => self.local(&path, span, inputs),
        }
    }

    fn refuse_repository(&self, chart_is: &str) -> Result<(), Diagnostic> {
        self.repository.as_ref().map_or(Ok(()), |repository| {
            Err(Diagnostic::error(format!(
                "`repository` has no use, as the chart is {chart_is}"
            ))
            .at(&repository.span)
            .help("remove it, or set `chart` to a name in that repository"))
        })
    }

    fn remote(&self, repository: Option<&str>, name: &str) -> Result<Chart, Diagnostic> {
        if let Some(Placed { value, span }) = self.version {
            fetch::check_range(value)
                .map_err(|error| Diagnostic::error(error.to_string()).at(span))?;
        }
        let mut chart = RemoteChart::new(repository, name, None);
        chart.version = (self.version.map(|version| version.value.clone()))
            .or(chart.tag().map(str::to_owned))
            .or_else(|| self.member.folder.component.version.clone());
        Ok(Chart::Remote(chart))
    }

    fn local(&self, path: &Path, span: &Span, inputs: &Inputs) -> Result<Chart, Diagnostic> {
        self.refuse_repository("a local one")?;
        let chart =
            (inputs.charts.get(path, || local_chart(path))).map_err(|error| error.at(span))?;
        let actual = &chart.version;
        let differs = |wanted: &&Placed<String>| {
            let range = &wanted.value;
            let is_within = version::satisfies(actual, range).ok();
            range != actual
                && is_within.or_else(|| fetch::range_admits(range, actual)) != Some(true)
        };
        if let Some(Placed { value, span }) = self.version.filter(differs) {
            let shown = shown_path(path);
            return Err(Diagnostic::error(format!(
                "`version` is {value}, but the chart {shown} is version {actual}"
            ))
            .at(span)
            .help("change one of them, or leave `version` out: a local chart states its own"));
        }
        Ok(Chart::Local(LocalChart::clone(&chart)))
    }
}

fn is_address(text: &str) -> bool {
    SCHEMES.iter().any(|scheme| text.starts_with(scheme))
}

fn release_name(member: &Member, written: Option<Placed<String>>) -> Result<String, Diagnostic> {
    let (name, span) = match &written {
        Some(written) => (&written.value, &written.span),
        None => (&member.name, &member.block.span),
    };
    if name.len() > LONGEST_RELEASE_NAME || (written.is_some() && !names::is_subdomain(name)) {
        return Err(Diagnostic::error(format!("`{name}` cannot name a Helm release"))
            .at(span)
            .help(format!(
                "set `release_name` to at most {LONGEST_RELEASE_NAME} lower-case letters, digits, `-` and `.`"
            )));
    }
    Ok(name.clone())
}

fn local_chart(path: &Path) -> Result<LocalChart, Diagnostic> {
    if !path.exists() {
        return Err(no_such_path("chart", path).help(
            "for a chart in a repository, set `repository` to its address and `chart` to its name",
        ));
    }
    LocalChart::read(path).map_err(|error| {
        Diagnostic::error(format!(
            "cannot use the chart {}: {error:#}",
            shown_path(path)
        ))
    })
}
