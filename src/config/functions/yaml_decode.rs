//! `yamldecode` follows OpenTofu, not kubectl: numbers keep every digit, and dates are rewritten. `valuesdecode`
//! follows Helm.

use std::sync::LazyLock;

use bigdecimal::num_bigint::BigInt;
use regex::Regex;

use super::{Call, Function, function};
use crate::config::failure::Outcome;
use crate::config::{Value, limits, number};
use crate::yaml::tree::{Content, Documents, LastLine, Node};
use crate::yaml::{self, Error};

pub(super) const FUNCTIONS: &[Function] = &[
    function("yamldecode(text)", yamldecode),
    function("valuesdecode(text)", valuesdecode),
];

fn yamldecode(call: &Call) -> Outcome {
    let text = call.string(0)?;
    let invalid = |error: Error| call.refuse(0, format!("this is not valid YAML: {error}"));
    let documents = Documents::new(&text, LastLine::AsWritten).take(2);
    match documents
        .collect::<Result<Vec<_>, _>>()
        .map_err(invalid)?
        .as_slice()
    {
        [root] => {
            limits::check_weight(root.weight / 2)?;
            to_value(root).map_err(invalid)
        }
        [] => Err(call.refuse(0, "this text holds no YAML document")),
        _ => Err(call.refuse(
            0,
            "this text holds several YAML documents; `split` it at `---` first",
        )),
    }
}

fn valuesdecode(call: &Call) -> Outcome {
    let invalid = |error| call.refuse(0, format!("this is not valid YAML: {error}"));
    match &yaml::documents(&call.string(0)?).map_err(invalid)?[..] {
        [] => Ok(Value::from_json(&serde_json::json!({}))),
        [values] if values.is_object() => Ok(Value::from_json(values)),
        _ => Err(call.refuse(0, "this text must be one YAML document, with a map")),
    }
}

fn to_value(node: &Node) -> Result<Value, Error> {
    let text = match &node.content {
        Content::Sequence(items) => {
            return Ok(Value::tuple(
                items
                    .iter()
                    .map(|item| to_value(item))
                    .collect::<Result<Vec<_>, _>>()?,
            ));
        }
        Content::Mapping(_) => {
            let fields = node.entries()?.into_iter().map(|(key, value)| {
                let name = to_value(key)?
                    .to_text()
                    .ok_or_else(|| key.error("a key must be a string"))?
                    .into_owned();
                Ok((name, to_value(value)?))
            });
            return Ok(Value::object(fields.collect::<Result<Vec<_>, Error>>()?));
        }
        Content::Quoted(text) => return Ok(text.as_str().into()),
        Content::Plain(text) => text.as_str(),
    };
    let keyword = || yaml::keyword(text).as_ref().map(Value::from_json);
    let value = match node.tag.as_deref() {
        None if yaml::is_not_finite(text) => return Err(node.error("numbers must be finite")),
        None => keyword()
            .or_else(|| timestamp(text))
            .or_else(|| numeral(text))
            .or_else(|| Some(text.into())),
        Some("str" | "binary") => Some(text.into()),
        Some("bool") => keyword(),
        Some("int" | "float") => numeral(&text.replace('_', "")),
        Some("null") => Some(Value::null()),
        Some("timestamp") => timestamp(text),
        Some(_) => return Err(node.error("this tag is not supported")),
    };
    value.ok_or_else(|| node.error("this value is not of the type that its tag says"))
}

fn numeral(text: &str) -> Option<Value> {
    let in_base = |prefix, radix| {
        let digits = text
            .strip_prefix(prefix)
            .filter(|digits| u64::from_str_radix(digits, radix).is_ok())?;
        BigInt::parse_bytes(digits.as_bytes(), radix).map(Into::into)
    };
    in_base("0x", 16)
        .or_else(|| in_base("0o", 8))
        .or_else(|| number::parse(text))
        .map(Value::from)
}

static TIMESTAMP: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    let time = r"(\d\d?):(\d\d?):(\d\d?)(?:\.\d+)?";
    Regex::new(&format!(
        r"(?-u)^(\d{{4}})-(\d\d?)-(\d\d?)(?:[Tt]{time}(Z|[+-]\d\d:\d\d)| +{time})?$"
    ))
});

fn timestamp(text: &str) -> Option<Value> {
    let parts = TIMESTAMP.as_ref().ok()?.captures(text)?;
    let mut numbers = parts
        .iter()
        .skip(2)
        .flatten()
        .filter_map(|part| part.as_str().parse().ok());
    let [month, day, hour, minute, second] = std::array::from_fn(|_| numbers.next().unwrap_or(0));
    let clock =
        jiff::civil::DateTime::new(parts[1].parse().ok()?, month, day, hour, minute, second, 0)
            .ok()?;
    let zone = parts
        .get(7)
        .map(|zone| zone.as_str())
        .filter(|zone| !zone.ends_with("00:00"));
    Some(format!("{clock}{}", zone.unwrap_or("Z")).into())
}
