//! Finds many texts within another. Patterns are added between searches all through a load, so there
//! is no automaton, which would have to be built again each time: both work on the same two tables.

use std::collections::HashSet;
use std::ops::Range;

/// A longer pattern is found by its pieces, so that a pattern's length is one bit of a `u64`.
const PIECE: usize = 64;
/// This many of a piece's first bytes choose its slot.
const HEAD: usize = 4;
const SLOT_BITS: u32 = 18;

#[derive(Default)]
pub(super) struct Matcher {
    pieces: HashSet<Box<[u8]>>,
    /// By [`slot`]: the lengths of the pieces that start so. It spares most positions a look-up.
    lengths: Vec<u64>,
    /// Those of all pieces.
    all_lengths: u64,
}

impl Matcher {
    pub(super) fn add(&mut self, pattern: &str) {
        let bytes = pattern.as_bytes();
        if bytes.is_empty() {
            return;
        }
        if self.lengths.is_empty() {
            self.lengths = vec![0; 1 << SLOT_BITS];
        }
        let last = &bytes[bytes.len().saturating_sub(PIECE)..];
        for piece in bytes.chunks_exact(PIECE).chain([last]) {
            self.lengths[slot(piece)] |= bit(piece.len());
            self.all_lengths |= bit(piece.len());
            self.pieces.insert(piece.into());
        }
    }

    /// Every match, by its start. They may overlap.
    pub(super) fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        self.each_candidate(text.as_bytes(), |place| {
            if self.pieces.contains(&text.as_bytes()[place.clone()]) {
                found.push(
                    text.floor_char_boundary(place.start)..text.ceil_char_boundary(place.end),
                );
            }
        });
        found
    }

    /// At most [`PIECE`] for each position, however many patterns there are.
    fn each_candidate(&self, text: &[u8], mut visit: impl FnMut(Range<usize>)) {
        if self.pieces.is_empty() {
            return;
        }
        let has_tiny = self.all_lengths & (bit(HEAD) - 1) != 0;
        for start in 0..text.len() {
            let rest = &text[start..];
            let mut lengths = self.lengths[slot(rest)];
            if has_tiny {
                for length in 1..HEAD.min(rest.len()) {
                    lengths |= self.lengths[slot(&rest[..length])] & bit(length);
                }
            }
            while lengths != 0 {
                let length = lengths.trailing_zeros() as usize + 1;
                lengths &= lengths - 1;
                if length <= rest.len() {
                    visit(start..start + length);
                }
            }
        }
    }
}

fn bit(length: usize) -> u64 {
    1 << (length - 1)
}

fn slot(bytes: &[u8]) -> usize {
    /// 2^32 divided by the golden ratio, which spreads the bits.
    const MULTIPLIER: u32 = 0x9e37_79b9;
    let head = match *bytes {
        [a, b, c, d, ..] => u32::from_le_bytes([a, b, c, d]),
        _ => (bytes.iter()).fold(0, |head, byte| head << 8 | u32::from(*byte)),
    };
    (head.wrapping_mul(MULTIPLIER) >> (u32::BITS - SLOT_BITS)) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_work_of_a_search_does_not_grow_with_the_patterns_added_before_it() {
        const APPS: usize = 20_000;
        let (mut matcher, mut look_ups) = (Matcher::default(), 0);
        for number in 0..APPS {
            let secret = format!("password-{number:05}");
            matcher.add(&secret);
            let text = format!("<{secret}>");
            assert_eq!(matcher.find(&text), vec![1..text.len() - 1; 1]);
            matcher.each_candidate(text.as_bytes(), |_| look_ups += 1);
        }
        assert_eq!((matcher.pieces.len(), look_ups), (APPS, APPS));
    }

    #[test]
    fn finds_what_a_search_for_each_pattern_finds() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut text_of = |longest| -> String {
            let length = random.usize(1..=longest);
            (0..length).map(|_| random.char('a'..='c')).collect()
        };
        for _ in 0..200 {
            let (patterns, text) = ([2, 5, 7].map(&mut text_of), text_of(40));
            let mut matcher = Matcher::default();
            patterns.iter().for_each(|pattern| matcher.add(pattern));
            let places =
                (0..text.len()).flat_map(|start| (start..=text.len()).map(move |end| start..end));
            let is_pattern =
                |place: &Range<usize>| patterns.iter().any(|it| *it == text[place.clone()]);
            assert_eq!(
                matcher.find(&text),
                Vec::from_iter(places.filter(is_pattern))
            );
        }
    }
}
