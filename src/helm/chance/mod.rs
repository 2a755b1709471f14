//! What a chart leaves to chance, and how a password that it once generated is given to it again.
//!
//! A *draw* is one result of a random function. Helm renders a copy of the chart in which each draw
//! passes through `lookup`, so stackctl learns it and can answer with another value. A *password* is a
//! draw that ends up in a Secret. Answered with the live one, the chart itself makes every URL,
//! encoding and checksum agree.

mod copy;
mod draws;
mod encoded;
mod passwords;
mod stored;
mod template;
mod text;

pub use copy::{ChartCopy, Templates};
pub(super) use draws::Counter;
pub use draws::Draws;
pub use encoded::differ_by_chance;
pub use passwords::{Passwords, SecretData, SecretKey, secret_data};
