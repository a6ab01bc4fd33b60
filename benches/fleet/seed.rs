//! Copies one application, as the controller left it, to many namespaces. The copies go straight to etcd.

use anyhow::{Context, Result};
use baton_api::Release;
use baton_core::bundle::{Bundle, nesting};
use baton_core::model::digest;
use k8s_openapi::ByteString;
use kube::Client;
use kube::api::ListParams;
use serde_json::{Value, from_value, json};

use crate::objects::{
    APPLICATION, CONFIG_MAP, DEPLOYMENT, Kind, NAMESPACE, RELEASE, REPLICA_SET, SECRET, SERVICE,
};
use crate::rig::Rig;

/// The original's namespace. No other text of its objects has this word.
pub const ORIGINAL: &str = "original";

pub struct Original {
    pub hub: Vec<Value>,
    pub member: Vec<Value>,
    /// Each with its bundle, oldest first.
    pub releases: Vec<[Value; 2]>,
}

async fn list(kind: Kind, client: &Client, namespace: &str, labels: &str) -> Result<Vec<Value>> {
    let found = kind.api(client, namespace).list(&ListParams::default().labels(labels)).await?;
    let stored = found.into_iter().map(|mut it| {
        it.metadata.resource_version = None;
        kind.named(&it.metadata.name.clone().unwrap_or_default(), json!(it))
    });
    Ok(stored.collect())
}

/// As the controller works it out. A record that names another identity is taken for a copy, and ignored.
fn identity(namespace: &str, release: &Value) -> Result<String> {
    let Release { metadata, spec, .. } = from_value(release.clone())?;
    let parts = json!([namespace, metadata.name, spec.manifests, spec.config, null, null, null]);
    Ok(nesting::digest(&parts.to_string()))
}

impl Original {
    pub async fn read(rig: &Rig) -> Result<Self> {
        let (own, labelled) = (format!("kubernetes.io/metadata.name={ORIGINAL}"), "baton.dev/application");
        let hub =
            [list(NAMESPACE, &rig.hub, "", &own).await?, list(APPLICATION, &rig.hub, ORIGINAL, "").await?]
                .concat();
        let mut member = list(NAMESPACE, &rig.members[0], "", &own).await?;
        for kind in [CONFIG_MAP, SERVICE, REPLICA_SET, DEPLOYMENT] {
            member.extend(list(kind, &rig.members[0], ORIGINAL, labelled).await?);
        }
        let bundles =
            list(SECRET, &rig.hub, "baton-system", &format!("baton.dev/namespace={ORIGINAL}")).await?;
        let mut releases = Vec::new();
        for release in list(RELEASE, &rig.hub, ORIGINAL, "").await? {
            let record: Value =
                serde_json::from_str(release["status"]["record"].as_str().unwrap_or_default())?;
            let bundle = bundles.iter().find(|it| it["metadata"]["name"] == record["release"]["bundle"]);
            releases.push((
                record["release"]["sequence"].as_i64(),
                [release, bundle.context("a bundle is missing")?.clone()],
            ));
        }
        releases.sort_by_key(|(sequence, _)| *sequence);
        Ok(Self { hub, member, releases: releases.into_iter().map(|(_, it)| it).collect() })
    }

    /// Each text that is to differ in the copy of this number, and what takes its place.
    fn replacements(&self, number: usize) -> Result<Vec<(String, String)>> {
        let (namespace, mut all) = (format!("team-{number}"), Vec::new());
        for object in self.hub.iter().chain(&self.member).chain(self.releases.iter().flatten()) {
            let uid = object["metadata"]["uid"].as_str().unwrap_or_default();
            all.push((uid.into(), format!("{number:08x}{}", &uid[8..])));
        }
        for [release, _] in &self.releases {
            all.push((identity(ORIGINAL, release)?, identity(&namespace, release)?));
        }
        let in_bundle_names = |namespace| digest(format!("{namespace}/shop"))[..16].to_owned();
        all.push((in_bundle_names(ORIGINAL), in_bundle_names(&namespace)));
        all.push((ORIGINAL.into(), namespace));
        Ok(all)
    }

    /// Puts these of its objects in the namespaces `team-0` and so on.
    pub fn copy(&self, rig: &Rig, cluster: &str, objects: &[Value], copies: usize) -> Result<()> {
        let text = json!(objects).to_string();
        for number in 0..copies {
            let text = self
                .replacements(number)?
                .iter()
                .fold(text.clone(), |text, (old, new)| text.replace(old, new));
            let mut objects: Vec<Value> = serde_json::from_str(&text)?;
            for object in &mut objects {
                if object["kind"] == "Service" {
                    let address = format!("10.96.{}.{}", 100 + number / 256, number % 256);
                    (object["spec"]["clusterIPs"], object["spec"]["clusterIP"]) =
                        (json!([address]), address.into());
                } else if object["kind"] == "Secret" {
                    let bundle =
                        Bundle::expand(&from_value::<ByteString>(object["data"]["bundle"].take())?.0)?;
                    let bundle = Bundle { namespace: format!("team-{number}"), ..bundle }.compress()?;
                    object["data"]["bundle"] = json!(ByteString(bundle));
                }
            }
            rig.sandbox.put_in_etcd(cluster, &objects)?;
        }
        Ok(())
    }
}
