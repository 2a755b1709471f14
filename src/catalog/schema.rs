//! The settings, blocks and checks that a folder declares.

use std::rc::Rc;

use super::body::{Body, Nested};
use super::constraint::{Constraints, Format};
use super::entry::Placed;
use super::files;
use super::legacy::LegacyRule;
use super::syntax::Code;
use crate::config::{Scope, Type};
use crate::diagnostic::{Diagnostic, Diagnostics, Span};

#[derive(Default)]
pub struct Schema {
    pub settings: Vec<Setting>,
    pub blocks: Vec<BlockSchema>,
    pub derived: Vec<(String, Rc<Code>)>,
    pub checks: Vec<Check>,
    pub legacy: Vec<LegacyRule>,
}

pub struct Setting {
    pub name: String,
    pub span: Span,
    pub description: String,
    /// `None` takes any value.
    pub value_type: Option<Type>,
    /// `None` makes the setting required.
    pub default: Option<Rc<Code>>,
    pub default_description: Option<String>,
    /// Left out, it keeps the value that it was last applied with.
    pub is_recorded: bool,
    /// In place of `default`, for what exists and has no record of this setting.
    pub unrecorded_default: Option<Rc<Code>>,
    pub constraints: Constraints,
    pub sensitive: bool,
    pub path: bool,
}

pub struct BlockSchema {
    pub name: String,
    pub description: String,
    pub minimum: i64,
    pub labels: Constraints,
    pub ordered: bool,
    pub schema: Schema,
}

pub struct Check {
    pub test: Test,
    /// The setting that the message points at.
    pub setting: Option<String>,
    pub help: Option<Rc<Code>>,
    pub is_warning: bool,
    /// `None` if it always counts.
    pub when: Option<Operation>,
}

/// What a plan does to a cluster, which loading its config cannot know.
#[derive(Clone, Copy)]
pub enum Operation {
    Creating,
    Destroying,
}

pub enum Test {
    Condition {
        condition: Rc<Code>,
        message: Rc<Code>,
    },
    DisjointNetworks(Vec<String>),
}

impl Schema {
    /// Takes the declarations out of `body`, after those of the files that it includes.
    pub(super) fn parse(body: &mut Body, scope: &Scope, found: &mut Diagnostics) -> Self {
        let mut schema = Self::default();
        schema.add(body, scope, found);
        schema
    }

    pub fn setting(&self, name: &str) -> Option<&Setting> {
        self.settings.iter().find(|setting| setting.name == name)
    }

    pub fn block(&self, name: &str) -> Option<&BlockSchema> {
        self.blocks.iter().find(|block| block.name == name)
    }

    fn add(&mut self, body: &mut Body, scope: &Scope, found: &mut Diagnostics) {
        if let Some(Placed { value, span }) = body.read_placed::<Vec<String>>("include", found) {
            for name in value {
                let Some(file) = found.keep(files::shared_settings(&name, Some(&span))) else {
                    continue;
                };
                let mut included = Nested::new(&Rc::new(file), scope).open(found);
                self.add(&mut included, scope, found);
                // These blocks of a shared file are the including folder's.
                body.blocks.extend(included.take_blocks("component"));
                body.blocks
                    .splice(0..0, included.take_blocks("capabilities"));
                included.finish("a file of shared settings", found);
            }
        }
        for setting in declarations(body, "setting", found, parse_setting) {
            match (self.settings.iter_mut()).find(|known| known.name == setting.name) {
                Some(known) => *known = setting,
                None => self.settings.push(setting),
            }
        }
        self.blocks
            .extend(declarations(body, "block", found, |name, body, found| {
                Some(parse_block(name, body, scope, found))
            }));
        self.derived
            .extend(declarations(body, "derived", found, |name, body, found| {
                Some((name, required_code(body, "value", found)?))
            }));
        // A folder's own rules are tried before the shared ones.
        let rules = declarations(body, "legacy", found, LegacyRule::parse);
        self.legacy.splice(0..0, rules);
        for block in body.take_blocks("check") {
            let mut body = block.open(found);
            self.checks.extend(parse_check(&mut body, found));
            body.finish("a `check` block", found);
        }
    }
}

