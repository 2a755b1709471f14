//! Ranges of versions as Helm reads them. They are much like ours, but for a version that lacks a number.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::Regex;

use crate::version;

const VERSION: &str = r"v?(?:\d+|[xX*])(?:\.(?:\d+|[xX*])){0,2}(?:-[\w.-]+)?(?:\+[\w.-]+)?";

static HYPHEN: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"({VERSION})\s+-\s+({VERSION})")));
static BOUND: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        r"^\s*(!=|>=|=>|<=|=<|~>|[=><~^]|)\s*({VERSION})(?:\s*,|\s|$)"
    ))
});

fn pattern(fixed: &str) -> Regex {
    Regex::new(fixed).expect("the pattern is valid")
}

struct Bound {
    operator: String,
    /// Those before the first wildcard.
    numbers: Vec<u64>,
    has_wildcard: bool,
    /// Such as `-rc.1`.
    suffix: String,
}

/// The alternatives, each with its bounds.
fn parse(range: &str) -> Option<Vec<Vec<Bound>>> {
    let alternative = |text: &str| {
        let (mut bounds, mut rest) = (Vec::new(), text);
        while bounds.is_empty() || !rest.trim().is_empty() {
            let found = BOUND.captures(rest)?;
            let version = found[2].trim_start_matches('v');
            let (parts, suffix) =
                version.split_at(version.find(['-', '+']).unwrap_or(version.len()));
            bounds.push(Bound {
                operator: found[1].to_owned(),
                numbers: parts.split('.').map_while(|it| it.parse().ok()).collect(),
                has_wildcard: parts.contains(['x', 'X', '*']),
                suffix: suffix.to_owned(),
            });
            rest = &rest[found[0].len()..];
        }
        (!text.trim_end().ends_with(',')).then_some(bounds)
    };
    // These spellings are only Helm's, as the hyphen is, so their meaning is not in doubt.
    let range = HYPHEN.replace_all(range, "=> $1 =< $2");
    range.split("||").map(alternative).collect()
}

/// Refuses what Helm cannot read, and what it reads in another way than the rest of a stack does.
pub fn check(range: &str) -> Result<()> {
    let Some(alternatives) = parse(range) else {
        bail!(
            "`{range}` is not a chart version, such as 1.2.3, or a range, such as \">= 1.2.0, < 2\""
        );
    };
    for bound in alternatives.iter().flatten() {
        if let Some([ours, helms]) = bound.readings() {
            bail!(
                "`{} {}` is ambiguous in a chart's version: write \"{ours}\" for what it means elsewhere in a stack, \
                 or \"{helms}\" for what it means to Helm",
                bound.operator,
                dotted(&bound.numbers)
            );
        }
    }
    Ok(())
}

/// `None` if Helm could not tell either. A pre-release counts like its release, unless the range names one.
pub fn admits(range: &str, version: &str) -> Option<bool> {
    let mut is_admitted = false;
    for bounds in parse(range)? {
        let verdicts: Option<Vec<_>> = bounds.iter().map(|it| it.admits(version)).collect();
        is_admitted |= !verdicts?.contains(&false);
    }
    Some(is_admitted)
}

impl Bound {
    /// Ours and Helm's, each spelt so that both read it alike, if they differ. We take a missing number
    /// for zero, and Helm takes it for any.
    fn readings(&self) -> Option<[String; 2]> {
        let (last, leading) = self.numbers.split_last()?;
        if self.has_wildcard || self.numbers.len() == 3 {
            return None;
        }
        let padded = |numbers: &[u64]| dotted(&[numbers, &[0, 0]].concat()[..3]);
        let (lowest, next) = (
            padded(&self.numbers) + &self.suffix,
            padded(&[leading, &[last.saturating_add(1)]].concat()),
        );
        let any = format!("{}.x", dotted(&self.numbers));
        Some(match (self.operator.as_str(), leading) {
            ("~>", [major]) => [
                format!(">= {lowest}, < {}", padded(&[major.saturating_add(1)])),
                format!(">= {lowest}, < {next}"),
            ],
            (">", _) => [format!("> {lowest}"), format!(">= {next}")],
            ("<=", _) => [format!("<= {lowest}"), format!("< {next}")],
            ("=", _) => [lowest, any],
            ("!=", _) => [format!("!= {lowest}"), format!("!= {any}")],
            _ => return None,
        })
    }

    fn admits(&self, version: &str) -> Option<bool> {
        if self.numbers.is_empty() {
            return Some(true);
        }
        let written = dotted(&self.numbers) + &self.suffix;
        let is = |operator: &str| version::satisfies(version, &format!("{operator}{written}")).ok();
        Some(match self.operator.as_str() {
            "" | "=" => is("")?,
            "!=" => !is("")?,
            ">" => is(">")? && !is("")?,
            "<=" | "=<" => is("<")? || is("")?,
            "=>" => is(">=")?,
            "~>" => is("~")?,
            same => is(same)?,
        })
    }
}

fn dotted(numbers: &[u64]) -> String {
    let parts: Vec<_> = numbers.iter().map(u64::to_string).collect();
    parts.join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_admit_what_they_do_in_helm() {
        for (range, inside, outside) in [
            ("1.2 - 1.4", "1.4.9", "1.5.0"),
            ("~> 1.2", "1.2.9", "1.3.0"),
            ("> 1.2", "1.3.0", "1.2.9"),
            ("<=1.2", "1.2.9", "1.3.0"),
            ("!= 1.x", "2.0.0", "1.9.0"),
            ("2.X.x || =1.2", "v1.2.3", "1.3.0"),
            (">=1.0.0-0,<2", "1.0.0-rc.1", "2.0.0"),
        ] {
            assert_eq!(admits(range, inside), Some(true), "{range}");
            assert_eq!(admits(range, outside), Some(false), "{range}");
        }
        for range in ["", "latest", "== 1.2.3", "1.2.3.4", "1 ||", "1,"] {
            assert!(check(range).is_err(), "{range}");
        }
    }
}
