//! Writes a manual page for each command into the folder that its argument names.

use anyhow::{Context, Result};

fn main() -> Result<()> {
    let folder = std::env::args_os().nth(1).context("name a folder")?;
    Ok(clap_mangen::generate_to(stackctl::cli::command(), folder)?)
}
