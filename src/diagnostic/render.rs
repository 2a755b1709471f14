use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use serde_json::json;

use super::{Diagnostic, Label, Severity};

impl Diagnostic {
    /// The message with its source lines, as rustc would print it.
    pub fn render(&self, colour: bool) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let mut group = Group::with_title(level.primary_title(&self.message));
        for (index, label) in self.labels.iter().enumerate() {
            group = with_label(group, label, index == 0);
        }
        let group = group.elements(self.help.iter().map(|help| Level::HELP.message(help)));
        let renderer = if colour {
            Renderer::styled()
        } else {
            Renderer::plain()
        };
        renderer.render(&[group])
    }

    pub fn to_json(&self) -> serde_json::Value {
        let places: Vec<_> = self
            .labels
            .iter()
            .map(|label| {
                let (line, column) = label.span.position();
                json!({"file": label.span.source.name, "line": line, "column": column, "message": label.text})
            })
            .collect();
        json!({"severity": self.severity, "message": self.message, "places": places, "help": self.help})
    }
}

fn with_label<'a>(group: Group<'a>, label: &'a Label, primary: bool) -> Group<'a> {
    let source = &label.span.source;
    let text = Some(label.text.as_str()).filter(|text| !text.is_empty());
    if source.confidential {
        let (line, column) = label.span.position();
        return group
            .element(Origin::path(&source.name).line(line).char_column(column))
            .elements(text.map(|text| Level::NOTE.message(text)));
    }
    let kind = if primary {
        AnnotationKind::Primary
    } else {
        AnnotationKind::Context
    };
    group.element(
        Snippet::source(&source.text)
            .path(&source.name)
            .annotation(kind.span(label.span.range.clone()).label(text)),
    )
}
