//! Digests, and names that end in one.

use sha2::{Digest, Sha256};

/// 128 bits of SHA-256, in hexadecimal.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex(&Sha256::digest(bytes))
}

pub fn hex(hash: &[u8]) -> String {
    hash.iter().take(16).map(|byte| format!("{byte:02x}")).collect()
}

/// `name` if it fits a label value, or else its start and a digest of the whole.
pub fn fit_label(name: &str) -> String {
    if name.len() <= 63 {
        return name.to_owned();
    }
    let start: String = name.chars().take(52).collect();
    // A dot before the dash would make the name invalid.
    format!("{}-{}", start.trim_end_matches(['.', '-']), &digest(name)[..10])
}
