//! A real Prometheus, which scrapes a server of the test's own twice a second.

use std::net::SocketAddr;
use std::process::Command;

use baton::sandbox::{Process, free_port};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::task::JoinHandle;

use super::{network, sandbox};

pub struct Prometheus {
    pub url: String,
    _process: Process,
    _folder: TempDir,
    target: JoinHandle<std::io::Result<()>>,
}

impl Prometheus {
    /// It scrapes each of `paths` as a target of its own. `config` gives more of its configuration, from that server's address.
    pub fn start(
        name: &str,
        router: axum::Router,
        paths: &[&str],
        config: impl FnOnce(SocketAddr) -> Value,
    ) -> Self {
        let (served, target) = super::serve(router);
        let job = |path: &&str| json!({"job_name": path, "metrics_path": path, "static_configs": [{"targets": [served]}]});
        let mut config = config(served);
        (config["global"], config["scrape_configs"]) =
            (json!({"scrape_interval": "500ms"}), paths.iter().map(job).collect());

        let (folder, address) = (tempfile::tempdir().unwrap(), format!("127.0.0.1:{}", free_port().unwrap()));
        std::fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
        let [_, program, _] = network::programs();
        let mut command = Command::new(program);
        command.env_clear().arg(format!("--web.listen-address={address}"));
        command.arg(format!("--config.file={}/prometheus.yml", folder.path().display()));
        command.arg(format!("--storage.tsdb.path={}/data", folder.path().display()));
        let process = sandbox().spawn(&format!("prometheus-{name}"), &mut command).unwrap();
        Self { url: format!("http://{address}"), _process: process, _folder: folder, target }
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        self.target.abort();
    }
}
