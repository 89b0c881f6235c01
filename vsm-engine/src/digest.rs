//! Hashes that name things in a store, so their recipe may never change.

use sha2::{Digest, Sha256};

/// SHA-256 in hexadecimal. Each part is preceded by its length, so that no two lists run together alike.
pub fn digest<'p>(parts: impl IntoIterator<Item = &'p str>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    let nibbles = hasher.finalize().into_iter().flat_map(|byte| [byte >> 4, byte & 15]);
    let mut hex = String::with_capacity(64);
    hex.extend(nibbles.filter_map(|nibble| char::from_digit(nibble.into(), 16)));
    hex
}

pub(crate) fn short_digest<'p>(parts: impl IntoIterator<Item = &'p str>) -> String {
    let mut hex = digest(parts);
    hex.truncate(24);
    hex
}
