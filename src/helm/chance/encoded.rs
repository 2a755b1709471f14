//! Text that holds other text in base64, as a Secret's data does, and a `.dockerconfigjson` within that.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::{Captures, Regex};

const DEEPEST: usize = 3;

static BASE64: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("[A-Za-z0-9+/]{2,}={0,2}").expect("the pattern is valid"));

/// A certificate or its key, a salted hash, or the digits of a time. They are meant to be new in each render.
static RENEWED: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?s)-----BEGIN .*?-----END |\$2[aby]\$[0-9]{2}\$[./A-Za-z0-9]{53}|[0-9]+";
    Regex::new(pattern).expect("the pattern is valid")
});

pub(super) fn decoded(encoded: &str) -> Option<String> {
    let text = String::from_utf8(STANDARD.decode(encoded).ok()?).ok()?;
    let is_text = |letter: char| !letter.is_control() || letter.is_whitespace();
    text.chars().all(is_text).then_some(text)
}

/// The text itself, then all that it encodes, then all that this encodes, and so on.
pub(super) fn layers(text: &str) -> Vec<String> {
    let inner = |outer: &String| {
        let found = BASE64.find_iter(outer);
        Some(Vec::from_iter(found.filter_map(|it| decoded(it.as_str()))).join("\n"))
    };
    let all = std::iter::successors(Some(text.to_owned()), inner);
    all.take(DEEPEST + 1).collect()
}

/// With `edit` applied to each layer.
pub(super) fn edited(text: &str, edit: &impl Fn(&str) -> String) -> String {
    edited_within(text, edit, DEEPEST)
}

fn edited_within(text: &str, edit: &impl Fn(&str) -> String, depth: usize) -> String {
    let inner = |found: &Captures<'_>| match decoded(&found[0]).filter(|_| depth > 0) {
        Some(inner) => STANDARD.encode(edited_within(&inner, edit, depth - 1)),
        None => found[0].to_owned(),
    };
    edit(&BASE64.replace_all(text, inner))
}

/// Whether two renders of a Secret's value differ in more than what is meant to be renewed.
pub fn differ_by_chance(one: &str, other: &str) -> bool {
    let lasting = |text| edited(text, &|it| RENEWED.replace_all(it, "").into_owned());
    one != other && lasting(one) != lasting(other)
}
