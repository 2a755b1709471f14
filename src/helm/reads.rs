//! Which of its values a chart's templates can reach, as far as their text tells. It errs towards more.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

static ACTION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?s)\{\{-?\s*(?:/\*.*?\*/\s*-?|(?:"(?:[^"\\\n]|\\.)*"|`[^`]*`|.)*?)\}\}"#;
    Regex::new(pattern).expect("the pattern is valid")
});
/// A text in quotes, a chain of fields with the variable that it starts from, or a word.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#""(?:[^"\\]|\\.)*"|`[^`]*`|(?:\$\w*|\))?(?:\.\w+)+|\$\w*|\w+|[.|(]"#;
    Regex::new(pattern).expect("the pattern is valid")
});
/// They take a map and one of its keys.
const LOOKUPS: [&str; 3] = ["index", "get", "hasKey"];
/// With only these, a condition tells whether a map is empty, and nothing else of it.
const TESTS: [&str; 8] = ["if", "else", "and", "or", "not", "empty", "eq", "ne"];

type Path = Vec<String>;

#[derive(Default)]
pub(super) struct Reads {
    /// Below `.Values`, with all that leads to them.
    named: BTreeSet<Path>,
    /// Those that are passed on, with whatever is in them.
    whole: BTreeSet<Path>,
    /// Every field and quoted word, whatever it belongs to.
    words: BTreeSet<String>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Reach {
    Named,
    /// A map around it is passed on, and some template has its name.
    Likely,
    /// A map around it is passed on.
    Possible,
    None,
}

impl Reads {
    pub(super) fn note_template(&mut self, text: &str) {
        // For each open block, the value that `.` is, where that is known.
        let mut dots: Vec<Option<Path>> = Vec::new();
        for action in ACTION.find_iter(text).filter(|it| {
            !it.as_str()
                .trim_start_matches(['{', '-', ' '])
                .starts_with("/*")
        }) {
            let tokens = Vec::from_iter(TOKEN.find_iter(action.as_str()).map(|it| it.as_str()));
            let dot = dots.last().cloned().flatten();
            let outer = dots.iter().rev().nth(1).cloned().flatten();
            match tokens[..] {
                ["with", chain] if let Some(path) = resolve(chain, &dot) => {
                    self.note_words(chain);
                    self.note_path(&path, false);
                    dots.push(Some(path));
                    continue;
                }
                ["end"] => drop(dots.pop()),
                ["with" | "range" | "define" | "block", ..] => dots.push(None),
                ["if", ..] => dots.push(dot.clone()),
                // After `with`, it has the dot of the block around it.
                ["else", ..] => {
                    self.note_action(&tokens, &outer);
                    dots.pop();
                    dots.push(outer.filter(|_| tokens.get(1) != Some(&"with")));
                    continue;
                }
                _ => {}
            }
            self.note_action(&tokens, &dot);
        }
    }

    fn note_action(&mut self, tokens: &[&str], dot: &Option<Path>) {
        let is_function = |it: &&&str| it.starts_with(char::is_alphabetic) && !LOOKUPS.contains(it);
        let only_tests = matches!(tokens, ["if" | "else", ..])
            && tokens
                .iter()
                .filter(is_function)
                .all(|it| TESTS.contains(it));
        for (index, token) in tokens.iter().enumerate() {
            self.note_words(token);
            let Some(mut path) = resolve(token, dot) else {
                continue;
            };
            let function = index.checked_sub(1).map_or("", |it| tokens[it]);
            let keys = tokens[index + 1..]
                .iter()
                .map_while(|it| it.strip_prefix('"')?.strip_suffix('"'));
            let most = if function == "index" {
                usize::MAX
            } else {
                usize::from(LOOKUPS.contains(&function))
            };
            let depth = path.len();
            path.extend(keys.take(most).map(str::to_owned));
            // A key that is computed may be any, and so may a field of what parentheses give.
            let is_open = most > 0
                && (path.len() == depth
                    || function == "index" && tokens.get(index + 1 + path.len() - depth).is_some())
                || tokens.iter().any(|it| it.starts_with(')'));
            self.note_path(&path, !only_tests || is_open);
        }
    }

