//! Which draws are in a release's Secrets, what was there before, and what of that a render loses.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;

use super::{encoded, text};
use crate::object::{ObjectId, server_side};

/// A Secret, and a key of its data.
pub type SecretKey = (ObjectId, String);
/// In base64, as the server holds it.
pub type SecretData = BTreeMap<SecretKey, String>;

pub fn secret_data(id: &ObjectId, secret: &Value) -> SecretData {
    let mut secret = secret.clone();
    server_side::tidy(id, &mut secret);
    let data = secret["data"].as_object().into_iter().flatten();
    let entry = |(key, value): (&String, &Value)| {
        // The server reads base64 that is broken into lines.
        let value = value.as_str()?.replace(['\r', '\n'], "");
        Some(((id.clone(), key.clone()), value))
    };
    data.filter_map(entry).collect()
}

/// One place at which a Secret has a draw.
struct Place {
    key: SecretKey,
    draw: usize,
    /// Nothing stands around it.
    is_whole: bool,
    old: Option<String>,
}

pub struct Passwords {
    draws: Vec<String>,
    places: Vec<Place>,
}

impl Passwords {
    pub fn find(draws: &[String], rendered: &SecretData, old: &SecretData) -> Self {
        let layers: Vec<_> = rendered.values().map(|it| encoded::layers(it)).collect();
        // A template may change its case later on.
        let as_rendered = |draw: &String| {
            let spellings = [draw.clone(), draw.to_lowercase(), draw.to_uppercase()];
            let is_there = |it: &String| layers.iter().flatten().any(|text| text.contains(it));
            spellings.into_iter().find(is_there).unwrap_or_default()
        };
        let (draws, mut places) = (Vec::from_iter(draws.iter().map(as_rendered)), Vec::new());
        for (key, layers) in rendered.keys().zip(&layers) {
            let old = encoded::layers(old.get(key).map_or("", String::as_str));
            for (text, old) in layers.iter().zip(&old) {
                let found = text::occurrences(text, &draws);
                let counterparts = text::counterparts(text, &found, old);
                places.extend(found.iter().zip(counterparts).map(|(it, old)| Place {
                    key: key.clone(),
                    draw: it.draw,
                    is_whole: it.place.len() == text.len(),
                    old,
                }));
            }
        }
        places.sort_by_key(|place| !place.is_whole);
        Self { draws, places }
    }

    /// By the index of its draw, each password as it was before, or else as it was drawn. Where places
    /// disagree, a key that holds nothing else counts first.
    pub fn values(&self) -> BTreeMap<usize, String> {
        let value = |draw: usize| {
            let mut places = self.places.iter().filter(|it| it.draw == draw);
            (places.find_map(|it| it.old.clone())).unwrap_or_else(|| self.draws[draw].clone())
        };
        let draws = self.places.iter().map(|it| it.draw);
        draws.map(|draw| (draw, value(draw))).collect()
    }

    /// Whether there is one that nothing had before.
    pub fn has_new(&self) -> bool {
        (self.values().iter()).any(|(draw, value)| self.draws[*draw] == *value)
    }

    pub fn keys(&self) -> BTreeSet<&SecretKey> {
        self.places.iter().map(|place| &place.key).collect()
    }

    /// The keys at which `next` does not have the password that is live.
    pub fn lost(&self, next: &SecretData, live: &SecretData) -> BTreeSet<SecretKey> {
        let is_unchanged =
            |key: &SecretKey| live.get(key).is_some_and(|it| next.get(key) == Some(it));
        let is_lost = |place: &&Place| {
            let live = (live.get(&place.key)).filter(|it| !it.is_empty());
            let Some(live) = live.filter(|_| !is_unchanged(&place.key)) else {
                return false;
            };
            let next = next.get(&place.key).map_or("", String::as_str);
            let mut wholes = (self.places.iter()).filter(|it| it.draw == place.draw && it.is_whole);
            match &place.old {
                _ if place.is_whole => true,
                // It repeats one that is kept, and is made to agree with that.
                _ if wholes.any(|it| is_unchanged(&it.key)) => false,
                Some(old) => !holds(next, old),
                None => drops_a_word(live, next),
            }
        };
        let lost = self.places.iter().filter(is_lost);
        lost.map(|place| place.key.clone()).collect()
    }

    /// The live keys that hold one of an earlier revision's passwords, which `next` has nowhere.
    pub fn dropped(earlier: &[String], next: &SecretData, live: &SecretData) -> Vec<SecretKey> {
        let is_gone = |password: &&String| !next.values().any(|it| holds(it, password));
        let gone: Vec<_> = earlier.iter().filter(is_gone).collect();
        let holders = (live.iter()).filter(|(_, value)| gone.iter().any(|it| holds(value, it)));
        holders.map(|(key, _)| key.clone()).collect()
    }
}

fn holds(value: &str, password: &str) -> bool {
    (encoded::layers(value).iter()).any(|text| text.contains(password))
}

/// If not, a password has only been added beside what was there.
fn drops_a_word(live: &str, next: &str) -> bool {
    let (Some(live), Some(next)) = (encoded::decoded(live), encoded::decoded(next)) else {
        return true;
    };
    let is_gap = |letter: char| !letter.is_alphanumeric();
    let words: HashSet<_> = next.split(is_gap).chain([""]).collect();
    live.split(is_gap).any(|word| !words.contains(word))
}
