//! The versions in assets/tools.hcl.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use semver::VersionReq;
use serde::{Deserialize, Deserializer};

use super::Package;
use crate::embedded::ASSETS;

#[derive(Deserialize)]
pub(super) struct Pins {
    tool: BTreeMap<String, Pin>,
    /// By system, and then by `<package>=<version>`.
    pub builds: BTreeMap<String, BTreeMap<String, PackageBuild>>,
    pub micromamba: Micromamba,
}

#[derive(Deserialize)]
pub(super) struct PackageBuild {
    pub build: String,
    pub sha256: String,
}

#[derive(Deserialize)]
pub(super) struct Pin {
    #[serde(flatten)]
    pub package: Package,
    /// `None` for what is not a program, and so is never on PATH.
    #[serde(default, deserialize_with = "version_range")]
    pub accepts: Option<VersionReq>,
    #[serde(default)]
    pub version_arguments: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Micromamba {
    pub release: String,
    /// By `<operating system>-<architecture>`, as Rust spells them.
    pub build: BTreeMap<String, Build>,
}

#[derive(Deserialize)]
pub(super) struct Build {
    pub file: String,
    pub sha256: String,
}

impl Pins {
    pub(super) fn load() -> Result<Self> {
        let file = ASSETS.get_file("tools.hcl").context("no tool pins")?;
        Ok(hcl::from_slice(file.contents())?)
    }

    pub(super) fn of(&self, name: &str) -> Result<&Pin> {
        let pin = self.tool.get(name);
        pin.with_context(|| format!("no version of {name} is pinned"))
    }
}

fn version_range<'de, D: Deserializer<'de>>(text: D) -> Result<Option<VersionReq>, D::Error> {
    let range = VersionReq::parse(&String::deserialize(text)?);
    range.map(Some).map_err(serde::de::Error::custom)
}
