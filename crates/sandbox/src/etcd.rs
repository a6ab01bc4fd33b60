//! The one etcd behind all of a sandbox's API servers.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::{Host, Process, Sandbox};

/// A socket in the sandbox's private folder, so that other users of the machine cannot reach an
/// etcd that has no authentication. etcd insists on a port, which becomes part of the file's name.
pub const URL: &str = "unix://etcd:0";
const PEER_URL: &str = "unix://etcd-peer:0";
/// etcd takes 1.5 MiB in one request.
const PUTS_AT_ONCE: usize = 64;

pub async fn start(host: &Host) -> Result<Process> {
    let mut command = Command::new(&host.tools.etcd);
    command
        .args(["--name=sandbox", "--data-dir=etcd-data", "--unsafe-no-fsync"])
        // 8 GiB. The default of 2 is soon full where thousands of applications change.
        .arg("--quota-backend-bytes=8589934592")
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

impl Sandbox {
    /// Writes objects straight to etcd, as a restore does. An API server would give each a new UID, generation,
    /// creation time and set of field managers.
    pub fn put_in_etcd(&self, cluster: &str, objects: &[Value]) -> Result<()> {
        // An API server reads JSON from etcd for every kind.
        let put =
            |it| json!({"request_put": {"key": bytes(key_of(cluster, it)), "value": bytes(it.to_string())}});
        for batch in objects.chunks(PUTS_AT_ONCE) {
            self.call_etcd("txn", json!({"success": Vec::from_iter(batch.iter().map(put))}))?;
        }
        Ok(())
    }

    /// Removes these namespaces and all that they hold, with no finalizer or controller in the way.
    pub fn remove_from_etcd(&self, cluster: &str, namespaces: &[&str]) -> Result<()> {
        // `0` is the character after `/`.
        let (first, end) = (bytes(format!("/{cluster}/")), bytes(format!("/{cluster}0")));
        let found = self.call_etcd("range", json!({"key": first, "range_end": end, "keys_only": true}))?;
        let (mut own, mut contents) = (Vec::new(), Vec::new());
        for entry in found["kvs"].as_array().into_iter().flatten() {
            let key = String::from_utf8(serde_json::from_value::<ByteString>(entry["key"].clone())?.0)?;
            let is_namespace = key.starts_with(&format!("/{cluster}/namespaces/"));
            if key.rsplit('/').nth(usize::from(!is_namespace)).is_some_and(|it| namespaces.contains(&it)) {
                if is_namespace { &mut own } else { &mut contents }.push(key);
            }
        }
        // The namespaces go first, so that no controller can put anything back.
        for key in own.into_iter().chain(contents) {
            self.call_etcd("deleterange", json!({"key": bytes(key)}))?;
        }
        Ok(())
    }

    fn call_etcd(&self, verb: &str, body: Value) -> Result<Value> {
        // The folder's own path may be too long for a socket's address.
        let folder = File::open(self.scratch())?;
        let mut stream = UnixStream::connect(format!("/proc/self/fd/{}/etcd:0", folder.as_raw_fd()))?;
        let body = body.to_string();
        let request = format!("POST /v3/kv/{verb} HTTP/1.0\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes())?;
        let reply = std::io::read_to_string(stream)?;
        ensure!(reply.starts_with("HTTP/1.0 200"), "etcd refused a {verb}: {reply}");
        Ok(serde_json::from_str(reply.split_once("\r\n\r\n").context("etcd's reply has no body")?.1)?)
    }
}

fn key_of(cluster: &str, object: &Value) -> String {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
    let plural = format!("{}s", text("/kind").unwrap_or_default().to_lowercase());
    let resource = match text("/apiVersion").and_then(|it| it.split_once('/')) {
        Some((group @ ("baton.dev" | "gateway.networking.k8s.io"), _)) => format!("{group}/{plural}"),
        _ if plural == "services" => "services/specs".into(),
        _ => plural,
    };
    let parts =
        [Some(""), Some(cluster), Some(&resource), text("/metadata/namespace"), text("/metadata/name")];
    Vec::from_iter(parts.into_iter().flatten()).join("/")
}

fn bytes(text: String) -> ByteString {
    ByteString(text.into_bytes())
}
