//! Reads and renders one component.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use serde_json::json;

use super::inputs::Inputs;
use super::members::Member;
use super::model::{Component, IGNORABLE_CHECKS, Requirement, RestartPolicy};
use super::selectors::Among;
use super::sources::{ChartChoice, Rendered, Request, Source};
use super::stand_ins::{SourceInputs, StandIns};
use super::terraform::identities;
use super::values::Layer;
use super::{fingerprint, outputs, patches, references, selectors, sensitive, values};
use crate::catalog::{
    Body, Code, Content, Entry, Folder, Kind, Nested, Placed, Reader, Recorded, Settings, Simple,
    declared_twice, reserved_keys,
};
use crate::config::{Mention, Scope, Value};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::version;

const LONGEST_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// What all components of one cluster share.
pub struct ClusterInputs<'a> {
    /// `cluster`, as a folder's expressions see it.
    pub cluster: Value,
    /// As its templates see it. `None` if the platform's settings are wrong.
    pub cluster_json: Option<serde_json::Value>,
    /// The same, with its marks.
    pub facts: Value,
    pub inputs: &'a Inputs,
    /// Some of the platform's settings wait for outputs.
    pub awaits_settings: bool,
    pub stand_ins: Option<StandIns>,
    /// By component.
    pub recorded: BTreeMap<String, Recorded>,
}

impl ClusterInputs<'_> {
    /// `cluster` and `component`, for a template that is no folder's.
    pub(super) fn template_facts(&self, member: &Member) -> values::Values {
        let component = json!({"name": member.name, "namespace": member.namespace});
        let fact = |name: &str| self.facts.fields()?.get(name)?.to_json();
        let cluster = json!({"name": fact("name"), "platform": fact("platform")});
        values::Values::from_iter([("component".into(), component), ("cluster".into(), cluster)])
    }
}

/// A component whose dependencies are not resolved yet.
pub(super) struct Draft {
    pub component: Component,
    pub folder: Rc<Folder>,
    /// Where each of its objects came from.
    pub origins: Vec<Rc<str>>,
    /// Known even while the release awaits outputs.
    pub release_name: Option<String>,
    pub depends_on: Option<Entry>,
    /// The catalog names that its folder cannot do without.
    pub needs: Vec<String>,
    /// Those that it follows if they are there.
    pub after: Vec<String>,
    /// The labels of the components that it brings, and whether each follows it.
    pub brings: Vec<(String, bool)>,
    pub mentions: Vec<Mention>,
    /// `None` if they cannot be told.
    pub output_names: Option<BTreeSet<String>>,
    pub has_errors: bool,
}

