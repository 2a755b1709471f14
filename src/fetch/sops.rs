//! Runs `sops`, which finds the user's keys in its usual ways.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::process::{Output, Stdio};
use std::sync::Arc;

use anyhow::Result;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::config::{Encrypted, EncryptedFormat};
use crate::diagnostic::{Diagnostic, MissingInput};
use crate::interrupt;

const NO_KEY: i32 = 128;
const WRONG_MAC: i32 = 51;

/// sops takes only documents that were encrypted together. As in Flux, a file may also hold plain ones,
/// and some that were encrypted apart.
pub(super) async fn decrypt(sops: &Path, file: &Encrypted) -> Result<Arc<[u8]>, Diagnostic> {
    let documents = match file.format {
        EncryptedFormat::Yaml => file.documents(),
        _ => Vec::new(),
    };
    if documents.iter().all(|(_, mac)| *mac == documents[0].1) {
        return decrypt_whole(sops, file).await;
    }
    let mut decrypted: HashMap<_, VecDeque<_>> = HashMap::new();
    let mut plain = String::new();
    for (text, mac) in &documents {
        let Some(mac) = mac else {
            plain += &on_its_own(text);
            continue;
        };
        if !decrypted.contains_key(mac) {
            let together = documents.iter().filter(|it| it.1.as_ref() == Some(mac));
            let part = Encrypted {
                name: file.name.clone(),
                text: together.map(|(text, _)| *text).collect(),
                format: file.format,
            };
            let all = decrypt_whole(sops, &part).await?;
            let all = String::from_utf8_lossy(&all);
            decrypted.insert(
                mac,
                Encrypted::split(&all).into_iter().map(on_its_own).collect(),
            );
        }
        plain.extend(decrypted.get_mut(mac).and_then(VecDeque::pop_front));
    }
    plain.extend(decrypted.into_values().flatten());
    Ok(plain.into_bytes().into())
}

/// So that it does not run into the document before it.
fn on_its_own(document: &str) -> String {
    match document.starts_with("---") {
        true => document.to_owned(),
        false => format!("---\n{document}"),
    }
}

async fn decrypt_whole(sops: &Path, file: &Encrypted) -> Result<Arc<[u8]>, Diagnostic> {
    let refusal = |cause: &str| Diagnostic::error(format!("cannot decrypt {}: {cause}", file.name));
    let output = (run(sops, file).await).map_err(|error| refusal(&format!("{error:#}")))?;
    let said = String::from_utf8_lossy(&output.stderr);
    match output.status.code() {
        Some(0) => Ok(output.stdout.into()),
        Some(NO_KEY) => Err(refusal("none of its keys is available")
            .help(format!("it is encrypted for {}", recipients(&said)))
            .help("give sops one of them, such as with SOPS_AGE_KEY_FILE or by logging in to your cloud; `sops decrypt` on the file tells why each failed")
            .lacking(MissingInput::Key)),
        Some(WRONG_MAC) => Err(refusal("its MAC is wrong, so it was changed without sops")
            .help("Flux skips this check, so the file may have worked there")
            .help("if you trust the change, run `sops edit --ignore-mac` on it and save an edit")),
        _ => Err(refusal(&format!("sops: {}", said.trim()))),
    }
}

/// In the terminal's own process group, so that it can ask for a passphrase or a PIN.
async fn run(sops: &Path, file: &Encrypted) -> Result<Output> {
    let format = match file.format {
        EncryptedFormat::Yaml => "yaml",
        EncryptedFormat::Json => "json",
        EncryptedFormat::Dotenv => "dotenv",
        EncryptedFormat::Ini => "ini",
        EncryptedFormat::Binary => "binary",
    };
    let mut child = Command::new(sops)
        .args([
            "--decrypt",
            "--input-type",
            format,
            "--output-type",
            format,
            "/dev/stdin",
        ])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let input = child.stdin.take();
    let write = async {
        if let Some(mut input) = input {
            // If it stops reading, it has failed, and says why.
            let _ = input.write_all(file.text.as_bytes()).await;
        }
    };
    let both = async { tokio::join!(write, child.wait_with_output()).1 };
    Ok(interrupt::or_interrupted(both).await??)
}

fn recipients(said: &str) -> String {
    let keys = said
        .lines()
        .filter_map(|line| line.strip_prefix("  ")?.strip_suffix(": FAILED"));
    match keys.collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => "the keys that its `sops` section lists".into(),
        keys => keys,
    }
}
