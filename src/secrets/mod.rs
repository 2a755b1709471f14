//! The texts that must never be printed, and how to take them out of other text.

mod escapes;
pub(crate) mod guess;
mod matcher;
pub(crate) mod origin;

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, RwLock, RwLockReadGuard};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};

use escapes::Escapes;
use matcher::Matcher;

pub const MASK: &str = "(sensitive)";

/// A piece of a secret that is shorter than this would match unrelated text.
pub(crate) const SHORTEST_PIECE: usize = 8;

/// A shorter secret is masked only where it stands alone, or it would wreck names and digests.
const SHORTEST_WITHIN_A_WORD: usize = 4;

/// A message may quote JSON that holds a quoted text.
const MOST_QUOTINGS: usize = 3;

/// Clones share one set, so what evaluation adds is hidden by every printer.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Known>>);

#[derive(Default)]
struct Known {
    secrets: HashSet<String>,
    /// They count as sensitive, though the config has them in the clear.
    public: HashSet<String>,
    spellings: Matcher,
}

impl Known {
    /// In no order, and they may overlap.
    fn places_in(&self, text: &str, quotings: usize) -> Vec<Range<usize>> {
        let mut found = self.spellings.find(text);
        found.retain(|hit| {
            hit.len() >= SHORTEST_WITHIN_A_WORD || is_whole_word(text, hit.start, hit.end)
        });
        if quotings == 0 || self.secrets.is_empty() {
            return found;
        }
        for (escapes, left) in [(Escapes::Backslash, quotings - 1), (Escapes::Percent, 0)] {
            if let Some(plain) = escapes.undo(text) {
                let hits = self.places_in(&plain.text, left).into_iter();
                found.extend(hits.map(|hit| plain.in_original(hit)));
            }
        }
        found
    }
}

impl Secrets {
    pub fn add(&self, secret: &str) {
        if secret.trim().is_empty() || self.contains(secret) || self.read().public.contains(secret)
        {
            return;
        }
        let mut known = self.0.write().unwrap_or_else(|lock| lock.into_inner());
        known.secrets.insert(secret.to_owned());
        known.spellings.add(secret);
        for spelling in other_spellings(secret) {
            known.spellings.add(&spelling);
        }
    }

    /// The text is not searched for from here on, unless it is known as a secret already.
    pub fn note_as_public(&self, text: &str) {
        let mut known = self.0.write().unwrap_or_else(|lock| lock.into_inner());
        known.public.insert(text.to_owned());
    }

    pub fn is_empty(&self) -> bool {
        self.read().secrets.is_empty()
    }

    /// Whether the whole text is a secret.
    pub fn contains(&self, text: &str) -> bool {
        self.read().secrets.contains(text)
    }

    pub fn appear_in(&self, text: &str) -> bool {
        matches!(self.mask(text), Cow::Owned(_))
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut found = self.read().places_in(text, MOST_QUOTINGS);
        if found.is_empty() {
            return Cow::Borrowed(text);
        }
        found.sort_by_key(|hit| hit.start);
        let mut masked = String::new();
        let mut copied = 0;
        for hit in found {
            // Secrets that touch each other get one mask.
            if hit.start > copied || masked.is_empty() {
                masked.push_str(&text[copied..hit.start]);
                masked.push_str(MASK);
            }
            copied = copied.max(hit.end);
        }
        masked.push_str(&text[copied..]);
        Cow::Owned(masked)
    }

    /// Masks every string, key and number, leaving the structure whole.
    pub fn mask_json(&self, value: &serde_json::Value) -> serde_json::Value {
        use serde_json::Value;
        match value {
            Value::String(text) => match self.mask(text) {
                // The characters beside an encoded secret hold some of its bits.
                Cow::Owned(_) if STANDARD.decode(text).is_ok() => MASK.into(),
                masked => masked.into(),
            },
            Value::Number(number) if self.contains(&number.to_string()) => MASK.into(),
            Value::Array(items) => items.iter().map(|item| self.mask_json(item)).collect(),
            Value::Object(fields) => fields
                .iter()
                .map(|(key, field)| (self.mask(key), self.mask_json(field)))
                .collect(),
            other => other.clone(),
        }
    }

    fn read(&self) -> RwLockReadGuard<'_, Known> {
        self.0.read().unwrap_or_else(|lock| lock.into_inner())
    }
}

