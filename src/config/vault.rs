//! What has been decrypted, or read from a secret store, in this run. Evaluation only asks; the fetch
//! stage runs the programs.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};

use super::{Encrypted, StoreRequest};
use crate::diagnostic::{Diagnostic, MissingInput};

/// It passes for a name, a password and base64.
pub(super) const STAND_IN: &str = "standinstandin00";

type Outcome = Result<Arc<[u8]>, Diagnostic>;

#[derive(Clone)]
pub enum Sealed {
    File(Encrypted),
    Stored(Box<StoreRequest>),
}

/// Clones share their content, so each thing is opened once.
#[derive(Clone, Default)]
pub struct Vault(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    slots: Vec<(Sealed, Option<Outcome>)>,
    /// By the ciphertext, or by the command.
    numbers: HashMap<String, usize>,
    /// What has been given a stand-in. `None` if nothing may.
    stood_in_for: Option<BTreeSet<String>>,
}

impl Vault {
    /// From here on, a secret that this run has no access to gets a made-up value.
    pub fn allow_stand_ins(&self) {
        self.contents().stood_in_for.get_or_insert_default();
    }

    pub fn stood_in_for(&self) -> BTreeSet<String> {
        self.contents().stood_in_for.clone().unwrap_or_default()
    }

    /// Whether `subject` gets a stand-in, for this failure to get it.
    pub(super) fn stands_in_for(&self, subject: &str, failure: &Diagnostic) -> bool {
        use MissingInput::{Key, Program, Variable};
        let lacks_access = matches!(failure.lacks, Some(Key | Program | Variable));
        let mut contents = self.contents();
        let noted = contents.stood_in_for.as_mut().filter(|_| lacks_access);
        noted.map(|all| all.insert(subject.to_owned())).is_some()
    }

    pub fn bytes(&self, file: &Encrypted) -> Outcome {
        let sealed = || Sealed::File(file.clone());
        let waiting = || format!("{} has not been decrypted", file.name);
        match self.open(file.text.clone(), sealed, waiting) {
            Err(lack) if self.stands_in_for(&file.name, &lack) => {
                Ok(file.with_stand_ins().into_bytes().into())
            }
            outcome => outcome,
        }
    }

    pub fn text(&self, file: &Encrypted) -> Result<String, Diagnostic> {
        String::from_utf8(self.bytes(file)?.to_vec()).map_err(|_| {
            Diagnostic::error(format!("once decrypted, {} is not UTF-8 text", file.name))
        })
    }

    /// What the store's program has printed.
    pub(super) fn output(&self, request: &StoreRequest) -> Outcome {
        let sealed = || Sealed::Stored(request.clone().into());
        let waiting = || format!("the secret {} has not been read", request.entry_name);
        self.open(request.identity(), sealed, waiting)
    }

    /// What a [`MissingInput::Decrypting`] stands for, unless it has been tried.
    pub fn waiting(&self, number: usize) -> Option<Sealed> {
        let slots = &self.contents().slots;
        let (sealed, _) = slots.get(number).filter(|slot| slot.1.is_none())?;
        Some(sealed.clone())
    }

    pub fn settle(&self, number: usize, outcome: Outcome) {
        self.contents().slots[number].1 = Some(outcome);
    }

    fn open(
        &self,
        identity: String,
        sealed: impl FnOnce() -> Sealed,
        waiting: impl FnOnce() -> String,
    ) -> Outcome {
        let Contents { slots, numbers, .. } = &mut *self.contents();
        let number = *numbers.entry(identity).or_insert_with(|| {
            slots.push((sealed(), None));
            slots.len() - 1
        });
        let lack = || Diagnostic::error(waiting()).lacking(MissingInput::Decrypting(number));
        slots[number].1.clone().unwrap_or_else(|| Err(lack()))
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(|lock| lock.into_inner())
    }
}
