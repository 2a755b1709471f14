//! Masking by origin. No mark follows a secret through a template, so the template runs a second time
//! with a stand-in for each secret. What comes out the same both times does not depend on a secret.

use std::collections::{HashMap, HashSet};

use super::MASK;
use crate::diagnostic::Diagnostic;

const STAND_IN_LENGTH: usize = 32;
/// Small, since a template may count up to it.
const STAND_IN_NUMBER: i64 = 47;

/// Equal secrets get equal stand-ins, and different ones different, as a template may compare them.
#[derive(Default)]
pub(crate) struct StandIns(HashMap<String, String>);

impl StandIns {
    /// It passes for a name, a password or base64. An empty text stands for itself: templates take it
    /// for a setting that is left out.
    pub(crate) fn text(&mut self, secret: &str) -> String {
        if secret.is_empty() {
            return String::new();
        }
        let number = self.0.len();
        let stand_in = self.0.entry(secret.to_owned()).or_insert_with(|| {
            // With a letter that the secret lacks, no slice of the two is the same by chance.
            let lowercase = secret.to_ascii_lowercase();
            let mut letters = ('a'..='z').rev();
            let letter = letters.find(|letter| !lowercase.contains(*letter));
            format!("{number:^STAND_IN_LENGTH$}").replace(' ', &letter.unwrap_or('q').to_string())
        });
        stand_in.clone()
    }

    pub(crate) fn number(secret: Option<i64>) -> i64 {
        STAND_IN_NUMBER + i64::from(secret == Some(STAND_IN_NUMBER))
    }

    pub(crate) fn is_unused(&self) -> bool {
        self.0.is_empty()
    }
}

/// Keeps of a render's error only the words that are also in `public`, which is what the render with
/// stand-ins said.
pub(crate) fn mask_error(mut error: Diagnostic, public: &str) -> Diagnostic {
    match mask_words(&mut error, public) {
        true => error.help(
            "this message may quote a sensitive value; \
             `stackctl component render-manifest --show-sensitive` shows it",
        ),
        false => error,
    }
}

/// The same with no advice. Says whether it masked any.
pub(crate) fn mask_words(error: &mut Diagnostic, public: &str) -> bool {
    let public: HashSet<_> = public.split_whitespace().collect();
    let mut is_masked = false;
    for text in error.texts_mut() {
        let masked = only_words_of(&public, text);
        is_masked |= masked != *text;
        *text = masked;
    }
    is_masked
}

fn only_words_of(public: &HashSet<&str>, text: &str) -> String {
    let (mut kept, mut is_hiding) = (String::new(), false);
    for word in text.split_inclusive(char::is_whitespace) {
        let is_public = public.contains(word.trim_end());
        match (is_public, is_hiding) {
            (true, true) => kept.extend([" ", word]),
            (true, false) => kept += word,
            (false, false) if word.trim_end().is_empty() => {
                kept += word;
                continue;
            }
            (false, false) => kept += MASK,
            (false, true) => {}
        }
        is_hiding = !is_public;
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_keeps_only_what_it_also_says_of_a_stand_in() {
        let masked = |real: &str, public| mask_error(Diagnostic::error(real), public);
        let same = masked("no such\n  key", "no such key");
        assert_eq!((&*same.message, same.help.len()), ("no such\n  key", 0));
        let differing = masked("bad \"TWO  WORDS\" at 3", "bad \"ZZ0ZZ\" at 3");
        assert_eq!(differing.message, "bad (sensitive) at 3");
        assert_eq!(masked("all of it", "").message, MASK);
    }
}
