//! Adds to the text of a Go template. Nothing is taken out, and each line keeps its number.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::draws;

const RANDOM: [&str; 8] = [
    "randAlphaNum",
    "randAlpha",
    "randNumeric",
    "randAscii",
    "randBytes",
    "randInt",
    "shuffle",
    "genPrivateKey",
];

/// What one of these makes of a draw counts as a draw too, as the first could not be read back from it.
const ONE_WAY: [&str; 15] = [
    "lower",
    "upper",
    "title",
    "trunc",
    "substr",
    "nospace",
    "trimAll",
    "replace",
    "regexReplaceAll",
    "toString",
    "b32enc",
    "sha1sum",
    "sha256sum",
    "sha512sum",
    "adler32sum",
];

/// Nothing can be put after an action that starts with one of these, without changing what it governs.
const KEYWORDS: [&str; 6] = ["if", "else", "with", "range", "define", "block"];

const AS_NUMBER: &str = "|toString|atoi";

/// Long enough to change every part of a date.
const CLOCK_SHIFT: &str = r#" | dateModify "-9876h54m32s")"#;

/// Each draw passes through `lookup`. `sites` counts the places in a chart that draw.
pub(super) fn with_draws_looked_up(text: &str, sites: &mut usize) -> String {
    let mut additions = Vec::new();
    for action in actions(text) {
        let is_checksum = action.is_checksum(text);
        if is_checksum {
            let trim = if action.trims[0] { "- " } else { "" };
            let mark = draws::checksum_mark(true);
            additions.push((
                action.place.start,
                format!("{{{{{trim}if {mark}}}}}{{{{end}}}}"),
            ));
        }
        note_draws(text, &action, sites, &mut additions);
        if is_checksum {
            let trim = if action.trims[1] { " -" } else { "" };
            let mark = draws::checksum_mark(false);
            additions.push((
                action.place.end,
                format!("{{{{if {mark}}}}}{{{{end{trim}}}}}"),
            ));
        }
    }
    added(text, additions)
}

/// Undoes [`with_draws_looked_up`].
pub(super) fn without_draw_lookups(text: &str) -> String {
    static ADDITION: LazyLock<Regex> = LazyLock::new(|| {
        let pipeline = regex::escape(&draws::pipeline(&mut 0)).replacen("`1", "`[0-9]+", 1);
        let [ends, begins] = [false, true].map(|it| regex::escape(&draws::checksum_mark(it)));
        let number = regex::escape(AS_NUMBER);
        let mark = format!(r"\{{\{{(?:- )?if (?:{begins}|{ends})\}}\}}\{{\{{end(?: -)?\}}\}}");
        let pattern = format!(r"\( (uuidv4){pipeline} \)|{pipeline}(?:{number})?|{mark}");
        Regex::new(&pattern).expect("the pattern is valid")
    });
    ADDITION.replace_all(text, "$1").into_owned()
}

pub(super) fn with_clock_shifted(text: &str) -> String {
    let tokens = actions(text).into_iter().flat_map(|action| action.tokens);
    let additions = tokens
        .filter(|token| &text[token.clone()] == "now")
        .flat_map(|token| [(token.start, "(".into()), (token.end, CLOCK_SHIFT.into())]);
    added(text, additions.collect())
}

/// `additions` are in the order of their places.
fn added(text: &str, additions: Vec<(usize, String)>) -> String {
    let (mut result, mut copied) = (String::new(), 0);
    for (place, addition) in additions {
        result.extend([&text[copied..place], &addition]);
        copied = place;
    }
    result + &text[copied..]
}

/// One step of a pipeline, as far as it has been read.
#[derive(Default)]
struct Command<'a> {
    first: &'a str,
    length: usize,
    end: usize,
    /// What the pipe hands it, or else its last operand, is a draw.
    takes_draw: bool,
    is_piped: bool,
}

impl<'a> Command<'a> {
    fn push(&mut self, operand: &'a str, end: usize, is_draw: bool) {
        if self.length == 0 {
            self.first = operand;
        }
        if !self.is_piped {
            self.takes_draw = is_draw;
        }
        (self.length, self.end) = (self.length + 1, end);
    }

    /// Whether its result is a draw.
    fn finish(&self, sites: &mut usize, additions: &mut Vec<(usize, String)>) -> bool {
        let draws =
            RANDOM.contains(&self.first) || ONE_WAY.contains(&self.first) && self.takes_draw;
        if draws {
            let number = if self.first == "randInt" {
                AS_NUMBER
            } else {
                ""
            };
            additions.push((self.end, draws::pipeline(sites) + number));
        }
        draws || self.length == 1 && self.takes_draw && !self.is_piped
    }
}

