//! Draws as lookups: what a template asks, and what it is answered.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::helm::{Lookup, View};
use crate::object::ObjectId;

pub(super) const API_VERSION: &str = "draws.stackctl/v1";
const API: &str = "/apis/draws.stackctl/v1";
const CHECKSUM_MARKS: [&str; 2] = ["checksum-ends", "checksum-begins"];

/// Follows a random function, and gives what stackctl answers to its result. It takes the next site.
/// With no quotation marks, it fits into a string of values.yaml too.
pub(super) fn pipeline(sites: &mut usize) -> String {
    *sites += 1;
    format!(
        "|toString|printf `{sites}-%x`|lookup `{API_VERSION}` `Draw` ``|dig `data` `value` ``|b64dec"
    )
}

pub(super) fn checksum_mark(begins: bool) -> String {
    let name = CHECKSUM_MARKS[usize::from(begins)];
    format!("lookup `{API_VERSION}` `Draw` `` `{name}`")
}

/// Names the same draw in each render of a chart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct DrawId {
    site: usize,
    /// It is made while a template runs once more for a checksum, and is in no object.
    is_for_checksum: bool,
    /// How many like it came before.
    turn: usize,
}

impl DrawId {
    fn path(self) -> String {
        let for_checksum = usize::from(self.is_for_checksum);
        format!("{API}/{}/{for_checksum}/{}", self.site, self.turn)
    }

    fn at(path: &str) -> Option<Self> {
        let parts = path.strip_prefix(API)?.split('/').skip(1);
        let mut numbers = parts.map(|part| part.parse::<usize>().ok());
        Some(Self {
            site: numbers.next()??,
            is_for_checksum: numbers.next()?? == 1,
            turn: numbers.next()??,
        })
    }

    /// As a Secret, it gets a stand-in, so that whatever the chart makes of it is masked.
    fn lookup(self, value: &[u8], is_secret: bool) -> Lookup {
        Lookup {
            path: self.path(),
            id: is_secret.then(|| ObjectId::new("", "Secret", "", "")),
            found: Some(answer(value)),
        }
    }
}

fn answer(value: &[u8]) -> Value {
    json!({"apiVersion": API_VERSION, "kind": "Draw", "data": {"value": STANDARD.encode(value)}})
}

/// Counts the draws of one run of Helm.
#[derive(Default)]
pub(in crate::helm) struct Counter {
    turns: BTreeMap<(usize, bool), usize>,
    open_checksums: usize,
}

impl Counter {
    /// `None` for a path that has nothing to do with draws. A draw stays as it is, unless the view has it.
    pub(in crate::helm) fn answer(&mut self, path: &str, view: &View<'_>) -> Option<Value> {
        let Some(name) = path.strip_prefix(API)?.strip_prefix("/draws/") else {
            let resources = json!([{"name": "draws", "kind": "Draw", "namespaced": false}]);
            return Some(
                json!({"kind": "APIResourceList", "groupVersion": API_VERSION, "resources": resources}),
            );
        };
        if let Some(begins) = CHECKSUM_MARKS.iter().position(|mark| *mark == name) {
            self.open_checksums = match begins {
                0 => self.open_checksums.saturating_sub(1),
                _ => self.open_checksums + 1,
            };
            return Some(answer(&[]));
        }
        let (site, value) = name.split_once('-')?;
        let (site, value) = (site.parse().ok()?, hex::decode(value).ok()?);
        let is_for_checksum = self.open_checksums > 0;
        let turns = self.turns.entry((site, is_for_checksum)).or_default();
        let id = DrawId {
            site,
            is_for_checksum,
            turn: std::mem::replace(turns, *turns + 1),
        };
        let mut lookups = view.lookups.borrow_mut();
        let known = lookups.entry(id.path());
        known.or_insert(id.lookup(&value, false)).found.clone()
    }
}

/// Those of one render.
#[derive(Default)]
pub struct Draws {
    ids: Vec<DrawId>,
    /// One for each of `ids`.
    pub values: Vec<String>,
    for_checksums: Vec<DrawId>,
}

impl Draws {
    /// Leaves the view with the chart's own lookups.
    pub fn take_from(view: &View<'_>) -> Self {
        let mut all = BTreeMap::new();
        view.lookups.borrow_mut().retain(|path, lookup| {
            let id = DrawId::at(path);
            all.extend(id.zip(lookup.found.take_if(|_| id.is_some())));
            id.is_none()
        });
        let mut draws = Self::default();
        for (id, found) in all {
            if id.is_for_checksum {
                draws.for_checksums.push(id);
                continue;
            }
            let value = STANDARD.decode(found["data"]["value"].as_str().unwrap_or_default());
            let value = String::from_utf8_lossy(&value.unwrap_or_default()).into_owned();
            draws.ids.push(id);
            draws.values.push(value);
        }
        draws
    }

    /// The lookups with which a render draws these passwords, which go by their index in `values`. A
    /// checksum draws them too, so that it changes only when what it stands for does. `None` if this
    /// render is such a one already.
    pub fn lookups_for(&self, passwords: &BTreeMap<usize, String>) -> Option<Vec<Lookup>> {
        let mut fixed: Vec<_> = (passwords.iter())
            .map(|(index, password)| (self.ids[*index], password))
            .collect();
        let repeated = self.for_checksums.iter().filter_map(|id| {
            let of_site = Vec::from_iter(fixed.iter().filter(|(own, _)| own.site == id.site));
            Some((*id, of_site[id.turn.checked_rem(of_site.len())?].1))
        });
        let repeated: Vec<_> = repeated.collect();
        let is_as_drawn = |(index, password): (&usize, &String)| self.values[*index] == *password;
        if repeated.is_empty() && passwords.iter().all(is_as_drawn) {
            return None;
        }
        fixed.extend(repeated);
        let lookups = (fixed.iter()).map(|(id, password)| id.lookup(password.as_bytes(), true));
        Some(lookups.collect())
    }
}
