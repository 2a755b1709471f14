//! `ignore_fields` for charts. Helm would set those fields back, so it is given stackctl itself as
//! a post-renderer that puts the live values into what it renders.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::object::{self, ObjectId, ignore};
use crate::yaml;

/// The hidden command that Helm runs.
pub const COMMAND: &str = "helm-post-render";
const PLUGIN: &str = "stackctl";

#[derive(Serialize, Deserialize)]
pub struct KeptFields {
    pub id: ObjectId,
    pub live: Value,
    pub paths: Vec<Vec<String>>,
}

/// Has `helm` use the post-renderer, for as long as the returned folder lives.
pub(super) fn attach(
    helm: &mut Command,
    kept: &[KeptFields],
    namespace: &str,
) -> Result<Option<TempDir>> {
    if kept.is_empty() {
        return Ok(None);
    }
    let plugins = super::private_folder(&std::env::temp_dir())?;
    let folder = plugins.path().join(PLUGIN);
    fs::create_dir(&folder)?;
    // Helm splits the command at spaces, so the paths travel in variables.
    let script = format!("exec \"$STACKCTL_PROGRAM\" {COMMAND} \"$STACKCTL_KEPT_FIELDS\"\n");
    fs::write(folder.join("run.sh"), script)?;
    let manifest = json!({
        "apiVersion": "v1",
        "type": "postrenderer/v1",
        "name": PLUGIN,
        "version": env!("CARGO_PKG_VERSION"),
        "runtime": "subprocess",
        "runtimeConfig": {"platformCommand": [{"command": "sh", "args": [folder.join("run.sh")]}]},
    });
    fs::write(folder.join("plugin.yaml"), manifest.to_string())?;
    let instructions = folder.join("kept.json");
    fs::write(&instructions, serde_json::to_vec(&(namespace, kept))?)?;
    helm.env("HELM_PLUGINS", plugins.path())
        .env("STACKCTL_PROGRAM", std::env::current_exe()?)
        .env("STACKCTL_KEPT_FIELDS", instructions)
        .args(["--post-renderer", PLUGIN]);
    Ok(Some(plugins))
}

pub fn run(instructions: &Path, manifests: &str) -> Result<String> {
    let instructions =
        fs::read(instructions).context("only Helm runs this command, for stackctl")?;
    let (namespace, kept): (String, Vec<KeptFields>) = serde_json::from_slice(&instructions)?;
    let mut output = String::new();
    for mut document in yaml::documents(manifests)? {
        if let Ok(object) = object::Object::new(document.clone()) {
            for fields in kept
                .iter()
                .filter(|fields| object.id.is_written_form_of(&fields.id, &namespace))
            {
                fields
                    .paths
                    .iter()
                    .for_each(|path| ignore::keep_live(&mut document, &fields.live, path));
            }
        }
        output += &format!("---\n{}\n", yaml::to_string(&document)?);
    }
    Ok(output)
}
