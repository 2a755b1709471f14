//! A platform's or a component's folder, parsed.

use std::path::PathBuf;
use std::rc::Rc;

use super::body::{Body, Nested};
use super::entry::{Placed, resolve_path};
use super::files::{self, Files};
use super::reserved;
use super::schema::Schema;
use super::syntax::Code;
use super::template::{Dialect, Templates};
use crate::config::Scope;
use crate::diagnostic::{Diagnostic, Diagnostics};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Platform,
    Component,
}

impl Kind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Platform => "platform",
            Self::Component => "component",
        }
    }

    pub fn definition_file(self) -> String {
        format!("{}.hcl", self.noun())
    }
}

pub struct Folder {
    pub kind: Kind,
    pub name: String,
    /// `None` if it is built in.
    pub path: Option<PathBuf>,
    pub description: String,
    pub aliases: Vec<String>,
    pub schema: Schema,
    /// The `component` blocks that come along.
    pub brings: Vec<Subcomponent>,
    pub files: Files,
    pub templates: Templates,
    pub platform: PlatformFacts,
    pub component: ComponentFacts,
}

#[derive(Clone)]
pub struct Subcomponent {
    pub block: Nested,
    pub after_parent: bool,
}

#[derive(Default)]
pub struct PlatformFacts {
    pub provides: Option<Placed<String>>,
    /// Its own block, over those of the files that it includes.
    pub capabilities: Option<Nested>,
}

#[derive(Default)]
pub struct ComponentFacts {
    pub namespace: Option<String>,
    /// The chart's, if there is one.
    pub version: Option<String>,
    pub chart: Option<PinnedChart>,
    pub foundation: bool,
    pub depends_on: Option<Rc<Code>>,
    pub after: Option<Rc<Code>>,
    pub timeout: Option<Rc<Code>>,
    pub wait_for: Option<Rc<Code>>,
    pub ignore_fields: Option<Rc<Code>>,
    pub patches: Option<Rc<Code>>,
    pub upgrades_by_minor: bool,
}

pub enum PinnedChart {
    Remote { repository: String, name: String },
    Local(PathBuf),
}

impl Folder {
    pub(super) fn parse(
        kind: Kind,
        name: &str,
        path: Option<PathBuf>,
        mut files: Files,
        scope: &Scope,
    ) -> Result<Self, Diagnostics> {
        let definition = kind.definition_file();
        let source = files
            .get(&definition)
            .ok_or_else(|| Diagnostic::error(format!("the folder `{name}` has no {definition}")))?;
        let mut found = Diagnostics::default();
        let mut body = Nested::new(&Rc::new(files::parse_hcl(source)?), scope).open(&mut found);
        let (mut platform, mut component) = (PlatformFacts::default(), ComponentFacts::default());
        let dialect = match kind {
            Kind::Platform => {
                platform = parse_platform(&mut body, &mut files, &mut found);
                Dialect::Terraform
            }
            Kind::Component => {
                component = parse_component(&mut body, &mut found);
                Dialect::Yaml
            }
        };
        let description = body.read("description", &mut found).unwrap_or_default();
        let aliases = body.read("aliases", &mut found).unwrap_or_default();
        found.extend(reserved::clashes(&body, kind, component.chart.is_some()));
        let schema = Schema::parse(&mut body, scope, &mut found);
        if kind == Kind::Platform {
            let blocks = body.take_blocks("capabilities").into_iter();
            platform.capabilities = blocks.reduce(|weaker, own| own.inheriting(&weaker));
        }
        let brings = (body.take_blocks("component").into_iter())
            .map(|block| Subcomponent {
                after_parent: (block.peek_placed("after_parent", &mut found))
                    .is_some_and(|flag| flag.value),
                block: block.without("after_parent"),
            })
            .collect();
        body.finish(&definition, &mut found);
        let Some(templates) = found.keep(Templates::compile(&files, dialect)) else {
            return Err(found);
        };
        found.or_value(Self {
            kind,
            name: name.to_owned(),
            path,
            description,
            aliases,
            schema,
            brings,
            files,
            templates,
            platform,
            component,
        })
    }
}

fn parse_platform(body: &mut Body, files: &mut Files, found: &mut Diagnostics) -> PlatformFacts {
    if let Some(Placed { value, span }) =
        body.read_placed::<Vec<String>>("terraform_modules", found)
    {
        for name in value {
            let module = files::asset_folder(&format!("terraform/{name}"));
            if module.is_empty() {
                let message = format!("there is no shared Terraform module named `{name}`");
                found.push(Diagnostic::error(message).at(&span));
            }
            for (path, source) in module {
                files.insert(format!("terraform/modules/{name}/{path}"), source);
            }
        }
    }
    PlatformFacts {
        provides: body.read_placed("provides", found),
        capabilities: None,
    }
}

fn parse_component(body: &mut Body, found: &mut Diagnostics) -> ComponentFacts {
    let mut facts = ComponentFacts {
        namespace: body.read("namespace", found),
        version: body.read("version", found),
        chart: None,
        foundation: body.read("foundation", found).unwrap_or_default(),
        depends_on: body.take_code("depends_on"),
        after: body.take_code("after"),
        timeout: body.take_code("timeout"),
        wait_for: body.take_code("wait_for"),
        ignore_fields: body.take_code("ignore_fields"),
        patches: body.take_code("patches"),
        upgrades_by_minor: body.read("upgrades_by_minor", found).unwrap_or_default(),
    };
    for block in body.take_blocks("chart") {
        if facts.chart.is_some() {
            found.push(
                Diagnostic::error("a component has one chart")
                    .at(&block.span)
                    .help("bring a second one along in a `component` block"),
            );
        }
        let mut chart = block.open(found);
        facts.chart = Some(match chart.read_placed::<String>("path", found) {
            Some(path) => PinnedChart::Local(resolve_path(&path.value, &path.span)),
            None => {
                facts.version = chart.require("version", found);
                PinnedChart::Remote {
                    repository: chart.require("repository", found).unwrap_or_default(),
                    name: chart.require("name", found).unwrap_or_default(),
                }
            }
        });
        chart.finish("a `chart` block", found);
    }
    facts
}