fn is_whole_word(text: &str, start: usize, end: usize) -> bool {
    !text[..start].ends_with(char::is_alphanumeric)
        && !text[end..].starts_with(char::is_alphanumeric)
}

/// How a secret looks once a chart, a template or a server has indented or encoded it, or once it has
/// been resolved as a path.
fn other_spellings(secret: &str) -> Vec<String> {
    let mut spellings = vec![
        secret.trim().to_owned(),
        STANDARD.encode(secret),
        form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
    ];
    let lines = secret.lines().map(|line| line.trim().to_owned());
    // Inside longer text, base64 depends on where the secret starts within a group of three bytes.
    let shifted = (0..3).filter_map(|skipped| {
        let rest = secret.as_bytes().get(skipped..)?;
        Some(STANDARD_NO_PAD.encode(&rest[..rest.len() - rest.len() % 3]))
    });
    let mut steps: Vec<_> = secret.split('/').collect();
    steps.retain(|step| !matches!(*step, "" | "." | ".." | "~"));
    spellings.extend(
        lines
            .chain(shifted)
            .chain([steps.join("/")])
            .filter(|piece| piece.len() >= SHORTEST_PIECE),
    );
    spellings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hides_plain_quoted_and_encoded_forms() {
        let secrets = Secrets::default();
        secrets.add("hunter2\"hunter3");
        assert_eq!(secrets.mask("a hunter2\"hunter3 b"), "a (sensitive) b");
        assert_eq!(secrets.mask(r#"hunter2\"hunter3"#), MASK);
        for prefix in ["", "u", "us", "use"] {
            assert!(secrets.appear_in(&STANDARD.encode(format!("{prefix}hunter2\"hunter3@db"))));
        }
        assert!(!secrets.appear_in("hunter"));
    }

    #[test]
    fn a_secret_is_found_however_it_is_escaped() {
        let secrets = Secrets::default();
        secrets.add("a\u{a0}<\\n\u{7}😀");
        for quoted in [
            r"a\u00a0<\\n\a😀",
            r"a\u00A0\u003c\\n\u0007\ud83d\ude00",
            r"a\u{a0}<\\n\u{7}😀",
            r"a\_<\\n\x07\U0001F600",
            r"a\\u00a0<\\\\n\\a😀",
            "a%C2%A0%3c%5Cn%07%F0%9F%98%80",
        ] {
            let masked = secrets.mask(&format!(r"é\t%41{quoted}\n\")).into_owned();
            assert_eq!(masked, r"é\t%41(sensitive)\n\", "{quoted}");
        }
        assert!(!secrets.appear_in(r"\é \u{ \u{é} \ud83d \xé %é %C2 \u"));
    }

    #[test]
    fn an_encoded_value_is_hidden_whole_and_a_tiny_secret_only_where_it_stands_alone() {
        let secrets = Secrets::default();
        secrets.add("the-corporate-secret");
        secrets.add("42");
        let encoded = STANDARD.encode("key: the-corporate-secret\n");
        assert_eq!(secrets.mask_json(&encoded.into()), MASK);
        assert_eq!(
            secrets.mask("pin=42 digest=a42f"),
            "pin=(sensitive) digest=a42f"
        );
    }

    #[test]
    fn overlapping_secrets_leave_no_remainder() {
        let secrets = Secrets::default();
        secrets.add("abcdef");
        secrets.add("defghi");
        assert_eq!(secrets.mask("<abcdefghi>"), "<(sensitive)>");
    }

    #[test]
    fn a_long_secret_is_hidden_whole_wherever_it_starts() {
        let mut random = fastrand::Rng::with_seed(1);
        let letters: Vec<_> = "abcé€\"&".chars().collect();
        for length in (20..200).chain([5000]) {
            let secret: String = (0..length)
                .map(|_| letters[random.usize(..letters.len())])
                .collect();
            let secrets = Secrets::default();
            secrets.add(&secret);
            secrets.add("short");
            let before = "ü".repeat(random.usize(..70));
            assert_eq!(
                secrets.mask(&format!("{before}{secret}short, {secret}.")),
                format!("{before}{MASK}, {MASK}.")
            );
        }
    }

    #[test]
    fn a_secret_that_repeats_itself_is_one_match() {
        let secrets = Secrets::default();
        secrets.add(&"a".repeat(100_000));
        let text = format!("<{}>", "a".repeat(150_000));
        assert_eq!(secrets.mask(&text), "<(sensitive)>");
    }
}
