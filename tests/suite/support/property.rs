//! How long a property test runs, and from which seed.

use std::env;
use std::str::FromStr;

/// `STACKCTL_PROPERTY_CASES`, or else the test's own number, which is small enough for CI.
pub(crate) fn cases(default: usize) -> usize {
    number("STACKCTL_PROPERTY_CASES").unwrap_or(default)
}

/// `STACKCTL_PROPERTY_SEED`, or else always the same one, so that CI does not fail by chance.
pub(crate) fn seed() -> u64 {
    number("STACKCTL_PROPERTY_SEED").unwrap_or(1)
}

fn number<T: FromStr>(variable: &str) -> Option<T> {
    let text = env::var(variable).ok()?;
    let number = text.parse().ok();
    Some(number.unwrap_or_else(|| panic!("{variable} must be a whole number, and is {text:?}")))
}
