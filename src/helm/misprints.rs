//! Finds the places in rendered objects where a template has garbled a whole number.

use std::collections::HashSet;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use regex::Regex;
use serde_json::Value;

use crate::object::Object;

/// The length of `1e+06` in base64, without its padding.
const SHORTEST_ENCODED: usize = 7;

/// What `printf` writes where its verb is for another type, such as `%!d(float64=3)`.
static WRONG_VERB: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"%![b-gEFGoOU]\((?<type>float64|int64|string)=(?<value>[^)]*)\)")
        .expect("the pattern is valid")
});

/// The texts of rendered objects, and what they hold in base64.
#[derive(Default)]
pub(super) struct Printed {
    lines: Vec<String>,
    /// The few of them that may have a misprint.
    doubtful: Vec<String>,
}

impl Printed {
    pub(super) fn of(objects: &[Object]) -> Self {
        let mut printed = Self::default();
        objects.iter().for_each(|it| printed.add(&it.body));
        printed
    }

    fn add(&mut self, value: &Value) {
        match value {
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.add_text(key);
                    self.add(field);
                }
            }
            Value::Array(items) => items.iter().for_each(|item| self.add(item)),
            Value::String(text) => self.add_text(text),
            // Marked, so that it differs from the same digits in quotes.
            Value::Number(number) => self.lines.push(format!("!!int {number}")),
            _ => {}
        }
    }

    fn add_text(&mut self, text: &str) {
        for line in text.lines() {
            if ["e+", "E+", "e%2B", "%!"]
                .iter()
                .any(|it| line.contains(it))
            {
                self.doubtful
                    .push(line.replace("E+", "e+").replace("e%2B", "e+"));
            }
            self.lines.push(line.to_owned());
        }
        let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '+' && it != '/');
        for word in words.filter(|word| word.len() >= SHORTEST_ENCODED) {
            if let Ok(Ok(decoded)) = STANDARD_NO_PAD.decode(word).map(String::from_utf8) {
                self.add_text(&decoded);
            }
        }
    }

    /// How often the number is garbled because it is a float.
    pub(super) fn as_float(&self, number: i128) -> usize {
        match with_exponent(number) {
            Some(spelt) => (self.doubtful.iter())
                .map(|line| line.matches(&spelt).count())
                .sum(),
            None => self.wrong_verbs("float64", Some(number)),
        }
    }

    /// How often the number is garbled because it is an integer.
    pub(super) fn as_integer(&self, number: i128) -> usize {
        self.wrong_verbs("int64", Some(number))
    }

    /// How often anything is garbled because it is no float.
    pub(super) fn for_lack_of_floats(&self) -> usize {
        self.wrong_verbs("int64", None) + self.wrong_verbs("string", None)
    }

    fn wrong_verbs(&self, of_type: &str, number: Option<i128>) -> usize {
        let all = (self.doubtful.iter()).flat_map(|line| WRONG_VERB.captures_iter(line));
        all.filter(|found| &found["type"] == of_type)
            .filter(|found| number.is_none() || found["value"].trim().parse().ok() == number)
            .count()
    }

    /// Whether each line that has the digits `of` a number is also in `later`, but for the exponents of `all`.
    pub(super) fn is_respelt_in(&self, later: &Self, of: i128, all: &[i128]) -> bool {
        let mut spellings: Vec<_> = (all.iter())
            .filter_map(|number| Some((with_exponent(*number)?, number.abs().to_string())))
            .collect();
        // `1e+06` is also the end of `1.1e+06`.
        spellings.sort_by_key(|(spelt, _)| std::cmp::Reverse(spelt.len()));
        let respell = |line: &String| {
            let replace = |line: String, (old, new): &(String, String)| line.replace(old, new);
            spellings.iter().fold(line.clone(), replace)
        };
        let later: HashSet<_> = later.lines.iter().map(respell).collect();
        let digits = of.abs().to_string();
        (self.lines.iter().filter(|line| line.contains(&digits)))
            .all(|line| later.contains(&respell(line)))
    }
}

/// How Go prints a float of a million or more, without its sign.
fn with_exponent(number: i128) -> Option<String> {
    let spelt = format!("{:e}", number.abs() as f64);
    let (digits, exponent) = spelt.split_once('e')?;
    (number.abs() >= 1_000_000).then(|| format!("{digits}e+{exponent:0>2}"))
}
