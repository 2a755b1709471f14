//! What a run has turned out not to be allowed, and what it does without although it is.

use std::sync::{Arc, Mutex, MutexGuard};

use serde::Serialize;

use super::error::{ApiError, Reason};

/// What a plan is made with, from most to least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Rights {
    #[default]
    Full,
    /// No dry run.
    ReadOnly,
    /// No dry run, and no Secret.
    NoSecrets,
}

impl Rights {
    pub const LESSER: [Self; 2] = [Self::ReadOnly, Self::NoSecrets];
}

/// The clients of one run share it. Each request that it hears of is named by the rights that lack it.
#[derive(Clone, Default)]
pub struct RightsLog(Arc<Mutex<Log>>);

#[derive(Default)]
struct Log {
    /// `None` if a refusal is an error.
    kept_to: Option<Rights>,
    refused: Rights,
    granted: Vec<Rights>,
}

impl RightsLog {
    /// Starts afresh. With `Some`, the run asks for no more than those, and does without what it is refused.
    pub fn keep_to(&self, rights: Option<Rights>) {
        *self.log() = Log {
            kept_to: rights,
            ..Log::default()
        };
    }

    /// The most that the run has had throughout.
    pub fn least(&self) -> Rights {
        self.log().refused
    }

    /// Whether it has had something that these rights are the first to lack.
    pub fn has_had_more_than(&self, rights: Rights) -> bool {
        self.log().granted.contains(&rights)
    }

    pub(super) fn does_without(&self, error: &anyhow::Error) -> bool {
        self.log().kept_to.is_some() && ApiError::reason_of(error) == Some(Reason::Forbidden)
    }

    pub(super) fn check(&self, lacking: Rights) -> Result<(), ApiError> {
        match self.log().kept_to {
            Some(kept_to) if kept_to >= lacking => Err(ApiError {
                code: 403,
                reason: Reason::Forbidden,
                message: "this plan is made without that right".into(),
                causes: Vec::new(),
                fields: Vec::new(),
            }),
            _ => Ok(()),
        }
    }

    pub(super) fn note<T>(&self, lacking: Rights, answer: &anyhow::Result<T>) {
        let mut log = self.log();
        if answer.as_ref().err().and_then(ApiError::reason_of) == Some(Reason::Forbidden) {
            log.refused = log.refused.max(lacking);
        } else if !log.granted.contains(&lacking) {
            log.granted.push(lacking);
        }
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.0.lock().unwrap_or_else(|lock| lock.into_inner())
    }
}
