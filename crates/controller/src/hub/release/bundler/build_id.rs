//! Tells this build of Baton from any other, which the package's version does not.

use std::fs::File;
use std::io::{self, BufRead, BufReader};

use baton_core::model::hex;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

/// A digest of the running program, which is read on first use.
pub async fn build_id() -> &'static str {
    static ID: OnceCell<String> = OnceCell::const_new();
    let read = async || {
        let digest = tokio::task::spawn_blocking(digest_of_program).await.unwrap_or_else(|it| Err(it.into()));
        digest.unwrap_or_else(|error| {
            tracing::warn!(
                "cannot read the program's own file, so only a new version counts as an upgrade: {error}"
            );
            env!("CARGO_PKG_VERSION").to_owned()
        })
    };
    ID.get_or_init(read).await
}

fn digest_of_program() -> io::Result<String> {
    // The first is still what runs after an upgrade has replaced the file.
    let file = File::open("/proc/self/exe").or_else(|_| File::open(std::env::current_exe()?))?;
    let (mut file, mut hash) = (BufReader::new(file), Sha256::new());
    while let chunk @ [_, ..] = file.fill_buf()? {
        let length = chunk.len();
        hash.update(chunk);
        file.consume(length);
    }
    Ok(hex(&hash.finalize()))
}
