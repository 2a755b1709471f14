//! The first stage of every command: load the stack, and fetch what it asks for.

use std::rc::Rc;

use anyhow::Result;

use crate::config;
use crate::fetch::lock::Lock;
use crate::fetch::{Fetcher, Pinning, Store};
use crate::stack::{self, LoadOptions, Purpose, Stack};

pub async fn load(options: &LoadOptions, purpose: Purpose, fetcher: Fetcher<'_>) -> Result<Stack> {
    let lock = match Lock::read(options.folder()) {
        // Whoever is on call must be able to look, even in the middle of a merge.
        Err(_) if purpose == Purpose::Look => None,
        lock => lock?,
    };
    let store = Store::new(lock, Pinning::Enforce, fetcher.secrets);
    if matches!(purpose, Purpose::Rehearse | Purpose::Earlier) {
        store.vault.allow_stand_ins();
    }
    load_into(&Rc::new(store), options, purpose, fetcher).await
}

pub async fn load_into(
    store: &Rc<Store>,
    options: &LoadOptions,
    purpose: Purpose,
    fetcher: Fetcher<'_>,
) -> Result<Stack> {
    let files = config::stack_files(&options.config)?;
    let attempt = || stack::load_files(files.clone(), options, purpose, store, fetcher.secrets);
    fetcher.supplying(store, purpose.network(), attempt).await
}