fn note_draws(
    text: &str,
    action: &Action,
    sites: &mut usize,
    additions: &mut Vec<(usize, String)>,
) {
    let (mut command, mut outer) = (Command::default(), Vec::new());
    for token in &action.tokens {
        match &text[token.clone()] {
            "(" => outer.push(std::mem::take(&mut command)),
            ")" => {
                let is_draw = command.finish(sites, additions);
                command = outer.pop().unwrap_or_default();
                command.push(")", token.end, is_draw);
            }
            "|" => {
                command = Command {
                    takes_draw: command.finish(sites, additions),
                    is_piped: true,
                    ..Command::default()
                };
            }
            word if word == "=" || KEYWORDS.contains(&word) => command = Command::default(),
            // It takes no argument, so it may itself be one.
            "uuidv4" => {
                additions.push((token.start, "( ".into()));
                additions.push((token.end, draws::pipeline(sites) + " )"));
                command.push(")", token.end, true);
            }
            word => command.push(word, token.end, false),
        }
    }
    command.finish(sites, additions);
}

/// From `{{` to `}}`.
struct Action {
    place: Range<usize>,
    /// Whether it trims the white space before it, and after it.
    trims: [bool; 2],
    tokens: Vec<Range<usize>>,
}

impl Action {
    /// Whether it runs another template once more, only to hash the result for an annotation.
    fn is_checksum(&self, text: &str) -> bool {
        let words = || self.tokens.iter().map(|token| &text[token.clone()]);
        if !words().any(|it| it == "include") || words().any(|it| KEYWORDS.contains(&it)) {
            return false;
        }
        let line = text[..self.place.start].rsplit('\n').next();
        line.is_some_and(|it| it.to_lowercase().contains("checksum"))
            || words().any(|it| it.ends_with(".BasePath")) && words().any(|it| it.ends_with("sum"))
    }
}

/// Without comments. Helm reports what is malformed.
fn actions(text: &str) -> Vec<Action> {
    let (mut actions, mut from) = (Vec::new(), 0);
    while let Some(action) = (text[from..].find("{{")).and_then(|at| action_at(text, from + at)) {
        from = action.place.end;
        actions.push(action);
    }
    actions
}

fn action_at(text: &str, start: usize) -> Option<Action> {
    let (mut tokens, mut at) = (Vec::new(), start + 2);
    loop {
        let rest = text[at..].trim_start();
        at = text.len() - rest.len();
        let length = match rest.chars().next()? {
            '}' if rest.starts_with("}}") => break,
            '/' if rest.starts_with("/*") => rest.find("*/")? + 2,
            '`' => rest[1..].find('`')? + 2,
            quote @ ('"' | '\'') => {
                let mut is_escaped = false;
                let closes = |letter| {
                    let closes = letter == quote && !is_escaped;
                    is_escaped = letter == '\\' && !is_escaped;
                    closes
                };
                rest[1..].find(closes)? + 2
            }
            _ => (rest.find(|it: char| it.is_whitespace() || "()|=,}\"`".contains(it)))?.max(1),
        };
        tokens.push(at..at + length);
        at += length;
    }
    let is_dash = |token: &Range<usize>| &text[token.clone()] == "-";
    let trims = [tokens.first(), tokens.last()].map(|token| token.is_some_and(is_dash));
    tokens.retain(|token| !is_dash(token));
    Some(Action {
        place: start..at + 2,
        trims,
        tokens,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With `!` for what each draw passes through.
    fn marked(template: &str) -> String {
        let mut sites = 0;
        let (text, mut site) = (with_draws_looked_up(template, &mut sites), 0);
        assert_eq!(without_draw_lookups(&text), template);
        (0..sites).fold(text, |text, _| {
            text.replace(&draws::pipeline(&mut site), "!")
        })
    }

    #[test]
    fn a_draw_is_found_wherever_a_pipeline_may_have_it() {
        for expected in [
            "é {{randAlphaNum 16!}} {{- 8 | randAlpha! | b64enc -}}",
            "{{ $a:=randAscii (int .Values.n)! }}{{ if randInt 0 9!|toString|atoi }}",
            r#"{{ default (randAlpha 8! | lower!) .Values.a | upper }}"#,
            r#"{{ trunc 8 (sha256sum (randBytes 8!)!)! | replace "}}" `"`! }}"#,
            r#"randAlpha 8 {{/* it's randAlpha 8 */}} {{ "\" | randAlpha 8" }} {{ .randAlpha }}"#,
            "{{ randAlpha 8",
        ] {
            let template = expected.replace(AS_NUMBER, "").replace('!', "");
            assert_eq!(marked(&template), expected);
        }
        assert_eq!(marked("{{ uuidv4 | upper }}"), "{{ ( uuidv4! ) | upper! }}");
        let checksum = marked("checksum: {{- include `a` . | sha256sum -}}");
        assert!(checksum.starts_with("checksum: {{- if") && checksum.ends_with("{{end -}}"));
    }
}