fn declarations<T>(
    body: &mut Body,
    kind: &str,
    found: &mut Diagnostics,
    parse: impl Fn(String, &mut Body, &mut Diagnostics) -> Option<T>,
) -> Vec<T> {
    let blocks = body.take_blocks(kind);
    let parsed = blocks.iter().filter_map(|block| {
        let name = found.keep(block.label())?.to_owned();
        let mut body = block.open(found);
        let declaration = parse(name, &mut body, found);
        body.finish(&format!("a `{kind}` block"), found);
        declaration
    });
    parsed.collect()
}

fn required_code(body: &mut Body, name: &str, found: &mut Diagnostics) -> Option<Rc<Code>> {
    let code = body.take_code(name);
    found.keep(code.ok_or_else(|| Diagnostic::error(format!("`{name}` is missing")).at(&body.span)))
}

fn parse_setting(name: String, body: &mut Body, found: &mut Diagnostics) -> Option<Setting> {
    let setting = Setting {
        name,
        span: body.span.clone(),
        description: body.read("description", found).unwrap_or_default(),
        value_type: (body.take_code("type"))
            .and_then(|code| found.keep(Type::parse(&code.span.source, &code.expression))),
        default: body.take_code("default"),
        default_description: body.read("default_description", found),
        is_recorded: body.read("recorded", found).unwrap_or_default(),
        unrecorded_default: body.take_code("unrecorded_default"),
        constraints: Constraints {
            allowed: body.read("allowed", found).unwrap_or_default(),
            format: body.read::<Format>("format", found),
            minimum: body.read("minimum", found),
            maximum: body.read("maximum", found),
        },
        sensitive: body.read("sensitive", found).unwrap_or_default(),
        path: body.read("path", found).unwrap_or_default(),
    };
    let fault = match setting.is_recorded {
        true if setting.sensitive || setting.path || setting.default.is_none() => {
            Some("a `recorded` setting needs a `default`, and cannot be `sensitive` or a `path`")
        }
        false if setting.unrecorded_default.is_some() => {
            Some("`unrecorded_default` needs `recorded = true`")
        }
        _ => None,
    };
    found.extend(fault.map(|it| Diagnostic::error(it).at(&setting.span)));
    Some(setting)
}

fn parse_block(
    name: String,
    body: &mut Body,
    scope: &Scope,
    found: &mut Diagnostics,
) -> BlockSchema {
    let schema = Schema::parse(body, scope, found);
    found.extend(
        schema
            .settings
            .iter()
            .filter(|it| it.is_recorded)
            .map(|it| {
                Diagnostic::error("a setting inside a `block` cannot be `recorded`")
                    .at(&it.span)
                    .help("record a setting at the top, and make that this one's `default`")
            }),
    );
    BlockSchema {
        name,
        description: body.read("description", found).unwrap_or_default(),
        minimum: body.read("minimum", found).unwrap_or_default(),
        labels: Constraints {
            allowed: body.read("labels", found).unwrap_or_default(),
            format: body.read("label_format", found),
            ..Constraints::default()
        },
        ordered: body.read("ordered", found).unwrap_or_default(),
        schema,
    }
}

fn one_of(
    body: &mut Body,
    key: &str,
    allowed: [&str; 2],
    found: &mut Diagnostics,
) -> Option<String> {
    let Placed { value, span } = body.read_placed::<String>(key, found)?;
    let choices = Constraints {
        allowed: allowed.map(Into::into).into(),
        ..Constraints::default()
    };
    let checked = choices.check(key, &value.as_str().into());
    found.keep(checked.map(|()| value).map_err(|error| error.at(&span)))
}

fn parse_check(body: &mut Body, found: &mut Diagnostics) -> Option<Check> {
    let severity = one_of(body, "severity", ["error", "warning"], found);
    let when = one_of(body, "when", ["creating", "destroying"], found);
    let (setting, help) = (body.read("setting", found), body.take_code("help"));
    let test = match body.read("disjoint_networks", found) {
        Some(names) => Test::DisjointNetworks(names),
        None => {
            let condition = required_code(body, "condition", found);
            Test::Condition {
                message: required_code(body, "error_message", found)?,
                condition: condition?,
            }
        }
    };
    Some(Check {
        test,
        setting,
        help,
        is_warning: severity.is_some_and(|severity| severity == "warning"),
        when: when.map(|when| match when.as_str() {
            "creating" => Operation::Creating,
            _ => Operation::Destroying,
        }),
    })
}
