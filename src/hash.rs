//! Hashes that are stored, and so must never change.

use sha2::{Digest, Sha256};

/// A hash that is the same on every machine and in every version.
pub fn number<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> u64 {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize()[..8]
        .iter()
        .fold(0, |hash, &byte| hash << 8 | u64::from(byte))
}

/// [`number`] in hexadecimal.
pub fn hex<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    format!("{:016x}", number(parts))
}
