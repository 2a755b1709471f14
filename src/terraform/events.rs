//! Terraform's `-json` stream, as progress and errors.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

/// Its advice is for those who run Terraform by hand. Another error has the cause.
const RESCUE_ADVICE: &str = "Failed to persist state to backend";

#[derive(Deserialize)]
struct Message {
    #[serde(rename = "@message")]
    text: String,
    r#type: String,
    diagnostic: Option<Problem>,
    state: Option<Box<RawValue>>,
    #[serde(default)]
    outputs: BTreeMap<String, PlannedOutput>,
}

#[derive(Deserialize)]
struct PlannedOutput {
    action: Option<String>,
}

#[derive(Deserialize)]
struct Problem {
    severity: String,
    summary: String,
    #[serde(default)]
    detail: String,
    address: Option<String>,
    range: Option<Range>,
}

#[derive(Deserialize)]
struct Range {
    filename: String,
    start: Position,
}

#[derive(Deserialize)]
struct Position {
    line: u64,
}

#[derive(Debug, PartialEq)]
pub(super) enum Event {
    Progress(String),
    Error(String),
    Warning(String),
    UnsavedState(String),
    /// A plan does something to a resource or an output.
    Change,
    /// A plan has listed all its resources.
    Summary,
    Other(String),
}

pub(super) fn parse(line: &str) -> Event {
    let Ok(message) = serde_json::from_str::<Message>(line) else {
        // A message that was cut short may hold state, and so keys.
        let is_message = line.starts_with('{');
        return Event::Other(if is_message { "" } else { line }.to_owned());
    };
    if let Some(state) = message.state {
        return Event::UnsavedState(state.get().to_owned());
    }
    match (message.diagnostic, message.r#type.as_str()) {
        (Some(problem), _) if problem.summary == RESCUE_ADVICE => Event::Other(problem.summary),
        (Some(problem), _) if problem.severity == "error" => Event::Error(problem.describe()),
        (Some(problem), _) => Event::Warning(problem.describe()),
        (None, "refresh_start" | "apply_start" | "apply_progress") => Event::Progress(message.text),
        (None, "planned_change") => Event::Change,
        (None, "change_summary") => Event::Summary,
        (None, "outputs")
            if (message.outputs.values()).any(|it| it.action.as_deref() != Some("noop")) =>
        {
            Event::Change
        }
        (None, _) => Event::Other(message.text),
    }
}

impl Problem {
    /// Leaves out the source and values that Terraform quotes, since they may be secret.
    fn describe(&self) -> String {
        let mut text = self.summary.clone();
        if let Some(address) = &self.address {
            text += &format!("\n  in {address}");
        }
        if let Some(range) = &self.range {
            text += &format!("\n  at {}:{}", range.filename, range.start.line);
        }
        for line in self.detail.lines() {
            text += format!("\n  {line}").trim_end_matches(' ');
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_error_keeps_its_place_and_drops_quoted_values() {
        let line = json!({"@message": "Error: Bad", "type": "diagnostic", "diagnostic": {
            "severity": "error", "summary": "Bad", "detail": "Why.", "address": "a.b",
            "range": {"filename": "main.tf", "start": {"line": 7}},
            "snippet": {"values": [{"traversal": "var.password", "statement": "is \"hunter2\""}]},
        }});
        let expected = "Bad\n  in a.b\n  at main.tf:7\n  Why.";
        assert_eq!(parse(&line.to_string()), Event::Error(expected.to_owned()));
    }
}
