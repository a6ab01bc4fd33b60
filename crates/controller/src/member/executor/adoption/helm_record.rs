//! Keeps `helm uninstall` away from what was adopted.
//!
//! Helm deletes what its own record of the release lists, whatever the live objects say. So those
//! objects and the hooks are taken out of the record, and kept in it under a field that Helm ignores.

use std::collections::BTreeSet;
use std::io::Read;

use baton_core::bundle::gzip;
use baton_core::model::{ObjectId, yaml};
use baton_core::plan::moves::Failure;
use flate2::read::GzDecoder;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::{ListParams, Patch};
use serde_json::{Value, json};

use crate::member::executor::{Executor, MoveError};
use crate::runtime::{deadline, patch_params};

const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const KEY: &str = "release";
const STASH: &str = "adoptedByBaton";
const MOST_EXPANDED: u64 = 64 << 20;
const SEPARATOR: &str = "\n---";

impl Executor<'_> {
    /// Gives the objects as Helm last wrote them.
    pub(super) async fn hide_from_helm(&self) -> Result<Vec<Value>, MoveError> {
        let is_batons = |id: &ObjectId| {
            let mut bundles = self.artifacts.bundles.values();
            bundles.any(|bundle| bundle.original(id).is_some() || bundle.needs().any(|need| need.id == *id))
        };
        let hide = |record: &mut Value| {
            let manifest = record["manifest"].as_str().unwrap_or_default().to_owned();
            let others = manifest.split(SEPARATOR).filter(|document| {
                yaml::objects(document.as_bytes())
                    .is_ok_and(|all| !all.iter().filter_map(ObjectId::of).any(|id| is_batons(&id)))
            });
            let others = Vec::from_iter(others).join(SEPARATOR);
            if record[STASH].is_null() {
                record[STASH] = json!({"manifest": manifest, "hooks": record["hooks"].take()});
            }
            record["manifest"] = others.into();
        };
        let records = self.edit_helm_records(&hide).await?;
        let manifests = records.iter().filter_map(|record| record[STASH]["manifest"].as_str());
        Ok(manifests.flat_map(|text| yaml::objects(text.as_bytes()).unwrap_or_default()).collect())
    }

    pub(super) async fn show_to_helm(&self) -> Result<(), MoveError> {
        self.edit_helm_records(&|record| {
            if let Some(mut stash) = record.as_object_mut().and_then(|fields| fields.remove(STASH)) {
                (record["manifest"], record["hooks"]) = (stash["manifest"].take(), stash["hooks"].take());
            }
        })
        .await
        .map(drop)
    }

    /// Edits the last revision, which is the one that `helm uninstall` reads, of each Helm release in the snapshot.
    async fn edit_helm_records(&self, edit: &(dyn Fn(&mut Value) + Sync)) -> Result<Vec<Value>, MoveError> {
        let snapshot = self.snapshot()?;
        let manifests = snapshot
            .workloads
            .iter()
            .map(|it| &it.manifest)
            .chain(snapshot.shared.iter().map(|it| &it.manifest));
        let releases: BTreeSet<_> =
            manifests.filter_map(|it| it["metadata"]["annotations"][RELEASE_NAME].as_str()).collect();
        if releases.is_empty() {
            return Ok(Vec::new());
        }
        let api = self.api::<Secret>();
        let revisions = deadline(api.list_metadata(&ListParams::default().labels("owner=helm"))).await?.items;
        let mut records = Vec::new();
        for release in releases {
            let own =
                revisions.iter().filter(|it| it.labels().get("name").is_some_and(|name| name == release));
            let Some(last) =
                own.max_by_key(|it| it.labels().get("version").and_then(|it| it.parse::<u64>().ok()))
            else {
                continue;
            };
            let id = ObjectId::core("Secret", &last.name_any());
            let secret = deadline(api.get(&id.name)).await.map_err(|error| MoveError::about(&id, error))?;
            let before = decode(&secret)
                .ok_or_else(|| Failure::Refused(format!("{id} is not a Helm release that Baton can read")))?;
            let mut record = before.clone();
            edit(&mut record);
            if record != before {
                let patch = json!({"metadata": {"resourceVersion": secret.resource_version()}, "stringData": {KEY: encode(&record)}});
                let written = deadline(api.patch(&id.name, &patch_params(), &Patch::Merge(patch))).await;
                written.map_err(|error| MoveError::about(&id, error))?;
            }
            records.push(record);
        }
        Ok(records)
    }
}

/// Helm stores JSON, gzipped, in base64.
fn decode(secret: &Secret) -> Option<Value> {
    let text = str::from_utf8(&secret.data.as_ref()?.get(KEY)?.0).ok()?;
    let gzipped: ByteString = serde_json::from_value(text.into()).ok()?;
    let json = std::io::BufReader::new(GzDecoder::new(&gzipped.0[..]).take(MOST_EXPANDED));
    serde_json::from_reader(json).ok().filter(Value::is_object)
}

fn encode(record: &Value) -> ByteString {
    ByteString(gzip(record.to_string().as_bytes()))
}
