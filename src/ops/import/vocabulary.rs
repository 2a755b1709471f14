//! The words of a repository's files. No I/O.
//!
//! A template can make anything of a secret, so no search for the secret finds all that came from it. But what
//! a template makes from the files alone consists of their words.

use std::collections::HashSet;

/// A number with no more digits is a count or a port, which templates often compute.
pub(super) const DIGITS_OF_A_COUNT: usize = 4;

#[derive(Default)]
pub(super) struct Vocabulary(HashSet<String>);

impl Vocabulary {
    pub(super) fn learn(&mut self, text: &str) {
        self.0.extend(words(text));
        // In `"one\ntwo"`, the second word is `two`.
        let escaped = text.split('\\').filter_map(|it| it.get(1..));
        self.0.extend(escaped.filter_map(|it| words(it).next()));
    }

    pub(super) fn covers(&self, text: &str) -> bool {
        let is_count =
            |it: &str| it.len() <= DIGITS_OF_A_COUNT && it.bytes().all(|it| it.is_ascii_digit());
        words(text).all(|it| is_count(&it) || self.0.contains(&it))
    }
}

fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|it: char| !it.is_alphanumeric());
    words.filter(|it| !it.is_empty()).map(str::to_lowercase)
}

#[test]
fn a_text_is_covered_if_the_files_have_each_of_its_words() {
    let mut vocabulary = Vocabulary::default();
    vocabulary.learn(r#"host: {{ .Values.name }}.example.com, name: shop, text: "één\ntwee\é""#);
    for covered in ["", "shop.example.com:8443", "SHOP_NAME", "één\ntwee"] {
        assert!(vocabulary.covers(covered), "{covered}");
    }
    for other in ["shop.example.org", "c2hvcA==", "shop:12345", "sho"] {
        assert!(!vocabulary.covers(other), "{other}");
    }
}
