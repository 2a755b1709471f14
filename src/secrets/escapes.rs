//! Undoes the escapes in a text, so that a secret is found however a program has quoted it. Go, JSON,
//! YAML, Rust and URLs each escape other characters, so no list of a secret's spellings would be whole.

use std::ops::Range;

#[derive(Clone, Copy)]
pub(super) enum Escapes {
    Backslash,
    Percent,
}

pub(super) struct Unescaped {
    pub text: String,
    /// Where each escape ends: in `text`, and in the original.
    ends: Vec<(usize, usize)>,
}

impl Escapes {
    /// `None` if the text has none.
    pub(super) fn undo(self, original: &str) -> Option<Unescaped> {
        let (mark, read): (_, fn(&str) -> _) = match self {
            Self::Backslash => ('\\', backslash),
            Self::Percent => ('%', percent),
        };
        let (mut text, mut ends, mut copied) = (String::new(), Vec::new(), 0);
        for (start, _) in original.match_indices(mark) {
            if start >= copied
                && let Some((character, length)) = read(&original[start..])
            {
                text.push_str(&original[copied..start]);
                text.push(character);
                copied = start + length;
                ends.push((text.len(), copied));
            }
        }
        (copied > 0).then(|| Unescaped {
            text: text + &original[copied..],
            ends,
        })
    }
}

impl Unescaped {
    pub(super) fn in_original(&self, place: Range<usize>) -> Range<usize> {
        let offset = |offset: usize| {
            let passed = self.ends.partition_point(|(end, _)| *end <= offset);
            let (own, original) = self.ends[..passed].last().copied().unwrap_or_default();
            original + offset - own
        };
        offset(place.start)..offset(place.end)
    }
}

/// The character that the text starts with, and the length of its escape.
fn backslash(text: &str) -> Option<(char, usize)> {
    let code = |digits: usize| hexadecimal(text.get(2..2 + digits)?);
    let numbered = |digits| Some((char::from_u32(code(digits)?)?, 2 + digits));
    let character = match text[1..].chars().next()? {
        'x' => return numbered(2),
        'U' => return numbered(8),
        'u' if text[2..].starts_with('{') => {
            let end = text.bytes().take(10).position(|byte| byte == b'}')?;
            return Some((char::from_u32(hexadecimal(&text[3..end])?)?, end + 1));
        }
        'u' => {
            return numbered(4).or_else(|| {
                let low = hexadecimal(text.get(6..12)?.strip_prefix("\\u")?)?;
                let pair = [code(4)? as u16, low as u16];
                Some((char::decode_utf16(pair).next()?.ok()?, 12))
            });
        }
        '0' => '\0',
        'a' => '\x07',
        'b' => '\x08',
        't' => '\t',
        'n' => '\n',
        'v' => '\x0b',
        'f' => '\x0c',
        'r' => '\r',
        'e' => '\x1b',
        'N' => '\u{85}',
        '_' => '\u{a0}',
        'L' => '\u{2028}',
        'P' => '\u{2029}',
        itself if itself.is_ascii_punctuation() => itself,
        _ => return None,
    };
    Some((character, 2))
}

fn percent(text: &str) -> Option<(char, usize)> {
    let mut bytes = Vec::new();
    for end in [3, 6, 9, 12] {
        bytes.push(hexadecimal(text.get(end - 3..end)?.strip_prefix('%')?)? as u8);
        if let Ok(whole) = str::from_utf8(&bytes) {
            return Some((whole.chars().next()?, end));
        }
    }
    None
}

fn hexadecimal(digits: &str) -> Option<u32> {
    u32::from_str_radix(digits, 16).ok()
}
