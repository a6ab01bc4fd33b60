//! The one etcd behind all of a sandbox's API servers.

use std::process::Command;

use anyhow::Result;

use crate::{Host, Process};

/// A socket in the sandbox's private folder, so that other users of the machine cannot reach an
/// etcd that has no authentication. etcd insists on a port, which becomes part of the file's name.
pub const URL: &str = "unix://etcd:0";
const PEER_URL: &str = "unix://etcd-peer:0";

pub async fn start(host: &Host) -> Result<Process> {
    let mut command = Command::new(&host.tools.etcd);
    command
        .args(["--name=sandbox", "--data-dir=etcd-data", "--unsafe-no-fsync"])
        .args(["--listen-client-urls", URL, "--advertise-client-urls", URL])
        .args(["--listen-peer-urls", PEER_URL, "--initial-advertise-peer-urls", PEER_URL])
        .arg(format!("--initial-cluster=sandbox={PEER_URL}"));
    if cfg!(target_arch = "aarch64") {
        command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
    let etcd = host.spawn("etcd", &mut command)?;
    let socket = host.folder.scratch().join(URL.trim_start_matches("unix://"));
    etcd.wait_until_ready(async || socket.exists()).await?;
    Ok(etcd)
}
