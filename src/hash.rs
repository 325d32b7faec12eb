//! Hashes that are stored, and so must never change.

use sha2::{Digest, Sha256};

/// A hash that is the same on every machine and in every version.
pub fn number<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> u64 {
    let mut hasher = Sha256::new();
    for part in parts {
        // The length keeps `["ab", "c"]` apart from `["a", "bc"]`.
        hasher.update((part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part);
    }
    let mut first_bytes = [0; 8];
    first_bytes.copy_from_slice(&hasher.finalize()[..8]);
    u64::from_be_bytes(first_bytes)
}

/// [`number`] in hexadecimal.
pub fn hex<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    format!("{:016x}", number(parts))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_the_one_that_stores_hold() {
        assert_eq!(hex(["ab", "c"]), "43ee655579de01ca");
    }
}
