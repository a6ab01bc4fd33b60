//! The fleet that the released program left behind, restored into the sandbox from its fixtures.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, thread};

use baton::sandbox::{HUB, free_port};
use jiff::civil::DateTime;
use jiff::{SignedDuration, Timestamp};
use regex::{Captures, Regex};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::{Connection, SqliteConnection};
use tempfile::TempDir;

use super::gateway::{self, Parents};
use super::{App, BOTH, EARLY, Exclusive, Fault, Kind, LATE, block_on, hub, member, name_of, sandbox};

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/ff787c6");
/// Each has one application, and one file.
pub const NAMESPACES: [&str; 8] =
    ["settled", "forced", "pinned", "chart", "adopted", "routed", "soaking", "invalid"];
/// What is wrong with the incumbent of `forced`, in the late member.
pub const INCUMBENT_FAULT: Fault = Fault::EnvConfigMissing;

/// One namespace's file.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Fixture {
    /// By cluster, each owner before what it owns. The hub's include the namespace's bundles.
    pub objects: BTreeMap<String, Vec<Value>>,
    /// What `baton history` read from the database.
    pub history: Vec<Value>,
}

impl Fixture {
    pub fn of_kind(&self, cluster: &str, kind: Kind) -> impl Iterator<Item = &Value> {
        self.objects.get(cluster).into_iter().flatten().filter(move |it| it["kind"] == format!("{kind:?}"))
    }
}

/// The file `fleet.yaml`, with what belongs to no one namespace.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Common {
    pub stopped_at: Timestamp,
    /// The Secret `baton-key`.
    pub key: Value,
}

/// The restored fleet, with no controller until one is started.
pub struct Released {
    // Fields drop in this order, so the fleet is given back last.
    gateway: Option<Parents>,
    apps: BTreeMap<&'static str, App>,
    /// As they were restored, so with their times moved.
    pub fixtures: BTreeMap<&'static str, Fixture>,
    /// Where the controller listens.
    pub address: String,
    fleet: Exclusive,
    folder: TempDir,
}

impl Released {
    /// Restores every namespace.
    pub fn restore() -> Self {
        let mut released = Self::restore_files(&NAMESPACES.map(|it| (it, it)));
        released.gateway = Some(Parents::of(released.app("routed"), EARLY));
        released
    }

    /// Restores each namespace from the file named beside it.
    pub fn restore_files(files: &[(&'static str, &str)]) -> Self {
        let fleet = Exclusive::take();
        fleet.stop_controller();
        let common: Common = read("fleet", SignedDuration::ZERO);
        // Every time is moved alike, as if the released program had stopped just now.
        let shift =
            SignedDuration::from_secs(Timestamp::now().as_second() - common.stopped_at.as_second() - 1);
        let fixtures: BTreeMap<_, Fixture> =
            files.iter().map(|&(namespace, file)| (namespace, read(file, shift))).collect();
        let folder = tempfile::tempdir().unwrap();
        restore_database(&folder.path().join("history.db"), shift);

        let put_all = |cluster: &str| {
            let objects = fixtures.values().filter_map(|it| it.objects.get(cluster)).flatten();
            sandbox().put_in_etcd(cluster, &Vec::from_iter(objects.cloned())).unwrap();
        };
        // A garbage collector remembers the owners that the last restore had, and has seen go. It would delete what they own now.
        let hub = sandbox().cluster(HUB).unwrap();
        hub.kill();
        sandbox().put_in_etcd(HUB, std::slice::from_ref(&common.key)).unwrap();
        put_all(HUB);
        block_on(hub.restart()).unwrap();
        if fixtures.values().any(|it| BOTH.iter().any(|name| it.objects.contains_key(*name))) {
            gateway::install_kinds(EARLY);
            block_on(member(LATE).break_pods("forced:v1", INCUMBENT_FAULT)).unwrap();
            // A controller manager that saw a ReplicaSet before its pods would make more of them.
            for name in BOTH {
                member(name).kill();
                put_all(name);
            }
            block_on(futures::future::try_join_all(BOTH.map(|name| member(name).restart()))).unwrap();
        }
        let apps =
            fixtures.keys().map(|&namespace| (namespace, App::watch(namespace.into(), None))).collect();
        let address = format!("127.0.0.1:{}", free_port().unwrap());
        Self { gateway: None, apps, fixtures, address, fleet, folder }
    }

    pub fn app(&self, namespace: &str) -> &App {
        &self.apps[namespace]
    }

    pub fn database_url(&self) -> String {
        url_of(&self.folder.path().join("history.db"))
    }

    /// Starts today's controller on the restored database.
    pub fn start_controller(&self) {
        self.fleet.start_controller(&["--database-url", &self.database_url(), "--listen", &self.address]);
    }
}

impl Drop for Released {
    /// Deleting a namespace through the API takes so long that it could remove the next restore's objects.
    fn drop(&mut self) {
        self.fleet.stop_controller();
        self.gateway.take();
        if thread::panicking() {
            // Each prints its objects as it is dropped.
            self.apps.clear();
        }
        self.apps.values().for_each(|app| app.require_endpoints(&BOTH, 0));
        [HUB, EARLY, LATE]
            .iter()
            .for_each(|cluster| sandbox().remove_from_etcd(cluster, &NAMESPACES).unwrap());
        // A bundle is named after its Release's UID, which the next restore has too.
        for secret in hub().list(Kind::Secret) {
            if NAMESPACES.iter().any(|it| secret["metadata"]["labels"]["baton.dev/namespace"] == *it) {
                hub().delete(Kind::Secret, name_of(&secret));
            }
        }
    }
}

/// A new application in one of [`NAMESPACES`], for making the fixtures.
pub fn new_app(_fleet: &Exclusive, namespace: &str) -> App {
    hub().create(Kind::Namespace, json!({"metadata": {"name": namespace}}));
    App::watch(namespace.into(), None)
}

pub fn path_of(file: &str) -> PathBuf {
    Path::new(FIXTURES).join(file)
}

pub fn url_of(database: &Path) -> String {
    format!("sqlite:{}?mode=rwc", database.display())
}

/// The times inside records and ledgers are moved too.
fn read<T: DeserializeOwned>(file: &str, shift: SignedDuration) -> T {
    let text = fs::read_to_string(path_of(&format!("{file}.yaml"))).unwrap();
    let time = Regex::new(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d").unwrap();
    let moved = |found: &Captures| (found[0].parse::<DateTime>().unwrap() + shift).to_string();
    serde_saphyr::from_str(&time.replace_all(&text, moved)).unwrap()
}

fn restore_database(path: &Path, shift: SignedDuration) {
    fs::write(path, fs::read(path_of("history.db")).unwrap()).unwrap();
    block_on(async {
        let mut database = SqliteConnection::connect(&url_of(path)).await?;
        let update = sqlx::query("UPDATE history SET time = time + $1").bind(shift.as_secs() * 1_000_000);
        update.execute(&mut database).await?;
        database.close().await
    })
    .unwrap();
}
