//! The hash behind checksums, fingerprints and the names in the cache.

use sha2::{Digest, Sha256};

/// As 64 hexadecimal digits, in lower case.
pub(crate) fn sha256(content: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(content))
}
