//! A bundle as the hub stores it: gzipped, versioned JSON.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use super::{Bundle, Invalid, nesting};
use crate::model::stored;

/// A Secret holds 1 MiB.
const MOST_COMPRESSED: usize = 1_000_000;
const MOST_EXPANDED: usize = 64 << 20;

impl Bundle {
    pub fn compress(&self) -> Result<Vec<u8>, Invalid> {
        // What is adopted has not been checked as a manifest, and may have been truncated.
        self.shared.iter().try_for_each(|it| nesting::check(&it.manifest, &it.id))?;
        let json = stored::write(self);
        if json.len() > MOST_EXPANDED {
            return Err(Invalid::TooLargeExpanded { size: json.len(), limit: MOST_EXPANDED });
        }
        let bytes = gzip(json.as_bytes());
        if bytes.len() > MOST_COMPRESSED {
            return Err(Invalid::TooLarge { size: bytes.len(), limit: MOST_COMPRESSED });
        }
        Ok(bytes)
    }

    pub fn expand(bytes: &[u8]) -> Result<Self, stored::Error> {
        expand(bytes)
    }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("writing to memory cannot fail")
}

pub(super) fn expand<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T, stored::Error> {
    let json = std::io::read_to_string(GzDecoder::new(bytes).take(MOST_EXPANDED as u64));
    stored::read(&json.map_err(|_| stored::Error::Damaged)?)
}
