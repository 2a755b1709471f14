//! Finds draws in a text, and what an older version of that text has in their places.

use std::cmp::Reverse;
use std::ops::Range;

use regex::Regex;

/// A shorter draw may be in any text by accident. It counts only as part of a longer password.
const SHORTEST_ALONE: usize = 4;
const SHORTEST_WITHIN_A_WORD: usize = 6;
/// How much must be the same around a word, on a line that has changed.
const LEAST_CONTEXT: usize = 3;

pub(super) struct Occurrence {
    pub draw: usize,
    pub place: Range<usize>,
}

/// In the order of the text. Of two draws that are equal, the later was made of the earlier, and counts.
pub(super) fn occurrences(text: &str, draws: &[String]) -> Vec<Occurrence> {
    let mut longest_first: Vec<_> = draws.iter().enumerate().collect();
    longest_first.sort_by_key(|(draw, value)| Reverse((value.len(), *draw)));
    let mut found: Vec<Occurrence> = Vec::new();
    for (draw, value) in longest_first.into_iter().filter(|it| !it.1.is_empty()) {
        for (start, _) in text.match_indices(value.as_str()) {
            let place = start..start + value.len();
            let mut places = found.iter().map(|it| &it.place);
            let counts = match value.len() {
                SHORTEST_WITHIN_A_WORD.. => true,
                SHORTEST_ALONE.. if is_word(text, &place) => true,
                _ => (places.clone()).any(|it| it.start <= place.end + 1 && start <= it.end + 1),
            };
            if counts && !places.any(|it| overlap(it, &place)) {
                found.push(Occurrence { draw, place });
            }
        }
    }
    found.sort_by_key(|it| it.place.start);
    found
}

/// For each occurrence in `text`, what `old` has instead. No part of `old` is given twice.
pub(super) fn counterparts(text: &str, found: &[Occurrence], old: &str) -> Vec<Option<String>> {
    let mut candidates = Vec::new();
    for (index, Occurrence { place, .. }) in found.iter().enumerate() {
        let value = &text[place.clone()];
        let itself = old.find(value).map(|start| start..start + value.len());
        let places = (itself.map(|it| vec![it])).unwrap_or_else(|| places(text, found, place, old));
        let rated = |it| (Reverse(context(text, place, old, &it)), index, it);
        candidates.extend(places.into_iter().map(rated));
    }
    candidates.sort_by_key(|(context, ..)| *context);
    let mut chosen: Vec<Option<Range<usize>>> = vec![None; found.len()];
    for (_, index, place) in candidates {
        let is_taken = chosen.iter().flatten().any(|it| overlap(it, &place));
        if chosen[index].is_none() && !is_taken {
            chosen[index] = Some(place);
        }
    }
    let texts = chosen.into_iter().map(|it| Some(old[it?].to_owned()));
    texts.collect()
}

/// Where `old` may have what `text` has at `place`.
fn places(text: &str, found: &[Occurrence], place: &Range<usize>, old: &str) -> Vec<Range<usize>> {
    if place.len() == text.len() {
        return Vec::from_iter(Some(0..old.len()).filter(|it| !it.is_empty()));
    }
    let mut places = on_like_lines(text, found, place, old, true);
    places.extend(like_words(text, place, old));
    // It has another length, if the chart has changed that or somebody has set it by hand.
    let mut others = on_like_lines(text, found, place, old, false);
    others.retain(|other| !places.iter().any(|it| overlap(it, other)));
    [places, others].concat()
}

