//! What Helm and kubectl read, though it is not YAML.

use std::borrow::Cow;

use serde_json::Value;
use serde_saphyr::granit_parser::{ErrorKind, Event, Parser};

use super::Error;

/// kubectl splits a file at each `---` before it parses the parts, so a comment may touch that, and a
/// byte order mark may follow it.
pub(super) fn with_plain_separators(text: &str) -> Cow<'_, str> {
    let text = text.trim_start_matches('\u{feff}');
    if !text.contains("---#") && !text.contains("\n\u{feff}") {
        return text.into();
    }
    let plain = format!("\n{text}")
        .replace("\n---#", "\n--- #")
        .replace("\n---\n\u{feff}", "\n---\n")
        .replace("\n---\r\n\u{feff}", "\n---\r\n");
    plain[1..].to_owned().into()
}

/// The text as YAML proper, up to its first real mistake. Each line keeps its number.
pub(super) fn in_standard_form(text: &str) -> String {
    let mut text = text.to_owned();
    // The documents before this offset need no more mending.
    let mut start = 0;
    while let Some((document, place, kind)) = first_error(&text[start..]) {
        let place = start + place;
        start += document;
        let mended = match kind {
            ErrorKind::UnknownQuotedScalarEscape => unescape_apostrophes(&mut text, place),
            ErrorKind::PlainScalarStartsWithDashFlowIndicator => quote_dash(&mut text, place),
            ErrorKind::TabInBlockIndentation => {
                let line = text[..place].rfind('\n');
                line.is_some_and(|end| untab_in_brackets(&mut text, start, end + 1))
            }
            _ => space_comment(&mut text, place),
        };
        if !mended {
            break;
        }
    }
    text
}

/// The offsets of its document and of the error itself.
fn first_error(text: &str) -> Option<(usize, usize, ErrorKind)> {
    let mut document = 0;
    for event in Parser::new_from_str(text) {
        match event {
            Ok((Event::DocumentStart { .. }, span)) => {
                let start = span.start.byte_offset()?;
                if text.get(start..)?.starts_with("---") {
                    document = start;
                }
            }
            Ok(_) => {}
            Err(error) => {
                let place = error.marker().byte_offset();
                let place = place.filter(|it| text.is_char_boundary(*it))?;
                return Some((document, place, error.kind().clone()));
            }
        }
    }
    None
}

/// `\'` within the double quotes that open at `start`.
fn unescape_apostrophes(text: &mut String, start: usize) -> bool {
    let mut escapes = Vec::new();
    let mut bytes = text.bytes().enumerate().skip(start + 1);
    while let Some((offset, byte)) = bytes.next().filter(|(_, byte)| *byte != b'"') {
        if byte == b'\\' && bytes.next().is_some_and(|(_, next)| next == b'\'') {
            escapes.push(offset);
        }
    }
    for offset in escapes.iter().rev() {
        text.remove(*offset);
    }
    !escapes.is_empty()
}

/// As in `[--file, -]`.
fn quote_dash(text: &mut String, place: usize) -> bool {
    let is_dash = text[place..].starts_with('-');
    if is_dash {
        text.replace_range(place..=place, "'-'");
    }
    is_dash
}

/// Between brackets, tabs may indent a line.
fn untab_in_brackets(text: &mut String, document: usize, line: usize) -> bool {
    let end = text.len() - text[line..].trim_start_matches([' ', '\t']).len();
    let before = text.get(document..line).and_then(first_error);
    let is_allowed = text[line..end].contains('\t')
        && matches!(
            before,
            Some((_, _, ErrorKind::UnclosedFlowCollection { .. }))
        );
    if is_allowed {
        text.replace_range(line..end, &" ".repeat(end - line));
    }
    is_allowed
}

/// A comment that touches what it follows, as in `"1"# why` and `|# why`.
fn space_comment(text: &mut String, place: usize) -> bool {
    let rest = &text[place..];
    let header = match rest.strip_prefix(['|', '>']) {
        Some(after) => after.trim_start_matches(|it: char| "+-123456789".contains(it)),
        None => rest,
    };
    let comment = text.len() - header.len();
    let touches = header.starts_with('#') && !text[..comment].ends_with(char::is_whitespace);
    if touches {
        text.insert(comment, ' ');
    }
    touches
}

/// JSON objects, one after another, as `jq` prints them. `None` if it does not start with two.
pub(super) fn json_stream(text: &str) -> Option<Result<Vec<&str>, Error>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    stream.next()?.ok().filter(Value::is_object)?;
    let (first, rest) = text.split_at(stream.byte_offset());
    rest.trim_start().strip_prefix('{')?;
    let mut objects = vec![first];
    loop {
        let start = stream.byte_offset();
        match stream.next() {
            Some(Ok(_)) => objects.push(&text[start..stream.byte_offset()]),
            Some(Err(error)) => {
                return Some(Err(Error {
                    line: error.line(),
                    column: error.column(),
                    message: "this is not JSON, though the objects before it are".into(),
                }));
            }
            None => return Some(Ok(objects)),
        }
    }
}
