//! What a chart's files say before it is rendered: its CRDs, and what it asks about the cluster.

use std::collections::BTreeSet;
use std::io::Read;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use flate2::read::GzDecoder;
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Fetched;
use super::release::parse;
use crate::kubernetes::Api;
use crate::object::Object;
use crate::stack::{Crds, Release};

/// Subcharts may be archives, within archives.
pub(super) const DEEPEST_ARCHIVE: usize = 8;

/// One use of `.Capabilities`: a named API, the version, Helm's own version, or anything else.
static QUESTION: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(
        r#"(?x-u)
        (?:\.Capabilities)?\.APIVersions\.Has\s+\\?["`](?<api>[\w./-]+)\\?["`]
        | (?<version>\.Capabilities\.KubeVersion)
        | \.Capabilities\.HelmVersion
        | (?<other>\.Capabilities)"#,
    )
});

/// A template function whose result may differ between two renders. Go's maps have no order.
static CHANCE: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(
        r"(?x-u) \{\{ (?: (?: [^}] | \}[^}] )* [\s(|=] )?
        (?: rand[A-Z]\w* | gen[A-Z]\w* | uuidv4 | now | ago | shuffle | htpasswd | bcrypt | encryptAES | keys | values )
        [\s)|}]
        | \( (?: rand[A-Z]\w* | uuidv4 | now ) [\s)|]",
    )
});

/// What a chart's templates may ask of `.Capabilities`. It errs towards too much.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Questions {
    pub version: bool,
    pub apis: BTreeSet<String>,
    /// It asks in a way that does not name the API.
    pub any_api: bool,
    /// The API groups of its own CRDs. That they appear is no reason to render it again.
    pub own_groups: BTreeSet<String>,
}

impl Questions {
    pub fn is_empty(&self) -> bool {
        !self.version && !self.asks_about_apis()
    }

    pub fn asks_about_apis(&self) -> bool {
        self.any_api || !self.apis.is_empty()
    }

    pub fn asks_about_group(&self, group: &str) -> bool {
        self.any_api || self.apis.iter().any(|api| group_of(api) == group)
    }

    /// The part of a cluster's version and APIs that the chart can tell.
    pub fn answers(&self, version: &Value, apis: &[Api]) -> Value {
        let whole = apis.iter().filter(|api| !api.resource.plural.contains('/'));
        let names = whole.flat_map(|Api { kind, resource }| {
            let version = &resource.api_version;
            [version.clone(), format!("{version}/{kind}")]
        });
        let served: BTreeSet<_> = names
            .filter(|name| self.any_api || self.apis.contains(name))
            .filter(|name| !self.own_groups.contains(group_of(name)))
            .collect();
        json!([self.version.then(|| &version["gitVersion"]), served])
    }

    fn note(&mut self, text: &[u8]) -> Result<()> {
        for found in QUESTION.as_ref().map_err(Clone::clone)?.captures_iter(text) {
            let api = found.name("api").map(|api| api.as_bytes());
            self.apis
                .extend(api.map(|api| String::from_utf8_lossy(api).into_owned()));
            let rest = &text[found.get_match().end()..];
            let is_other = found.name("other").is_some();
            self.any_api |= is_other;
            self.version |=
                found.name("version").is_some() || is_other && !rest.starts_with(b".APIVersions");
        }
        Ok(())
    }
}

fn group_of(api: &str) -> &str {
    api.split('/').next().unwrap_or_default()
}

#[derive(Default)]
pub struct Content {
    pub questions: Questions,
    /// From its own `crds/`.
    pub definitions: Vec<Object>,
    /// It may use chance or the clock. This errs towards yes.
    pub can_vary: bool,
    /// Only Helm can tell which of those count, as values turn subcharts on and off.
    pub subcharts_have_definitions: bool,
}

impl Content {
    pub fn read(chart: &Fetched, release: &Release) -> Result<Self> {
        let mut content = Self::default();
        // A value may be a template too.
        let values = serde_json::to_vec(&release.values)?;
        content.note(&values)?;
        let read = each_file(chart, &mut |name, bytes| content.take_in(name, bytes));
        read.context("cannot read its chart")?;
        if release.crds == Crds::Skip {
            (content.definitions, content.subcharts_have_definitions) = Default::default();
        }
        Ok(content)
    }

    fn note(&mut self, text: &[u8]) -> Result<()> {
        self.can_vary = self.can_vary || CHANCE.as_ref().map_err(Clone::clone)?.is_match(text);
        self.questions.note(text)
    }

    fn take_in(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let in_subchart = name.starts_with("charts/");
        let extension = name.rsplit('.').next().unwrap_or_default().to_lowercase();
        match extension.as_str() {
            "yaml" | "yml" | "json" if is_in_crds(name) => match in_subchart {
                true => self.subcharts_have_definitions = true,
                false => {
                    let text = encoding_rs::UTF_8.decode(bytes).0;
                    self.definitions.extend(parse(name, &text)?);
                }
            },
            "md" => {}
            _ => self.note(bytes)?,
        }
        Ok(())
    }
}

type Visit<'a> = &'a mut dyn FnMut(&str, &[u8]) -> Result<()>;

/// With its path in the chart, where a subchart's archive counts as a folder.
pub(super) fn each_file(chart: &Fetched, visit: Visit<'_>) -> Result<()> {
    each_in_archive("", &std::fs::read(&chart.path)?, 0, visit)
}

fn each_in_archive(folder: &str, zipped: &[u8], depth: usize, visit: Visit<'_>) -> Result<()> {
    for entry in tar::Archive::new(GzDecoder::new(zipped)).entries()? {
        let (mut entry, mut bytes) = (entry?, Vec::new());
        entry.read_to_end(&mut bytes)?;
        let path = entry.path()?.to_string_lossy().into_owned();
        // All of it is in one folder, which is named after the chart.
        let Some((_, name)) = path.trim_start_matches("./").split_once('/') else {
            continue;
        };
        let name = format!("{folder}{name}");
        match name.starts_with("charts/") && name.ends_with(".tgz") && depth < DEEPEST_ARCHIVE {
            true => each_in_archive(&format!("{name}/"), &bytes, depth + 1, visit)?,
            false => visit(&name, &bytes)?,
        }
    }
    Ok(())
}

pub(super) fn is_in_crds(path: &str) -> bool {
    folder_in_chart(path) == Some("crds")
}

/// The first part of a path within its own chart, or `None` for a subchart's archive. Paths run
/// `charts/subchart/crds/file`, and a subchart or a template folder may be named `crds` too.
pub(super) fn folder_in_chart(path: &str) -> Option<&str> {
    path.split('/').step_by(2).find(|name| *name != "charts")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_charts_own_crds_folder_counts() {
        assert!(is_in_crds("crds/a.yaml"));
        assert!(is_in_crds("charts/crds/crds/a.yaml"));
        assert!(!is_in_crds("charts/crds/templates/a.yaml"));
        assert!(!is_in_crds("templates/crds/a.yaml"));
    }

    #[test]
    fn a_question_that_names_no_api_is_about_all_of_them() {
        let asked = |template: &str| {
            let mut questions = Questions::default();
            questions.note(template.as_bytes()).unwrap();
            let apis = Vec::from_iter(questions.apis).join(" ");
            (apis, questions.any_api, questions.version)
        };
        let named = r#"{{ if $.Capabilities.APIVersions.Has "a.io/v1/B" }}"#;
        assert_eq!(asked(named), ("a.io/v1/B".into(), false, false));
        for (template, any_api, version) in [
            ("{{ .Capabilities.HelmVersion }} capabilities", false, false),
            ("{{ .Capabilities.KubeVersion.Minor }}", false, true),
            (
                "{{ .Capabilities.APIVersions.Has .Values.api }}",
                true,
                false,
            ),
            ("{{ $all := .Capabilities }}", true, true),
        ] {
            assert_eq!(asked(template), (String::new(), any_api, version));
        }
    }
}