/// On the lines of `old` that differ from this one only in their draws.
fn on_like_lines(
    text: &str,
    found: &[Occurrence],
    place: &Range<usize>,
    old: &str,
    has_same_length: bool,
) -> Vec<Range<usize>> {
    let mut copied = text[..place.start].rfind('\n').map_or(0, |at| at + 1);
    let end = (text[place.end..].find('\n')).map_or(text.len(), |at| place.end + at);
    let (line, mut pattern) = (copied..end, String::from("(?m)^"));
    let places = found.iter().map(|it| &it.place);
    for other in places.filter(|it| line.start <= it.start && it.end <= line.end) {
        let any = match has_same_length {
            true => format!("[ -~]{{{}}}", other.len()),
            false => ".+?".to_owned(),
        };
        pattern += &regex::escape(&text[copied..other.start]);
        pattern += &if other == place {
            format!("({any})")
        } else {
            any
        };
        copied = other.end;
    }
    let Ok(pattern) = Regex::new(&format!("{pattern}{}$", regex::escape(&text[copied..end])))
    else {
        return Vec::new();
    };
    let is_gone = |line: &str| !text.lines().any(|it| it == line);
    let lines = pattern.captures_iter(old).filter(|it| is_gone(&it[0]));
    lines.filter_map(|it| Some(it.get(1)?.range())).collect()
}

/// The words of `old` that `text` lacks, and that look like this one and stand as it does.
fn like_words(text: &str, place: &Range<usize>, old: &str) -> Vec<Range<usize>> {
    let value = &text[place.clone()];
    let has_signs = !value.bytes().all(|it| it.is_ascii_alphanumeric());
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || has_signs && byte.is_ascii_graphic();
    let is_like = |other: &Range<usize>| {
        old.get(other.clone()).is_some_and(|word| {
            is_word(old, other)
                && word.bytes().all(fits)
                && context(text, place, old, other) >= LEAST_CONTEXT
                && (!has_signs || has_same_neighbours(text, place, old, other))
                && !text.contains(word)
        })
    };
    let all = (0..old.len()).map(|start| start..start + value.len());
    all.filter(is_like).collect()
}

fn has_same_neighbours(text: &str, place: &Range<usize>, old: &str, other: &Range<usize>) -> bool {
    text[..place.start].bytes().next_back() == old[..other.start].bytes().next_back()
        && text[place.end..].bytes().next() == old[other.end..].bytes().next()
}

/// How many bytes are the same around the two places.
fn context(text: &str, place: &Range<usize>, old: &str, other: &Range<usize>) -> usize {
    let before = (text[..place.start].bytes().rev()).zip(old[..other.start].bytes().rev());
    // The end of a text counts as the end of a line.
    let [after, after_other] = [&text[place.end..], &old[other.end..]].map(str::bytes);
    let after = after.chain([b'\n']).zip(after_other.chain([b'\n']));
    let is_same = |(one, other): &(u8, u8)| one == other;
    before.take_while(is_same).count() + after.take_while(is_same).count()
}

fn is_word(text: &str, place: &Range<usize>) -> bool {
    !text[..place.start].ends_with(char::is_alphanumeric)
        && !text[place.end..].starts_with(char::is_alphanumeric)
}

fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_password_is_found_by_what_stands_around_it() {
        let draws = ["AAAAAAAA", "BBBBBBBB", "42"].map(String::from);
        for (text, old, expected) in [
            ("AAAAAAAA", "set by hand", "set by hand"),
            ("pg://app:AAAAAAAA@new", "pg://app:x1x1x1x1@old", "x1x1x1x1"),
            ("pg://app:AAAAAAAA@db", "pg://app:short@db", "short"),
            ("pg://app:AAAAAAAA@new", "pg://app:short@old", "?"),
            ("key=AAAAAAAA", "key=x1x1x1x1;tls=on", "x1x1x1x1"),
            ("AAAAAAAA42!", "x1x1x1x177!", "x1x1x1x1 77"),
            ("port 42: AAAAAAAA", "port 80: x1x1x1x1", "x1x1x1x1"),
            ("a: AAAAAAAA\nb: BBBBBBBB\n", "b: y2y2y2y2\n", "? y2y2y2y2"),
            ("a: AAAAAAAA\na: literal1", "a: literal1", "?"),
            (
                "[a]\nkey=AAAAAAAA\n[b]\nkey=BBBBBBBB",
                "[b]\nkey=y2y2y2y2\n[a]\nkey=é",
                "é y2y2y2y2",
            ),
        ] {
            let found = counterparts(text, &occurrences(text, &draws), old);
            let found = found.iter().map(|it| it.as_deref().unwrap_or("?"));
            assert_eq!(Vec::from_iter(found).join(" "), expected, "{text}");
        }
    }
}
