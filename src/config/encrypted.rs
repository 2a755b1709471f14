//! Files that SOPS has encrypted: telling them from others, and which of their values are secret.

use std::path::Path;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::Regex;
use serde_json::{Map, Value as Json};

use super::Value;
use super::vault::STAND_IN;
use crate::yaml;

const MARK: &str = "ENC[AES256_GCM,";

/// An operator in the cluster decrypts this kind, so it is meant to arrive encrypted.
const DECRYPTED_IN_CLUSTER: &str = "SopsSecret";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Yaml,
    Json,
    Dotenv,
    Ini,
    /// Any other file, encrypted as a whole.
    Binary,
}

#[derive(Clone, Debug)]
pub struct Encrypted {
    /// What messages call it.
    pub name: String,
    pub text: String,
    pub format: Format,
}

impl Encrypted {
    /// By its content, since teams name such files in many ways.
    pub fn detect(name: &str, text: &str) -> Option<Self> {
        if !text.contains(MARK) {
            return None;
        }
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let is_json_name = Path::new(name)
            .extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("json"));
        let format = if text.lines().any(|line| line.starts_with("sops_mac=")) {
            Format::Dotenv
        } else if text.lines().any(|line| line == "[sops]") {
            Format::Ini
        } else {
            let documents = yaml::documents(&text).ok()?;
            let document = documents.iter().find(|it| mac_of(it).is_some())?;
            let is_wrapper = document["data"].is_string() && document.as_object()?.len() == 2;
            match documents.len() == 1 && text.trim_start().starts_with('{') {
                true if is_wrapper && !is_json_name => Format::Binary,
                true => Format::Json,
                false => Format::Yaml,
            }
        };
        Some(Self {
            name: name.to_owned(),
            text,
            format,
        })
    }

    /// The text of each document, with the MAC that it shares with those it was encrypted with. One that
    /// is to stay as it is has none.
    pub fn documents(&self) -> Vec<(&str, Option<String>)> {
        let mac = |text| mac_of(yaml::documents(text).ok()?.first()?).map(str::to_owned);
        let texts = Self::split(&self.text).into_iter();
        texts.map(|text| (text, mac(text))).collect()
    }

    /// Before each `---`, which at the start of a line can be nothing but the start of a document.
    pub fn split(text: &str) -> Vec<&str> {
        static START: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?m)^---(\s|$)").expect("the pattern is valid"));
        let starts = START.find_iter(text).map(|marker| marker.start());
        let mut edges: Vec<_> = [0].into_iter().chain(starts).chain([text.len()]).collect();
        edges.dedup();
        edges.windows(2).map(|it| &text[it[0]..it[1]]).collect()
    }

    /// Whether kustomize can work on it as it is. Usually only a Secret's data is encrypted.
    pub fn shows_its_objects(&self) -> bool {
        let hidden = ["kind", "name", "namespace"].map(|field| format!("{field}: {MARK}"));
        match self.format {
            Format::Yaml => !self
                .text
                .lines()
                .any(|line| hidden.iter().any(|start| line.trim().starts_with(start))),
            Format::Dotenv => true,
            Format::Json | Format::Ini | Format::Binary => false,
        }
    }

    /// The documents of `plain`, in which what was encrypted is sensitive.
    pub fn marked(&self, plain: &[Json]) -> Vec<Value> {
        let mut encrypted = match self.format {
            Format::Yaml | Format::Json => yaml::documents(&self.text).unwrap_or_default(),
            _ => Vec::new(),
        };
        // SOPS adds its metadata to an empty document too.
        let is_empty = |fields: &Map<_, _>| fields.keys().all(|key| key == "sops");
        encrypted.retain(|document| !document.as_object().is_some_and(is_empty));
        let mut encrypted = encrypted.iter();
        let mark = |plain: &Json| match plain.as_object().is_some_and(|fields| fields.is_empty()) {
            true => Value::from_json(plain),
            false => marked(encrypted.next(), plain),
        };
        plain.iter().map(mark).collect()
    }

    /// What it would decrypt to, if each secret in it were a made-up value of its type.
    pub(super) fn with_stand_ins(&self) -> String {
        static VALUE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"ENC\[AES256_GCM,[^\]]*type:(\w+)\]").expect("the pattern is valid")
        });
        fn swap(value: &mut Json) {
            match value {
                Json::Object(fields) => fields.values_mut().for_each(swap),
                Json::Array(items) => {
                    items.retain(|it| !it.as_str().is_some_and(|it| it.ends_with("type:comment]")));
                    items.iter_mut().for_each(swap);
                }
                Json::String(text) => match VALUE.captures(text).as_ref().map(|it| &it[1]) {
                    Some("int" | "float") => *value = 1.into(),
                    Some("bool") => *value = false.into(),
                    Some(_) => *value = STAND_IN.into(),
                    None => {}
                },
                _ => {}
            }
        }
        match self.format {
            // A comment suits the most kinds of file.
            Format::Binary => format!("#{STAND_IN}"),
            Format::Dotenv | Format::Ini => {
                let own = self.text.lines().take_while(|line| *line != "[sops]");
                let own = own.filter(|line| !line.starts_with("sops_"));
                own.map(|line| VALUE.replace_all(line, STAND_IN) + "\n")
                    .collect()
            }
            Format::Yaml | Format::Json => {
                let mut documents = yaml::documents(&self.text).unwrap_or_default();
                for document in documents.iter_mut().filter(|it| mac_of(it).is_some()) {
                    document.as_object_mut().map(|it| it.remove("sops"));
                    swap(document);
                }
                Vec::from_iter(documents.iter().map(Json::to_string)).join("\n---\n")
            }
        }
    }

    /// The texts in `plain` that must never be printed.
    pub fn secrets(&self, plain: &str) -> Vec<String> {
        let mut secrets = Vec::new();
        match self.format {
            Format::Dotenv | Format::Ini => {
                let is_encrypted = |key: &str| {
                    let mut entries = self.text.lines().filter_map(|line| line.split_once('='));
                    entries.any(|(other, value)| other.trim() == key.trim() && value.contains(MARK))
                };
                let entries = plain.lines().filter_map(|line| line.split_once('='));
                let entries = entries.filter(|(key, _)| is_encrypted(key));
                secrets.extend(entries.map(|(_, value)| value.trim().to_owned()));
                return secrets;
            }
            Format::Binary => secrets.push(plain.to_owned()),
            Format::Yaml | Format::Json => {}
        }
        let mut documents = yaml::documents(plain).unwrap_or_default();
        documents.iter_mut().for_each(drop_identity);
        for (document, marked) in documents.iter().zip(self.marked(&documents)) {
            let before = secrets.len();
            add_sensitive_texts(&marked, &mut secrets);
            if document["data"].is_object() {
                let decoded: Vec<_> = secrets[before..]
                    .iter()
                    .filter_map(|text| decoded(text))
                    .collect();
                secrets.extend(decoded);
            }
        }
        secrets
    }
}

