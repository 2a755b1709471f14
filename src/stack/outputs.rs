//! A component's `outputs`, and the names through which expressions see all outputs.

use std::collections::{BTreeMap, BTreeSet};

use super::model::{KnownOutputs, ObjectOutput, UnitId};
use super::selectors::parse_path;
use crate::catalog::{Entry, for_each_text};
use crate::config::Value;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::secrets::Secrets;

const EXAMPLE: &str = r#"write `outputs = { address = { kind = "Service", name = "web", path = "spec.clusterIP" } }`"#;
const KEYS: [&str; 4] = ["kind", "name", "namespace", "path"];

pub(super) fn read(
    entry: &Entry,
    namespace: &str,
) -> Result<BTreeMap<String, ObjectOutput>, Diagnostics> {
    let written = entry.evaluate_known()?;
    if written.fields().is_none() && !written.is_null() {
        return Err(entry.expected("an object", &written).help(EXAMPLE).into());
    }
    let output = |(name, output): (&String, &Value)| {
        let error = |problem: String| {
            let place = output.span.as_ref().unwrap_or(entry.value_span());
            Diagnostic::error(format!("the output `{name}` {problem}")).at(place)
        };
        let no_fields = BTreeMap::new();
        let fields = output.fields().unwrap_or(&no_fields);
        if let Some(key) = fields.keys().find(|it| !KEYS.contains(&it.as_str())) {
            return Err(error(format!("has no key `{key}`")).suggest(key, KEYS));
        }
        let text = |key: &str| {
            let text = fields.get(key).and_then(Value::as_str);
            let text = text.filter(|it| !it.is_empty()).map(str::to_owned);
            text.ok_or_else(|| error(format!("needs a string for `{key}`")).help(EXAMPLE))
        };
        let path = text("path")?;
        let path = (parse_path(&path).filter(|it| !it.contains(&"*".into()))).ok_or_else(|| {
            error(format!("has `{path}`, which is not the path of one field"))
                .help("join the fields with dots; `[web]` and `[0]` pick from a list")
        })?;
        let output = ObjectOutput {
            kind: text("kind")?,
            name: text("name")?,
            namespace: match fields.contains_key("namespace") {
                true => text("namespace")?,
                false => namespace.to_owned(),
            },
            path,
            is_base64: false,
        };
        Ok((name.clone(), output))
    };
    let outputs = written.fields().into_iter().flatten().map(output);
    Ok(outputs.collect::<Result<_, _>>()?)
}

/// How expressions name a unit, and what outputs it has.
#[derive(Clone, Default)]
pub(super) struct Interface {
    /// The label of its block and its `for_each` key, if it has one.
    pub instance: Option<(String, String)>,
    /// `None` if it has an error.
    pub outputs: Option<BTreeSet<String>>,
}

pub(super) type Interfaces = BTreeMap<UnitId, Interface>;

/// What `component`, `clusters` and `cluster.outputs` stand for in one cluster.
#[derive(Clone)]
pub(super) struct OutputNames {
    pub component: Value,
    pub clusters: Value,
    /// `None` to have all of the platform's unknown.
    pub platform: Option<Value>,
}

impl OutputNames {
    pub(super) fn unknown() -> Self {
        Self {
            component: Value::unknown(),
            clusters: Value::unknown(),
            platform: None,
        }
    }

    /// With just these units.
    pub(super) fn of<'a>(
        cluster: &str,
        units: impl IntoIterator<Item = &'a UnitId>,
        interfaces: &Interfaces,
        known: &KnownOutputs,
        secrets: &Secrets,
    ) -> Self {
        #[derive(Default)]
        struct Members<'a> {
            platform: Option<Value>,
            by_name: BTreeMap<&'a str, Value>,
            by_label: BTreeMap<&'a str, BTreeMap<&'a str, Value>>,
        }
        let mut clusters: BTreeMap<_, Members> = BTreeMap::new();
        for (unit, interface) in units
            .into_iter()
            .filter_map(|it| interfaces.get_key_value(it))
        {
            let members = clusters.entry(unit.cluster.as_str()).or_default();
            let outputs = outputs_value(unit, interface, known, secrets);
            let Some(name) = &unit.component else {
                members.platform = Some(outputs);
                continue;
            };
            let component = Value::object([("outputs", outputs)]);
            if let Some((label, key)) = &interface.instance {
                let instances = members.by_label.entry(label).or_default();
                instances.insert(key, component.clone());
            }
            members.by_name.insert(name, component);
        }
        let components = |members: &Members| {
            let maps = (members.by_label.clone().into_iter()).map(|it| (it.0, Value::object(it.1)));
            Value::object(maps.chain(members.by_name.clone()))
        };
        let whole = clusters.iter().map(|(name, members)| {
            let outputs = members.platform.clone().map(|it| ("outputs", it));
            let fields = outputs
                .into_iter()
                .chain([("component", components(members))]);
            (*name, Value::object(fields))
        });
        let own = clusters.get(cluster);
        Self {
            component: components(own.unwrap_or(&Members::default())),
            platform: own.and_then(|it| it.platform.clone()),
            clusters: Value::object(whole),
        }
    }
}

fn outputs_value(
    unit: &UnitId,
    interface: &Interface,
    known: &KnownOutputs,
    secrets: &Secrets,
) -> Value {
    let Some(names) = &interface.outputs else {
        return Value::unknown();
    };
    Value::object(names.iter().map(|name| {
        let output = known.get(unit).and_then(|it| it.get(name));
        let json = output.and_then(|output| output.value.as_ref());
        let unknown = || {
            let expected = output.and_then(|it| it.expected.clone());
            expected.map_or_else(Value::unknown, Value::unknown_of)
        };
        let mut value = json.map_or_else(unknown, Value::from_json);
        value.sensitive = output.is_some_and(|output| output.sensitive);
        if value.sensitive {
            for_each_text(&value, &mut |text| secrets.add(text));
        }
        (name, value)
    }))
}