    fn note_words(&mut self, token: &str) {
        if token.starts_with(['"', '`']) || token.contains('.') {
            let words = token
                .split(['.', '"', '`', '\\', ' '])
                .chain([token.trim_matches(['"', '`'])]);
            self.words.extend(words.map(str::to_owned));
        }
        // The context is searched or passed on by name, as in `index . "Values"`.
        if token == "\"Values\"" {
            self.whole.insert(Path::new());
        }
    }

    pub(super) fn note_path(&mut self, path: &[String], is_whole: bool) {
        self.named
            .extend((1..=path.len()).map(|end| path[..end].to_vec()));
        self.whole.extend(is_whole.then(|| path.to_vec()));
    }

    pub(super) fn reach(&self, path: &[String]) -> Reach {
        let is_passed_on = (0..path.len()).any(|end| self.whole.contains(&path[..end]));
        match path.last() {
            _ if self.named.contains(path) => Reach::Named,
            Some(key) if is_passed_on && self.words.contains(key) => Reach::Likely,
            _ if is_passed_on => Reach::Possible,
            _ => Reach::None,
        }
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.named.iter()
    }
}

/// The value that a chain of fields names, if it is one.
fn resolve(token: &str, dot: &Option<Path>) -> Option<Path> {
    if token.starts_with(['"', '`']) {
        return None;
    }
    let fields = Vec::from_iter(
        token
            .split('.')
            .skip(1)
            .filter(|it| !it.is_empty())
            .map(str::to_owned),
    );
    match fields.iter().position(|it| it == "Values") {
        Some(start) => Some(fields[start + 1..].to_vec()),
        None => dot
            .as_ref()
            .filter(|_| token.starts_with('.'))
            .map(|it| [&it[..], &fields].concat()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_values_through_blocks_and_functions() {
        for (template, path, expected) in [
            (
                "replicas: {{ .Values.replicaCount }}",
                "replicas",
                Reach::None,
            ),
            (
                "{{ $.Values.image.tag | quote }}",
                "image.tag",
                Reach::Named,
            ),
            ("{{ .Values.image.tag }}", "tag", Reach::None),
            (
                "{{- with .Values.image }}{{ .tag }}{{ end -}}",
                "image.tga",
                Reach::None,
            ),
            (
                "{{ with .Values.a }}{{ if .b }}{{ else }}{{ .c }}{{ end }}{{ end }}",
                "a.c",
                Reach::Named,
            ),
            (
                "{{ with .Values.a }}{{ toYaml . }}{{ end }}",
                "a.b",
                Reach::Possible,
            ),
            (
                "{{ with .Values.a }}{{ else }}{{ toYaml . }}{{ end }}",
                "a.b",
                Reach::None,
            ),
            (
                "{{ if .Values.a }}{{ .Values.a.b }}{{ end }}",
                "a.c",
                Reach::None,
            ),
            ("{{ if (.Values.a).b }}{{ end }}", "a.b", Reach::Likely),
            ("{{ $a := .Values.a }}{{ $a.b }}", "a.b", Reach::Likely),
            (
                "{{ index .Values \"my-key\" \"b\" }}",
                "my-key.b",
                Reach::Named,
            ),
            ("{{ index .Values \"my-key\" }}", "other", Reach::None),
            (
                "{{ if index .Values.a $key }}{{ end }}",
                "a.b",
                Reach::Possible,
            ),
            (
                "{{/* .Values.a }} */}}{{ \"}}\" | cat .Values.b }}",
                "a",
                Reach::None,
            ),
            (
                "{{/* .Values.a }} */}}{{ \"}}\" | cat .Values.b }}",
                "b",
                Reach::Named,
            ),
        ] {
            let mut reads = Reads::default();
            reads.note_template(template);
            let path = Vec::from_iter(path.split('.').map(String::from));
            assert_eq!(reads.reach(&path), expected, "{template} {path:?}");
        }
    }
}
