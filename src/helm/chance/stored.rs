//! The passwords of a stored revision, which is not rendered again.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use sha1::Sha1;
use sha2::{Digest, Sha512};

use super::{SecretData, encoded, secret_data, template};
use crate::hash::sha256;
use crate::helm::Stored;
use crate::object::Object;

/// Our own field in a release, which Helm passes over. Its manifest has these passwords anyway.
const PASSWORDS: &str = "stackctl_passwords";
const SHORTEST_GUESSED: usize = 8;

impl Stored {
    /// Hooks among them.
    pub fn secrets(&self, namespace: &str) -> Result<Vec<Object>> {
        let mut all = self.objects_and_hooks()?;
        all.retain(|object| object.id.is_secret());
        (all.iter_mut()).for_each(|secret| secret.settle_namespace(true, namespace));
        Ok(all)
    }

    pub fn secret_data(&self, namespace: &str) -> Result<SecretData> {
        let secrets = self.secrets(namespace)?.into_iter();
        Ok(secrets
            .flat_map(|it| secret_data(&it.id, &it.body))
            .collect())
    }

    pub fn note_passwords(&mut self, passwords: &[String]) {
        self.0.insert(PASSWORDS.into(), json!(passwords));
    }

    /// A revision that Helm wrote notes none.
    pub fn noted_passwords(&self) -> Vec<String> {
        Vec::deserialize(self.field(PASSWORDS)).unwrap_or_default()
    }

    /// Those that it notes, and the single words in `data` that come from neither its chart nor its values.
    pub fn likely_passwords(&self, data: &SecretData) -> Vec<String> {
        let mut passwords = self.noted_passwords();
        let chart = self.field("chart");
        let text_of = |list: &str| {
            let files = chart[list].as_array().into_iter().flatten();
            String::from_iter(files.filter_map(|it| encoded::decoded(it["data"].as_str()?)))
        };
        let (templates, mut sites) = (text_of("templates"), 0);
        template::with_draws_looked_up(&templates, &mut sites);
        let has_subcharts = chart["metadata"]["dependencies"].is_array();
        let values = json!([chart["values"], self.field("config")]).to_string();
        let inputs = [templates, text_of("files"), values].concat();
        let is_drawn = |text: &String| {
            text.len() >= SHORTEST_GUESSED
                && text.bytes().all(|it| it.is_ascii_alphanumeric())
                && !inputs.contains(text)
        };
        let given = |value: &&String| inputs.contains(*value);
        let values = (data.values()).filter(|it| (sites > 0 || has_subcharts) && !given(it));
        let texts = values.filter_map(|it| encoded::decoded(it));
        let is_noted = |text: &String| passwords.iter().any(|it| text.contains(it));
        let guessed = Vec::from_iter(texts.filter(|it| is_drawn(it) && !is_noted(it)));
        passwords.extend(guessed);
        passwords
    }

    /// A copy with the second of each pair for the first, also in base64 and in checksums. `None` if a
    /// salted hash may stand for one.
    pub fn with_passwords(&self, pairs: &[(&String, &String)]) -> Option<Self> {
        let spellings = |text: &String| {
            let hashes = [
                hex::encode(Sha1::digest(text)),
                sha256(text),
                hex::encode(Sha512::digest(text)),
            ];
            hashes.into_iter().chain([text.clone()])
        };
        let pairs = pairs.iter();
        let pairs = Vec::from_iter(pairs.flat_map(|(old, new)| spellings(old).zip(spellings(new))));
        let replace = |text: &str| {
            (pairs.iter()).fold(text.to_owned(), |text, (old, new)| text.replace(old, new))
        };
        let mut copy = self.clone();
        let mut texts: Vec<&mut Value> = Vec::new();
        for (name, field) in &mut copy.0 {
            match (name.as_str(), field) {
                ("manifest", manifest) => texts.push(manifest),
                ("info", info) => texts.extend(info.get_mut("notes")),
                ("hooks", Value::Array(all)) => {
                    texts.extend(all.iter_mut().filter_map(|it| it.get_mut("manifest")));
                }
                (PASSWORDS, Value::Array(all)) => texts.extend(all),
                _ => {}
            }
        }
        for value in texts {
            let text = value.as_str().unwrap_or_default();
            if encoded::layers(text).iter().any(|it| it.contains("$2a$")) {
                return None;
            }
            *value = encoded::edited(text, &replace).into();
        }
        Some(copy)
    }
}
