//! Flux's and Argo CD's own objects, as the cluster has them.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::draft::{Block, Draft};
use super::text;
use super::values::KnownSecret;
use crate::kubernetes::{Client, Discovery};
use crate::object::reconciler::{self, Kind, Reconciler};

const SOURCES: &str = "source.toolkit.fluxcd.io";
const SOURCE_KINDS: [&str; 4] = [
    "GitRepository",
    "HelmRepository",
    "OCIRepository",
    "HelmChart",
];

pub(super) struct Live<'a> {
    client: &'a Client,
    reconcilers: Vec<Reconciler>,
    sources: Vec<Reconciler>,
}

/// A ConfigMap or a Secret that values or variables come from.
pub(super) struct Data {
    pub is_secret: bool,
    pub namespace: String,
    pub name: String,
    pub texts: BTreeMap<String, String>,
}

impl<'a> Live<'a> {
    pub(super) async fn read(client: &'a Client) -> Result<Self> {
        let discovery = Discovery::read(client).await?;
        let source_kinds = SOURCE_KINDS.map(|it| (SOURCES, it));
        Ok(Self {
            client,
            reconcilers: discovery.reconcilers(client, &reconciler::KINDS).await?,
            sources: discovery.reconcilers(client, &source_kinds).await?,
        })
    }

    pub(super) fn all(&self, kind: Kind) -> impl Iterator<Item = &Reconciler> + Clone {
        self.reconcilers.iter().filter(move |it| it.kind == kind)
    }

    pub(super) fn repository_urls(&self) -> Vec<&str> {
        let of_flux = self
            .sources
            .iter()
            .filter(|it| it.kind.1 == "GitRepository")
            .map(|it| &it.spec()["url"]);
        let of_argo = self
            .all(reconciler::APPLICATION)
            .flat_map(super::argo::sources)
            .map(|it| &it["repoURL"]);
        of_flux.chain(of_argo).filter_map(Value::as_str).collect()
    }

    /// `reference` has a `kind` and a `name`, and is written in that namespace.
    pub(super) fn source(&self, reference: &Value, namespace: &str) -> Result<&Reconciler> {
        let [kind, name] = ["kind", "name"].map(|it| reference[it].as_str().unwrap_or_default());
        let namespace = reference["namespace"].as_str().unwrap_or(namespace);
        let found = self
            .sources
            .iter()
            .find(|it| (it.kind.1, &*it.namespace, &*it.name) == (kind, namespace, name));
        found.with_context(|| format!("its source, the {kind} {namespace}/{name}, is missing or of a kind that stackctl does not read"))
    }

    /// `None` if it is optional and missing.
    pub(super) async fn data(&self, reference: &Value, namespace: &str) -> Result<Option<Data>> {
        let [kind, name] = ["kind", "name"].map(|it| reference[it].as_str().unwrap_or_default());
        let path = format!(
            "/api/v1/namespaces/{namespace}/{}s/{name}",
            kind.to_lowercase()
        );
        let Some(live) = self.client.get(&path).await? else {
            anyhow::ensure!(
                reference["optional"] == true,
                "it needs the {kind} {namespace}/{name}, which does not exist"
            );
            return Ok(None);
        };
        let is_secret = kind == "Secret";
        let texts = live["data"]
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(key, stored)| {
                let text = match is_secret {
                    true => String::from_utf8(STANDARD.decode(stored.as_str()?).ok()?).ok()?,
                    false => stored.as_str()?.to_owned(),
                };
                Some((key.clone(), text))
            });
        let (namespace, name, texts) = (namespace.to_owned(), name.to_owned(), texts.collect());
        Ok(Some(Data {
            is_secret,
            namespace,
            name,
            texts,
        }))
    }
}

impl Draft {
    pub(super) fn leave_suspension(&mut self, of: &Reconciler) {
        if !of.is_active() {
            self.leave(of, "it is suspended, and its component is not; set `enabled = false` to leave it alone");
        }
    }

    /// The expression that reads one key of a Secret from the cluster, through an `external` component.
    pub(super) fn read_secret(&mut self, secret: &Data, key: &str) -> String {
        let from = format!("Secret {}/{}", secret.namespace, secret.name);
        let index = self
            .blocks
            .iter()
            .position(|it| it.from == from)
            .unwrap_or_else(|| {
                let wishes = [
                    &secret.name,
                    &format!("{}-{}", secret.namespace, secret.name),
                ];
                let mut block = Block::new(
                    self.take_name(&wishes.map(String::as_str)),
                    from,
                    "external",
                );
                block.set("namespace", &*secret.namespace);
                block.set("kind", "Secret");
                block.set("name", Some(&*secret.name).filter(|it| *it != block.name));
                block.set("outputs", json!({}));
                self.blocks.push(block);
                self.blocks.len() - 1
            });
        let block = &mut self.blocks[index];
        let path = if key.contains('.') {
            format!("data[\"{key}\"]")
        } else {
            format!("data.{key}")
        };
        if let Some((_, outputs)) = block.settings.last_mut() {
            outputs[key] = json!({"kind": "Secret", "name": secret.name, "path": path});
        }
        format!(
            "base64decode(component{}.outputs{})",
            text::step(&block.name),
            text::step(key)
        )
    }

    /// Those of a Secret's keys that `text` has in it.
    pub(super) fn secrets_within(&mut self, text: &str, secret: &Data) -> Vec<KnownSecret> {
        let is_in = |it: &(&String, &String)| {
            !it.1.is_empty() && text.contains(json!(it.1).to_string().trim_matches('"'))
        };
        let found = Vec::from_iter(secret.texts.iter().filter(is_in));
        found
            .into_iter()
            .map(|(key, it)| (it.clone(), self.read_secret(secret, key)))
            .collect()
    }
}
