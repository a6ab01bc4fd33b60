//! Charts, and a repository on loopback that serves them by index and as an OCI registry.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::json;
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tokio::task::JoinHandle;

use super::{member, tools};

/// `reader:hunter2`
const AUTHORIZATION: &str = "Basic cmVhZGVyOmh1bnRlcjI=";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// Runs Helm against a member, and gives its output.
#[track_caller]
pub fn helm(cluster: &str, args: &[&str]) -> String {
    let home = tempfile::tempdir().unwrap();
    let kubeconfig = home.path().join("kubeconfig");
    fs::write(&kubeconfig, member(cluster).kubeconfig().unwrap()).unwrap();
    let output = Command::new(&tools().helm)
        .args(args)
        .env_clear()
        .env("HOME", home.path())
        .env("KUBECONFIG", kubeconfig)
        .output()
        .unwrap();
    assert!(output.status.success(), "helm {args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The output of `helm create shop`.
pub struct Chart(TempDir);

impl Chart {
    pub fn create() -> Self {
        let chart = Self(tempfile::tempdir().unwrap());
        helm(super::EARLY, &["create", &chart.path()]);
        chart
    }

    pub fn path(&self) -> String {
        self.0.path().join("shop").to_str().unwrap().into()
    }

    pub fn with(self, file: &str, text: &str) -> Self {
        let file = Path::new(&self.path()).join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
        self
    }
}

#[derive(Default)]
struct Shelf {
    archives: BTreeMap<String, Vec<u8>>,
    is_private: bool,
    is_down: bool,
    downloads: usize,
}

pub struct Repository {
    pub url: String,
    shelf: Arc<Mutex<Shelf>>,
    server: JoinHandle<std::io::Result<()>>,
}

impl Repository {
    pub fn of(chart: &Chart, versions: &[&str]) -> Self {
        let shelf = Arc::default();
        let (address, server) = super::serve(Router::new().fallback(answer).with_state(Arc::clone(&shelf)));
        let repository = Self { url: format!("http://{address}"), shelf, server };
        versions.iter().for_each(|version| repository.publish(chart, version));
        repository
    }

    pub fn publish(&self, chart: &Chart, version: &str) {
        let folder = chart.0.path();
        helm(
            super::EARLY,
            &["package", &chart.path(), "--version", version, "--destination", folder.to_str().unwrap()],
        );
        self.shelf
            .lock()
            .archives
            .insert(version.into(), fs::read(folder.join(format!("shop-{version}.tgz"))).unwrap());
    }

    pub fn digest(&self, version: &str) -> String {
        digest(&self.shelf.lock().archives[version])
    }

    pub fn require_password(&self) {
        self.shelf.lock().is_private = true;
    }

    pub fn set_down(&self, is_down: bool) {
        self.shelf.lock().is_down = is_down;
    }

    pub fn downloads(&self) -> usize {
        self.shelf.lock().downloads
    }
}

impl Drop for Repository {
    fn drop(&mut self) {
        self.server.abort();
    }
}

fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().fold("sha256:".into(), |text, byte| format!("{text}{byte:02x}"))
}

async fn answer(State(shelf): State<Arc<Mutex<Shelf>>>, request: Request) -> Response {
    let mut shelf = shelf.lock();
    if shelf.is_down {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    } else if shelf.is_private && request.headers().get("authorization").is_none_or(|it| it != AUTHORIZATION)
    {
        return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic realm=\"charts\"")]).into_response();
    }
    let entry = |version| json!({"apiVersion": "v2", "name": "shop", "version": version, "urls": [format!("shop-{version}.tgz")]});
    let index =
        json!({"apiVersion": "v1", "entries": {"shop": Vec::from_iter(shelf.archives.keys().map(entry))}});
    let tags = json!({"name": "shop", "tags": Vec::from_iter(shelf.archives.keys())});
    let mut files = BTreeMap::from([
        ("index.yaml".to_owned(), index.to_string().into_bytes()),
        ("list".into(), tags.to_string().into()),
    ]);
    for (version, archive) in &shelf.archives {
        let config = entry(version).to_string().into_bytes();
        let blob = |kind: &str, bytes: &[u8]| json!({"mediaType": format!("application/vnd.cncf.helm.{kind}"), "digest": digest(bytes), "size": bytes.len()});
        let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": blob("config.v1+json", &config), "layers": [blob("chart.content.v1.tar+gzip", archive)]});
        let manifest = manifest.to_string().into_bytes();
        files.extend([(version.clone(), manifest.clone()), (format!("shop-{version}.tgz"), archive.clone())]);
        files.extend([manifest, config, archive.clone()].map(|bytes| (digest(&bytes), bytes)));
    }
    let path = request.uri().path();
    let Some(body) = files.remove(path.rsplit('/').next().unwrap()) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    shelf.downloads += usize::from(path.ends_with(".tgz"));
    let media = if path.contains("/manifests/") { MANIFEST } else { "application/octet-stream" };
    ([("content-type", media.to_owned()), ("docker-content-digest", digest(&body))], body).into_response()
}
