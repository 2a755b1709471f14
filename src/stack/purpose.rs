//! What a stack is loaded for, which decides what the load can do without.

use crate::diagnostic::{Diagnostic, Diagnostics, MissingInput, Severity};
use crate::fetch::Network;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// To plan, apply or render. Nothing may be missing.
    Change,
    /// Like `Change`, but a secret that cannot be had gets a stand-in.
    Rehearse,
    /// Like `Rehearse`, for an earlier commit, which may not have the chosen clusters yet.
    Earlier,
    /// To validate, offline. What needs a key or a download is skipped, with a warning.
    Check,
    /// To see how a cluster is doing, or to take it back. Only the cluster's own settings must be whole.
    Look,
    /// To list what the stack fetches. Nothing is built.
    Pin,
}

/// Where in the stack a problem was found.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    /// Variables and locals, whether anything uses them or not.
    Definitions,
    /// A var file whose very names are encrypted.
    VarFile,
    Cluster,
    /// Which components there are, and what an external one looks for.
    Declaration,
    /// What a component installs.
    Content,
}

enum Verdict {
    Refuse,
    Warn,
    Ignore,
}

impl Purpose {
    pub fn network(self) -> Network {
        match self {
            Self::Change | Self::Rehearse | Self::Earlier | Self::Pin => Network::Always,
            Self::Check => Network::Never,
            Self::Look => Network::IfNeeded,
        }
    }

    /// Turns the errors that this purpose can live with into warnings, or drops them.
    pub(super) fn tolerate(
        self,
        part: Part,
        found: Diagnostics,
    ) -> impl Iterator<Item = Diagnostic> {
        found.into_iter().filter_map(move |problem| {
            let verdict = match problem.lacks {
                _ if problem.severity != Severity::Error => Verdict::Refuse,
                Some(lack) => self.verdict(part, lack),
                // Whoever is on call must not have to mend another component first.
                None if self == Self::Look && part != Part::Cluster => Verdict::Warn,
                None => Verdict::Refuse,
            };
            match verdict {
                Verdict::Refuse => Some(problem),
                Verdict::Warn => Some(problem.about("skipped").into_warning()),
                Verdict::Ignore => None,
            }
        })
    }

    /// A refusal is what makes the fetch stage get something.
    fn verdict(self, part: Part, lack: MissingInput) -> Verdict {
        match (self, part, lack) {
            // A file is decrypted only if a cluster or a component reaches it.
            (Self::Change | Self::Check, Part::Definitions, MissingInput::Variable) => {
                Verdict::Refuse
            }
            (_, Part::Definitions, _) => Verdict::Ignore,
            (Self::Change | Self::Rehearse | Self::Earlier, ..)
            | (Self::Look, Part::Cluster, _) => Verdict::Refuse,
            (Self::Look, Part::Content, _) => Verdict::Ignore,
            (_, _, MissingInput::Decrypting(_) | MissingInput::Fetching(_)) => Verdict::Refuse,
            (Self::Check, _, MissingInput::Variable | MissingInput::LockEntry)
            | (Self::Pin, _, MissingInput::Download) => Verdict::Refuse,
            // It belongs to a component that was not named.
            (Self::Pin, _, MissingInput::LockEntry) => Verdict::Ignore,
            _ => Verdict::Warn,
        }
    }
}