/// What the ciphertext does not show to have been readable counts as encrypted.
pub fn marked(encrypted: Option<&Json>, plain: &Json) -> Value {
    match plain {
        Json::Object(fields) => Value::object(fields.iter().map(|(key, field)| {
            (
                key,
                marked(encrypted.and_then(|encrypted| encrypted.get(key)), field),
            )
        })),
        Json::Array(items) => Value::tuple(items.iter().enumerate().map(|(index, item)| {
            marked(encrypted.and_then(|encrypted| encrypted.get(index)), item)
        })),
        _ => Value::from_json(plain).marked(!plain.is_null() && encrypted != Some(plain)),
    }
}

/// A plan must be able to say which object it changes.
pub fn drop_identity(document: &mut Json) {
    if document["apiVersion"].is_string() && document["kind"].is_string() {
        for field in [
            "/apiVersion",
            "/kind",
            "/metadata/name",
            "/metadata/namespace",
        ] {
            document.pointer_mut(field).map(Json::take);
        }
    }
}

fn add_sensitive_texts(value: &Value, texts: &mut Vec<String>) {
    /// Hiding a shorter number, or `true`, would hide unrelated text.
    const SHORTEST_NUMBER: usize = 4;
    let is_telling = |text: &str| {
        value.as_str().is_some() || (value.as_number().is_some() && text.len() >= SHORTEST_NUMBER)
    };
    let text = value
        .to_text()
        .filter(|text| value.sensitive && is_telling(text));
    texts.extend(text.map(String::from));
    value
        .parts()
        .for_each(|part| add_sensitive_texts(part, texts));
}

fn decoded(text: &str) -> Option<String> {
    String::from_utf8(STANDARD.decode(text).ok()?).ok()
}

fn mac_of(document: &Json) -> Option<&str> {
    let mac = document["sops"]["mac"].as_str();
    mac.filter(|_| !stays_encrypted(document))
}

fn stays_encrypted(document: &Json) -> bool {
    document["kind"] == DECRYPTED_IN_CLUSTER
}

/// The path of a field that still holds a value as SOPS encrypts it, plainly or in base64.
pub fn find_ciphertext(document: &Json) -> Option<String> {
    static CIPHERTEXT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"ENC\[AES256_GCM,data:[^,]*,iv:[^,]{16,},tag:[^,]{16,},type:")
            .expect("the pattern is valid")
    });
    let inside = |step: &str, part: &Json| {
        find_ciphertext(part).map(|rest| format!("{step}.{rest}").trim_end_matches('.').to_owned())
    };
    match document {
        Json::String(text) => {
            let is_ciphertext = |text: &str| text.contains(MARK) && CIPHERTEXT.is_match(text);
            let is_long = text.len() > MARK.len();
            (is_long
                && (is_ciphertext(text) || decoded(text).is_some_and(|text| is_ciphertext(&text))))
            .then(String::new)
        }
        Json::Object(_) if stays_encrypted(document) => None,
        Json::Object(fields) => fields.iter().find_map(|(key, field)| inside(key, field)),
        Json::Array(items) => {
            (items.iter().enumerate()).find_map(|(index, item)| inside(&index.to_string(), item))
        }
        _ => None,
    }
}
