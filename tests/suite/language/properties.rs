//! Seeded random expressions.

use std::sync::Arc;

use fastrand::Rng;
use stackctl::config::{self, Value};
use stackctl::diagnostic::Source;

use super::{evaluate_in, no_names};
use crate::support::Project;

const ATOMS: &str = r#"null ; true ; false ; 0 ; 1 ; -1 ; 2 ; 0.5 ; 33 ; 128 ; 1e300 ; -9223372036854775808 ; 18446744073709551616 ; "" ; "a" ; "é😀" ; "1" ; "/" ; "/(a)|/" ; "%s" ; "%5.2[1]f" ; "%g%" ; "\\" ; "[" ; "{" ; "\\Q" ; "~" ; "10.0.0.0/8" ; "::/0" ; "9999-12-31T23:59:59Z" ; "1h" ; "a: [1]" ; "aGk=" ; "UTF-16" ; [] ; {} ; [null] ; [1, "a"] ; [[1], []] ; { a = 1 } ; toset(["a"]) ; tolist([]) ; tomap({ a = [1] }) ; tostring(null) ; later ; [later] ; secret ; { a = secret }"#;
const FORMS: [&str; 22] = [
    "(@ + @)",
    "(@ - @)",
    "(@ * @)",
    "(@ / @)",
    "(@ % @)",
    "(@ == @)",
    "(@ < @)",
    "(@ && @)",
    "(@ || @)",
    "(!@)",
    "(@ ? @ : @)",
    "(@)[@]",
    "(@)[*].a",
    "[@, @]",
    "{ (@) = @ }",
    "[for k, v in @ : [k, v] if @]",
    "{ for v in @ : v => @... }",
    "\"a${@} ${~ @}\"",
    "\"%{ for v in @ }${v}%{ endfor }\"",
    "try(@, @)",
    "can(@)",
    "max(@...)",
];
const SECRET: &str = "hunter2";

fn expression(random: &mut Rng, depth: usize) -> String {
    let form = match random.usize(..4) {
        _ if depth == 0 => {
            return random
                .choice(ATOMS.split(" ; ").collect::<Vec<_>>())
                .unwrap()
                .to_owned();
        }
        0 => random.choice(FORMS).unwrap().to_owned(),
        _ => {
            let signature = random
                .choice(config::function_signatures().collect::<Vec<_>>())
                .unwrap();
            let count = signature.split(',').count()
                + usize::from(signature.contains("...") && random.bool());
            format!(
                "{}({})",
                signature.split('(').next().unwrap(),
                vec!["@"; count].join(", ")
            )
        }
    };
    let mut pieces = form.split('@');
    let first = pieces.next().unwrap().to_owned();
    pieces.fold(first, |text, piece| {
        let inner_depth = random.usize(..depth);
        text + &expression(random, inner_depth) + piece
    })
}

#[test]
fn no_expression_panics_or_gives_away_a_secret() {
    let project = Project::empty();
    let scope = no_names()
        .with("later", Value::unknown())
        .with("secret", Value::from(SECRET).marked(true));
    let mut random = Rng::with_seed(1);
    let mut values = 0;
    for _ in 0..20_000 {
        let text = expression(&mut random, 3);
        // Only files of the test's own are read.
        if text.contains("fileset") || text.contains("nonsensitive") {
            continue;
        }
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            evaluate_in(&scope, project.root(), &text)
        }));
        let shown = match outcome.unwrap_or_else(|_| panic!("{text} panicked")) {
            Ok(value) => {
                values += 1;
                serde_json::to_string(&value.masked()).unwrap_or_default()
            }
            Err(found) => found
                .iter()
                .map(|error| error.to_json().to_string())
                .collect(),
        };
        assert!(!shown.contains(SECRET), "{text} shows {shown}");
    }
    assert!(values > 2000, "only {values} had a value");
}

#[test]
fn no_damaged_text_panics() {
    let project = Project::empty();
    let lines: Vec<_> = include_str!("expressions.txt")
        .lines()
        .filter(|line| !line.contains("file"))
        .collect();
    let mut random = Rng::with_seed(2);
    for _ in 0..5000 {
        let start = random.usize(..lines.len() - 4);
        let mut characters: Vec<_> = lines[start..start + random.usize(1..4)]
            .join("\n")
            .chars()
            .collect();
        let position = random.usize(..=characters.len());
        let damage = random.choice("\"\\${}%~[](),.<-é\n0".chars().collect::<Vec<_>>());
        characters.splice(
            position..(position + random.usize(..3)).min(characters.len()),
            damage.filter(|_| random.bool()),
        );
        let text: String = characters.into_iter().collect();
        if let Err(found) = evaluate_in(&no_names(), project.root(), &text) {
            assert!(
                found.to_string().contains("test:"),
                "{text} has an error with no place: {found}"
            );
        }
    }
}

#[test]
fn what_waits_for_terraform_is_unknown_and_the_rest_is_not() {
    let scope = no_names().with("later", Value::unknown());
    let is_unknown = |text: &str| {
        let source = Arc::new(Source::new("test", ".".as_ref(), text));
        scope
            .evaluate(&source, &config::parse_expression(&source).unwrap())
            .unwrap()
            .contains_unknown()
    };
    for text in [
        "\"a${later}\"",
        "later.a[0]",
        "later ? 1 : 2",
        "[for x in later : 1]",
        "jsonencode([later])",
        "try(later.a, 1)",
        "can(later.a)",
        "later && true",
        "toset([later])",
    ] {
        assert!(is_unknown(text), "{text}");
    }
    for text in [
        "length([later])",
        "merge({ a = later }, { b = 1 }).b",
        "false && later",
        "later || true",
        "true ? 1 : later",
        "keys({ a = later })",
    ] {
        assert!(!is_unknown(text), "{text}");
    }
}

#[test]
fn the_docs_list_exactly_the_functions() {
    let page = include_str!("../../../docs/reference/functions.md");
    let signature = regex::Regex::new(r"`(\w+\([a-z_, .?]*\))`").unwrap();
    let mut documented: Vec<_> = (signature.captures_iter(page))
        .map(|it| it.get(1).unwrap().as_str())
        .collect();
    let mut real: Vec<_> = config::function_signatures()
        .chain(["try(expression, fallback...)", "can(expression)"])
        .collect();
    documented.sort_unstable();
    real.sort_unstable();
    assert_eq!(documented, real);
}
