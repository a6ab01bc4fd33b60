//! The objects of the workload, and what the benchmark reads of them.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::mirror::Mirror;

#[derive(Clone, Copy)]
pub struct Kind(&'static str, &'static str, &'static str);

pub const APPLICATION: Kind = Kind("baton.dev", "v1alpha1", "Application");
pub const BUDGET: Kind = Kind("baton.dev", "v1alpha1", "RolloutBudget");
pub const CLUSTER: Kind = Kind("baton.dev", "v1alpha1", "Cluster");
pub const CONFIG_MAP: Kind = Kind("", "v1", "ConfigMap");
pub const DEPLOYMENT: Kind = Kind("apps", "v1", "Deployment");
pub const LEASE: Kind = Kind("coordination.k8s.io", "v1", "Lease");
pub const NAMESPACE: Kind = Kind("", "v1", "Namespace");
pub const POD: Kind = Kind("", "v1", "Pod");
pub const RELEASE: Kind = Kind("baton.dev", "v1alpha1", "Release");
pub const REPLICA_SET: Kind = Kind("apps", "v1", "ReplicaSet");
pub const SECRET: Kind = Kind("", "v1", "Secret");
pub const SERVICE: Kind = Kind("", "v1", "Service");
pub const SLICE: Kind = Kind("discovery.k8s.io", "v1", "EndpointSlice");

/// The contender's percent of capacity at each step.
pub const STEPS: [u32; 3] = [1, 50, 100];

impl Kind {
    /// An empty namespace means every one, or none.
    pub fn api(self, client: &Client, namespace: &str) -> Api<DynamicObject> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(self.0, self.1, self.2));
        match namespace {
            "" => Api::all_with(client.clone(), &resource),
            _ => Api::namespaced_with(client.clone(), namespace, &resource),
        }
    }

    pub fn named(self, name: &str, mut object: Value) -> Value {
        object["apiVersion"] = format!("{}/{}", self.0, self.1).trim_start_matches('/').into();
        (object["kind"], object["metadata"]["name"]) = (self.2.into(), name.into());
        object
    }

    pub async fn create(self, client: &Client, namespace: &str, name: &str, object: Value) -> Result<()> {
        let object = serde_json::from_value(self.named(name, object))?;
        Ok(self.api(client, namespace).create(&Default::default(), &object).await.map(drop)?)
    }

    pub async fn patch(self, client: &Client, namespace: &str, name: &str, patch: Value) -> Result<()> {
        Ok(self
            .api(client, namespace)
            .patch(name, &Default::default(), &Patch::Merge(patch))
            .await
            .map(drop)?)
    }
}

/// Does the work for each item, a few at a time.
pub async fn for_each<T, F: Future<Output = Result<()>>>(
    items: impl IntoIterator<Item = T>,
    work: impl FnMut(T) -> F,
) -> Result<()> {
    futures::stream::iter(items).map(work).buffer_unordered(8).try_collect().await
}

pub fn deployment(version: u32, replicas: u32, labels: Value) -> Value {
    let container =
        json!({"name": "web", "image": format!("shop:v{version}"), "ports": [{"containerPort": 8080}]});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    json!({"spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}})
}

pub fn service(selector: Value) -> Value {
    json!({"spec": {"selector": selector, "ports": [{"port": 80, "targetPort": 8080}]}})
}

/// A Release's spec, less its application, with the last `steps` of the three.
pub fn template(version: u32, replicas: u32, steps: usize) -> Value {
    let sides = |incumbent: u32, contender: u32| json!({"incumbent": incumbent, "contender": contender});
    let all = [
        json!({"name": "staging", "capacity": sides(100, STEPS[0]), "traffic": sides(100, 0)}),
        json!({"name": "half", "capacity": sides(50, STEPS[1]), "traffic": sides(50, 50)}),
        json!({"name": "full", "capacity": sides(0, STEPS[2]), "traffic": sides(0, 100)}),
    ];
    let labels = json!({"app": "shop"});
    let manifests = [
        DEPLOYMENT.named("web", deployment(version, replicas, labels.clone())),
        SERVICE.named("shop", service(labels)),
    ];
    json!({"manifests": manifests, "strategy": {"drain": "0s", "steps": all[all.len() - steps..]}})
}

pub fn release(version: u32, replicas: u32, steps: usize) -> Value {
    let mut spec = template(version, replicas, steps);
    spec["application"] = "shop".into();
    json!({"spec": spec})
}

pub fn forced_release(version: u32) -> Value {
    let mut release = release(version, 2, 1);
    release["metadata"]["annotations"] = json!({"baton.dev/force-continue": "an outage"});
    release
}

/// Creates a Release, and advances it as soon as each of the three steps is achieved, until it is complete.
pub async fn roll(
    hub: &Client,
    releases: &Mirror<Progress>,
    namespace: &str,
    name: &str,
    release: Value,
) -> Result<()> {
    RELEASE.create(hub, namespace, name, release).await?;
    for step in 1..STEPS.len() as u64 {
        releases.until(namespace, |all| all.get(name)?.achieved.filter(|it| it + 1 == step)).await?;
        RELEASE.patch(hub, namespace, name, json!({"spec": {"targetStep": step}})).await?;
    }
    releases.until_complete(namespace, name).await
}

/// Gives the Application `shop` a template of one step, and waits for its Release.
pub async fn ship(
    hub: &Client,
    releases: &Mirror<Progress>,
    namespace: &str,
    version: u32,
    template: Value,
) -> Result<()> {
    let application = json!({"spec": {"settle": "0s", "template": template}});
    if version == 1 {
        NAMESPACE.create(hub, "", namespace, json!({})).await?;
        APPLICATION.create(hub, namespace, "shop", application).await?;
    } else {
        APPLICATION.patch(hub, namespace, "shop", application).await?;
    }
    releases.until_complete(namespace, &format!("shop-{version}")).await
}

impl Mirror<Progress> {
    pub async fn until_complete(&self, namespace: &str, name: &str) -> Result<()> {
        self.until_true(namespace, |all| all.get(name).is_some_and(|it| it.is_complete)).await
    }
}

pub struct Progress {
    pub achieved: Option<u64>,
    pub is_complete: bool,
    /// By its record, which is written before any member is told.
    pub is_rolling: bool,
}

pub fn progress(release: &DynamicObject) -> Option<Progress> {
    let record = release.metadata.annotations.as_ref().and_then(|all| all.get("baton.dev/record"));
    let record: Value = record.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let status = &release.data["status"];
    Some(Progress {
        achieved: status["achievedStep"]["index"].as_u64(),
        is_complete: status["phase"] == "Complete",
        is_rolling: record["state"] == "Rolling",
    })
}

/// The names of a slice's ready pods.
pub fn ready_endpoints(slice: &DynamicObject) -> Option<BTreeSet<String>> {
    let ready = slice.data["endpoints"].as_array()?.iter().filter(|it| it["conditions"]["ready"] == true);
    ready.map(|endpoint| Some(endpoint["targetRef"]["name"].as_str()?.to_owned())).collect()
}
