//! The envelope of everything that Baton stores: JSON with a `version`.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

/// Neither quotes the stored text, which may hold Secrets.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("it is damaged")]
    Damaged,
    #[error("it has format version {0}, and this Baton reads version {VERSION}")]
    OtherVersion(u32),
}

#[derive(Serialize)]
struct Envelope<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

pub fn write(content: &impl Serialize) -> String {
    serde_json::to_string(&Envelope { version: VERSION, content })
        .expect("stored types have only string keys")
}

pub fn read<T: DeserializeOwned>(json: &str) -> Result<T, Error> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    match serde_json::from_str::<Header>(json).map_err(|_| Error::Damaged)?.version {
        VERSION => serde_json::from_str(json).map_err(|_| Error::Damaged),
        other => Err(Error::OtherVersion(other)),
    }
}
