//! How much a config may ask for. docs/reference/language.md states each of these.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::Value;
use super::failure::Failure;
use crate::diagnostic::Diagnostic;

pub(super) const MEBIBYTE: usize = 1 << 20;
pub(super) const LARGEST_FILE: usize = 32 * MEBIBYTE;
pub(super) const LARGEST_HCL: usize = 8 * MEBIBYTE;
pub(super) const MOST_HCL_TERMS: usize = 500_000;
/// The parser's time is quadratic in this.
pub(super) const MOST_LITERAL_KEYS: usize = 10_000;
pub(super) const DEEPEST_VALUE: usize = 128;
pub(super) const DEEPEST_TEMPLATE: usize = 64;
/// OpenTofu's own limit.
pub(super) const LONGEST_RANGE: usize = 1024;
pub(super) const LARGEST_EXPONENT: i64 = 1000;

/// What a value weighs apart from its text: about the memory that it takes.
pub(super) const ITEM_WEIGHT: usize = 128;
pub(super) const HEAVIEST_VALUE: usize = 64 * MEBIBYTE;
const MOST_WORK: usize = 2_000_000 * ITEM_WEIGHT;
/// Looking at a value is this much cheaper than making it.
const READING_DISCOUNT: usize = 16;

/// The work done so far, in the unit of weights, so that it bounds both time and memory.
#[derive(Default)]
pub(super) struct Budget(AtomicUsize);

impl Budget {
    pub(super) fn spend(&self, weight: usize) -> Result<(), Failure> {
        let weight = weight.min(MOST_WORK);
        if self.0.fetch_add(weight, Ordering::Relaxed) + weight < MOST_WORK {
            return Ok(());
        }
        Err(Failure::fatal(
            Diagnostic::error(format!(
                "this is too much to compute: the limit is {} steps",
                MOST_WORK / ITEM_WEIGHT
            ))
            .help("look for nested loops over large collections, or a value that keeps doubling"),
        ))
    }

    pub(super) fn read(&self, value: &Value) -> Result<(), Failure> {
        self.spend(value.weight() / READING_DISCOUNT)
    }
}

/// Called before making something whose size the input chooses.
pub(super) fn check_weight(weight: usize) -> Result<(), Failure> {
    if weight <= HEAVIEST_VALUE {
        return Ok(());
    }
    Err(Failure::fatal(
        Diagnostic::error(format!(
            "this value is too large: the limit is {} MiB of text or {} items",
            HEAVIEST_VALUE / MEBIBYTE,
            HEAVIEST_VALUE / ITEM_WEIGHT
        ))
        .help("build it from less, or split it up"),
    ))
}

pub(super) fn check_depth(depth: usize) -> Result<(), Failure> {
    if depth <= DEEPEST_VALUE {
        return Ok(());
    }
    Err(Failure::fatal(Diagnostic::error(format!(
        "this value is nested too deeply: the limit is {DEEPEST_VALUE} levels"
    ))))
}

pub(super) fn number_range() -> String {
    format!("the limits are 1e-{LARGEST_EXPONENT} and 1e{LARGEST_EXPONENT}")
}

pub(super) fn number_out_of_range() -> Failure {
    Failure::fatal(Diagnostic::error(format!(
        "this number is out of range: {}",
        number_range()
    )))
}