impl Draft {
    /// Also gives what the `component` blocks of its folder see.
    pub(super) fn build(
        member: &Member,
        cluster_inputs: &ClusterInputs,
        all_found: &mut Diagnostics,
    ) -> (Self, [(&'static str, Value); 3]) {
        let (folder, inputs) = (&*member.folder, cluster_inputs.inputs);
        let source = Source::of(folder);
        inputs.enter_component(&member.name, &member.block);
        let mut mistakes = Diagnostics::default();
        let found = &mut mistakes;
        let mut body = member.block.open(found);
        folder
            .schema
            .translate(&mut body, &inputs.catalog.scope, found);

        for entry in source.refused_keys.iter().filter_map(|key| body.take(key)) {
            let refusal = format!(
                "the source `{}` has no setting `{}`",
                member.source, entry.name
            );
            found.push(
                Diagnostic::error(refusal).label(&entry.span, "this is for Kubernetes objects"),
            );
        }
        let outputs =
            (body.take("outputs")).map(|it| found.keep(outputs::read(&it, &member.namespace)));
        let version = body.read_placed::<String>("version", found);
        let chart = (source.has_chart)
            .then(|| ChartChoice::read(member, version.as_ref(), &mut body, inputs, found))
            .flatten();
        let values = match source.has_values {
            true => values::read(
                &mut body,
                cluster_inputs.template_facts(member),
                inputs,
                found,
            ),
            false => values::Given::default(),
        };
        let patches = body.take("patches").and_then(|entry| {
            let (value, span) = (found.keep(entry.evaluate())?, entry.value_span().clone());
            Some(patches::with_files(Placed { value, span }, inputs, found))
        });
        let timeout = body.take("timeout");
        let wait_for = body.take("wait_for");
        let ignore_fields = body.take("ignore_fields");
        let mut draft = Self::common(member, version.as_ref(), chart.as_ref(), &mut body, found);

        let facts = draft.facts(chart.as_ref());
        let scope = (inputs.catalog.scope)
            .with("cluster", cluster_inputs.cluster.clone())
            .with("component", facts.clone());
        let subject = match member.source == member.name {
            true => format!("the component `{}`", member.name),
            false => format!("the source `{}`", member.source),
        };
        let reader = Reader {
            recorded: cluster_inputs.recorded.get(&member.name),
            ..inputs.reader(&scope, &subject)
        };
        let settings = reader.read(&folder.schema, body, found);
        draft.component.recorded = settings.to_record(&folder.schema);
        draft.component.identity = identities::asked_for(folder, &settings, &values);
        draft.component.given_values = values.placed();
        let (given, values) = (&values.all, values.layers());
        let settings_value = settings.value();
        let scope = scope.with("settings", settings_value.clone());
        draft.read_folder_facts(timeout, &scope, found);
        let of_folder = folder_entry("patches", &folder.component.patches, &scope);
        let patches = patches::with_folders(patches, of_folder, found);

        let lacks_facts =
            cluster_inputs.awaits_settings && !folder.files.is_empty() && source.is_a_folder;
        // What is wrong is unknown too, and waits for no output.
        let is_unknown = settings_value.contains_unknown()
            || values.is_none()
            || lacks_facts
            || patches
                .as_ref()
                .is_some_and(|it| it.value.contains_unknown());
        draft.component.awaits_outputs = is_unknown && !found.has_errors();
        let request = Request {
            member,
            cluster_inputs,
            settings: &settings,
            facts: &facts,
            version: version.as_ref(),
            chart: chart.as_ref(),
            values,
            patches: patches.as_ref(),
            is_whole: !is_unknown && !found.has_errors(),
            has_mistakes: found.has_errors(),
        };
        let mut rendered = sensitive::render(source, &request, found);
        let is_shown_whole = !draft.component.awaits_outputs
            && rendered.module.is_none()
            && !(request.is_whole && sensitive::has_sensitive_input(&request))
            && (rendered.objects.iter()).all(|(object, _)| object.sensitive.is_empty());
        if !is_shown_whole {
            draft.component.inputs_hash = Some(fingerprint::component_fingerprint(
                &request, given, &rendered,
            ));
        }
        let may_stand_in = draft.component.awaits_outputs && !lacks_facts && source.takes_stand_ins;
        if let Some(stand_ins) = cluster_inputs.stand_ins.filter(|_| may_stand_in)
            && let Some(shown) = render_with(stand_ins, source, &request, given)
        {
            (rendered, draft.component.has_stand_ins) = (shown, true);
        }
        let are_told = !matches!(outputs, Some(None)) && !rendered.has_untold_outputs;
        draft.component.outputs = rendered.outputs;
        (draft.component.outputs).extend(outputs.flatten().unwrap_or_default());
        draft.output_names = match &rendered.module {
            Some(module) => Some(module.output_names.clone()),
            None if !source.refused_keys.is_empty() => None,
            None => are_told.then(|| draft.component.outputs.keys().cloned().collect()),
        };
        (draft.component.external, draft.component.module) = (rendered.external, rendered.module);
        if !is_unknown || draft.component.has_stand_ins {
            draft.component.release = rendered.release;
            (draft.component.objects, draft.origins) = rendered.objects.into_iter().unzip();
        }
        draft.has_errors = rendered.is_partial && !is_unknown;
        draft.read_selectors(wait_for, ignore_fields, &scope, found);
        draft.has_errors |= mistakes.has_errors();
        all_found.extend(
            (inputs.purpose.tolerate(source.part, mistakes))
                .map(|mistake| at_component(mistake, &settings)),
        );
        let cluster = cluster_inputs.cluster.clone();
        (
            draft,
            [
                ("cluster", cluster),
                ("component", facts),
                ("settings", settings_value),
            ],
        )
    }

    /// Reads the keys that every component takes.
    fn common(
        member: &Member,
        version: Option<&Placed<String>>,
        chart: Option<&ChartChoice>,
        body: &mut Body,
        found: &mut Diagnostics,
    ) -> Self {
        for read_already in ["source", "namespace", "enabled", "for_each"] {
            body.take(read_already);
        }
        let component = Component {
            version: match chart {
                Some(chart) => chart.version.clone(),
                None => (version.map(|version| version.value.clone()))
                    .or_else(|| member.folder.component.version.clone()),
            },
            version_is_explicit: version.is_some() || chart.is_some_and(ChartChoice::is_local),
            upgrades_by_minor: member.folder.component.upgrades_by_minor,
            requires: requirements(body, found),
            wait: body.read("wait", found).unwrap_or(true),
            protect: body.read("protect", found).unwrap_or_default(),
            rollback_on_failure: body.read("rollback_on_failure", found).unwrap_or_default(),
            restart_policy: (body.read("restart_on_config_change", found))
                .unwrap_or(Source::of(&member.folder).restart_policy),
            ignore_checks: ignored_checks(body, found),
            ..Component::new(
                &member.name,
                &member.source,
                &member.namespace,
                &member.block.span,
            )
        };
        Self {
            component,
            folder: member.folder.clone(),
            origins: Vec::new(),
            release_name: chart.map(|chart| chart.release_name.clone()),
            depends_on: body.take("depends_on"),
            needs: Vec::new(),
            after: Vec::new(),
            brings: Vec::new(),
            mentions: member.block.mentions(&references::ROOTS, &["depends_on"]),
            output_names: None,
            has_errors: false,
        }
    }

    /// `component`, as its folder sees it.
    fn facts(&self, chart: Option<&ChartChoice>) -> Value {
        let component = &self.component;
        let facts = [
            ("name", Some(&component.name)),
            ("namespace", Some(&component.namespace)),
            ("version", component.version.as_ref()),
            (
                "release_name",
                self.release_name.as_ref().or(Some(&component.name)),
            ),
            (
                "repository",
                chart.and_then(|chart| chart.repository.as_ref()),
            ),
        ];
        Value::object(facts.map(|(name, text)| {
            (
                name.to_owned(),
                text.map_or_else(Value::null, |text| text.as_str().into()),
            )
        }))
    }

    fn read_folder_facts(
        &mut self,
        timeout: Option<Entry>,
        scope: &Scope,
        found: &mut Diagnostics,
    ) {
        let facts = &self.folder.component;
        let mut body = Body::new(&self.component.span);
        body.entries
            .extend(folder_entry("timeout", &facts.timeout, scope));
        let default = body.read_placed::<Duration>("timeout", found);
        body.entries.extend(timeout);
        if let Some(Placed { value, span }) = body.read_placed("timeout", found).or(default) {
            if value.is_zero() || value > LONGEST_TIMEOUT {
                found.push(
                    Diagnostic::error("`timeout` must be more than zero and at most a week")
                        .at(&span)
                        .help("to go on without waiting, set `wait = false`"),
                );
            }
            self.component.timeout = value;
        }
        let lists = [
            ("depends_on", &facts.depends_on, &mut self.needs),
            ("after", &facts.after, &mut self.after),
        ];
        for (name, code, names) in lists {
            let list =
                folder_entry(name, code, scope).and_then(|entry| found.keep(entry.evaluate()));
            let items = list.iter().filter_map(Value::items).flatten();
            names.extend(items.filter_map(Value::as_str).map(str::to_owned));
        }
    }

    fn read_selectors(
        &mut self,
        wait_for: Option<Entry>,
        ignore_fields: Option<Entry>,
        scope: &Scope,
        found: &mut Diagnostics,
    ) {
        let (facts, component) = (&self.folder.component, &mut self.component);
        let among = if component.awaits_outputs || self.has_errors || found.has_errors() {
            Among::NotRendered
        } else if self.release_name.is_some() || component.external.is_some() {
            Among::Unknown
        } else {
            Among::Objects(&component.objects)
        };
        // A folder may name objects that it renders only with some settings.
        let of_folder = |name, code| match among {
            Among::NotRendered => None,
            _ => folder_entry(name, code, scope).map(|entry| (entry, Among::Unknown)),
        };
        let of_user = |entry: Option<Entry>| entry.map(|entry| (entry, among));
        for (entry, among) in [of_folder("wait_for", &facts.wait_for), of_user(wait_for)]
            .into_iter()
            .flatten()
        {
            let waits = found.keep(selectors::wait_for(&entry, among));
            component.wait_for.extend(waits.unwrap_or_default());
        }
        let entries = [
            of_folder("ignore_fields", &facts.ignore_fields),
            of_user(ignore_fields),
        ];
        for (entry, among) in entries.into_iter().flatten() {
            for field in found
                .keep(selectors::ignore_fields(&entry, among))
                .unwrap_or_default()
            {
                found.extend(selectors::misspelt_field(&field, among, &entry));
                component.ignore_fields.push(field);
            }
        }
    }
}

/// `None` if the source does not take the stand-ins.
fn render_with(
    stand_ins: StandIns,
    source: Source,
    request: &Request,
    values: &[Layer],
) -> Option<Rendered> {
    let filled = stand_ins.fill(SourceInputs {
        settings: request.settings.clone(),
        values: values.to_vec(),
        patches: request.patches.cloned(),
    })?;
    let request = Request {
        settings: &filled.settings,
        values: Some(&filled.values),
        patches: filled.patches.as_ref(),
        is_whole: true,
        ..*request
    };
    let mut mistakes = Diagnostics::default();
    let rendered = sensitive::render(source, &request, &mut mistakes);
    (!mistakes.has_errors() && !rendered.is_partial).then_some(rendered)
}

/// A disabled component is not evaluated, but a key that its source lacks is still a mistake.
pub(super) fn check_keys(block: &Nested, folder: &Folder, found: &mut Diagnostics) {
    // What a `dynamic` block loops over may be missing while the component is off.
    let mut body = block.open(&mut Diagnostics::default());
    let schema = &folder.schema;
    let own = schema.settings.iter().map(|setting| setting.name.as_str());
    let blocks = schema.blocks.iter().map(|block| block.name.as_str());
    let older = schema
        .legacy
        .iter()
        .filter_map(|rule| rule.path.split('.').next());
    let reserved: Vec<&str> = reserved_keys(Kind::Component, true).collect();
    for key in own.chain(blocks).chain(older).chain(reserved) {
        body.take(key);
        body.take_blocks(key);
    }
    body.finish(&format!("the source `{}`", folder.name), found);
}

fn folder_entry(name: &str, code: &Option<Rc<Code>>, scope: &Scope) -> Option<Entry> {
    code.as_ref().map(|code| Entry {
        name: name.to_owned(),
        span: code.span.clone(),
        content: Content::Written(code.clone(), scope.clone()),
    })
}

/// A mistake with no place of its own is shown at the component.
fn at_component(mistake: Diagnostic, settings: &Settings) -> Diagnostic {
    match mistake.labels.is_empty() {
        true => mistake.at(&settings.span),
        false => mistake,
    }
}

impl Simple for RestartPolicy {
    const DESCRIPTION: &'static str = r#""IfNeeded", "Always" or "Never""#;

    fn from_value(value: &Value) -> Option<Self> {
        let mut all = [Self::IfNeeded, Self::Always, Self::Never].into_iter();
        all.find(|policy| value.as_str() == Some(&format!("{policy:?}")))
    }
}

fn ignored_checks(body: &mut Body, found: &mut Diagnostics) -> Vec<String> {
    let Some(Placed { value, span }) = body.read_placed::<Vec<String>>("ignore_checks", found)
    else {
        return Vec::new();
    };
    for name in value
        .iter()
        .filter(|it| !IGNORABLE_CHECKS.contains(&it.as_str()))
    {
        let unknown = Diagnostic::error(format!("`{name}` is not a check that can be ignored"));
        found.push(unknown.at(&span).suggest(name, IGNORABLE_CHECKS));
    }
    value
}

fn requirements(body: &mut Body, found: &mut Diagnostics) -> Vec<Requirement> {
    let mut requirements: Vec<Requirement> = Vec::new();
    for block in body.take_blocks("requires") {
        let Some(label) = found.keep(block.label()) else {
            continue;
        };
        if let Some(first) = requirements.iter().find(|other| other.component == label) {
            let what = format!("`requires \"{label}\"`");
            found.push(declared_twice(&what, &first.span, &block.span));
        }
        let mut inner = block.open(found);
        let range = inner
            .read_placed::<String>("version", found)
            .and_then(|range| {
                let checked = version::check_range(&range.value);
                found.keep(
                    checked.map_err(|error| Diagnostic::error(error.to_string()).at(&range.span)),
                )?;
                Some(range.value)
            });
        inner.finish("`requires`", found);
        requirements.push(Requirement {
            component: label.to_owned(),
            version: range,
            span: block.span.clone(),
        });
    }
    requirements
}
