//! What has been decrypted in this run. Evaluation only asks; the fetch stage runs `sops`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use super::Encrypted;
use crate::diagnostic::{Diagnostic, MissingInput};

type Outcome = Result<Arc<[u8]>, Diagnostic>;

/// Clones share their content, so a file is decrypted once.
#[derive(Clone, Default)]
pub struct Vault(Arc<Mutex<Files>>);

#[derive(Default)]
struct Files {
    slots: Vec<Slot>,
    /// By the ciphertext.
    numbers: HashMap<String, usize>,
}

struct Slot {
    file: Encrypted,
    outcome: Option<Outcome>,
}

impl Vault {
    pub fn bytes(&self, file: &Encrypted) -> Outcome {
        let Files { slots, numbers } = &mut *self.files();
        let number = *numbers.entry(file.text.clone()).or_insert_with(|| {
            slots.push(Slot {
                file: file.clone(),
                outcome: None,
            });
            slots.len() - 1
        });
        slots[number].outcome.clone().unwrap_or_else(|| {
            let waiting = Diagnostic::error(format!("{} has not been decrypted", file.name));
            Err(waiting.lacking(MissingInput::Decrypting(number)))
        })
    }

    pub fn text(&self, file: &Encrypted) -> Result<String, Diagnostic> {
        String::from_utf8(self.bytes(file)?.to_vec()).map_err(|_| {
            Diagnostic::error(format!("once decrypted, {} is not UTF-8 text", file.name))
        })
    }

    /// The file that a [`MissingInput::Decrypting`] stands for, unless it has been tried.
    pub fn waiting(&self, number: usize) -> Option<Encrypted> {
        let slots = &self.files().slots;
        let slot = slots.get(number).filter(|slot| slot.outcome.is_none())?;
        Some(slot.file.clone())
    }

    pub fn settle(&self, number: usize, outcome: Outcome) {
        self.files().slots[number].outcome = Some(outcome);
    }

    fn files(&self) -> MutexGuard<'_, Files> {
        self.0.lock().unwrap_or_else(|lock| lock.into_inner())
    }
}
