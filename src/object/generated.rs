//! The keys of a Secret that stackctl generates. An annotation lists them, so the Secret alone says
//! which of its values exist nowhere else.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

pub(crate) const ANNOTATION: &str = "stackctl/generated";
const LETTERS_AND_DIGITS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Recipe {
    pub length: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub characters: Option<String>,
}

/// By key.
pub(crate) type Recipes = BTreeMap<String, Recipe>;

/// `None` for an object that no `secret` component has made.
pub(crate) fn recipes(object: &Value) -> Option<Recipes> {
    serde_json::from_str(object["metadata"]["annotations"][ANNOTATION].as_str()?).ok()
}

pub(crate) fn note(secret: &mut Value, recipes: &Recipes) {
    secret["metadata"]["annotations"][ANNOTATION] = serde_json::json!(recipes).to_string().into();
}

impl Recipe {
    /// The same seed gives the same value.
    pub(crate) fn value(&self, seed: &[u8]) -> String {
        let characters = self.characters.as_deref().unwrap_or(LETTERS_AND_DIGITS);
        let characters = Vec::from_iter(characters.chars());
        let drawn = (0..self.length as u64).filter_map(|position| {
            let hash = Sha256::digest([seed, &position.to_be_bytes()].concat());
            let number = u64::from_be_bytes(*hash.first_chunk()?);
            characters.get(number.checked_rem(characters.len() as u64)? as usize)
        });
        drawn.collect()
    }
}
