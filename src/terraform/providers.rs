//! Terraform's own lock file, as the pins that `stack.lock` keeps.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;

use crate::fetch::lock::Pin;

/// By the provider's address.
pub type ProviderPins = BTreeMap<String, Pin>;

pub(super) fn parse(text: &str) -> Result<ProviderPins> {
    #[derive(Deserialize)]
    struct File {
        #[serde(default)]
        provider: BTreeMap<String, Locked>,
    }
    #[derive(Deserialize)]
    struct Locked {
        version: String,
        hashes: Vec<String>,
    }
    let providers = hcl::from_str::<File>(text)?.provider.into_iter();
    Ok(providers
        .map(|(address, it)| (address, Pin::of_provider(Some(it.version), it.hashes)))
        .collect())
}

pub(super) fn text(pins: &ProviderPins) -> Result<String> {
    let blocks = pins.iter().map(|(address, pin)| {
        hcl::Block::builder("provider")
            .add_label(address.as_str())
            .add_attribute(("version", pin.version.clone().unwrap_or_default()))
            .add_attribute(("hashes", pin.hashes.clone()))
            .build()
    });
    Ok(hcl::format::to_string(&hcl::Body::from_iter(blocks))?)
}
