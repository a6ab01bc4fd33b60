//! The parts of `deploy/` that the program itself applies or removes.

use std::time::Duration;

use anyhow::{Context, Result};
use baton_api as api;
use baton_api::SYSTEM_NAMESPACE;
use baton_core::model::{ObjectId, yaml};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::rbac::v1::PolicyRule;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::runtime::wait::await_condition;
use kube::runtime::wait::conditions::is_crd_established;
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::runtime::{deadline, explain, explain_about, is_outdated};

const NAMESPACE: &str = include_str!("../../../deploy/base/namespace.yaml");
/// The roles and the policy: all of the hub's that is not the controller's own pod.
const HUB: [&str; 3] = [
    include_str!("../../../deploy/base/controller-roles.yaml"),
    include_str!("../../../deploy/base/people-roles.yaml"),
    include_str!("../../../deploy/base/policy.yaml"),
];
const CONTROLLER: &str = include_str!("../../../deploy/base/controller.yaml");
const MEMBER_ROLES: &str = include_str!("../../../deploy/member/roles/roles.yaml");
const HUB_AS_MEMBER: &str = include_str!("../../../deploy/components/hub-as-member/binding.yaml");
pub const CANARY: &str = include_str!("../../../deploy/strategies/canary.yaml");
const STRATEGIES: [&str; 3] = [
    include_str!("../../../deploy/strategies/blue-green.yaml"),
    CANARY,
    include_str!("../../../deploy/strategies/waves.yaml"),
];
const MEMBER: [&str; 3] = [NAMESPACE, MEMBER_ROLES, include_str!("../../../deploy/member/account.yaml")];
pub const FIELD_MANAGER: &str = "baton-install";
const MEMBER_TOKEN: &str = "baton-member-token";

fn objects(files: &[&str]) -> Vec<Value> {
    files
        .iter()
        .flat_map(|file| yaml::objects(file.as_bytes()).expect("the files of deploy/ are YAML"))
        .collect()
}

/// What Baton's account may do in a member that has just joined.
pub fn member_rules() -> Vec<PolicyRule> {
    let rules = objects(&MEMBER).into_iter().map(|it| serde_json::from_value(it["rules"].clone()));
    rules.flat_map(|rules: Result<Vec<_>, _>| rules.unwrap_or_default()).collect()
}

fn api_of(client: &Client, object: &Value) -> Result<(Api<DynamicObject>, ObjectId)> {
    let id = ObjectId::of(object).context("an object has no name")?;
    let version = object["apiVersion"].as_str().and_then(|it| it.rsplit('/').next()).unwrap_or_default();
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(&id.group, version, &id.kind));
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => Ok((Api::namespaced_with(client.clone(), namespace, &kind), id)),
        None => Ok((Api::all_with(client.clone(), &kind), id)),
    }
}

async fn apply(client: &Client, object: &Value, params: &PatchParams) -> Result<kube::Result<()>> {
    let (api, id) = api_of(client, object)?;
    Ok(deadline(api.patch(&id.name, params, &Patch::Apply(object))).await.map(drop))
}

fn failed_write(object: &Value, error: &kube::Error) -> anyhow::Error {
    match ObjectId::of(object) {
        Some(id) => anyhow::anyhow!("cannot write {id}: {}", explain_about(&id, error)),
        None => anyhow::anyhow!(explain(error)),
    }
}

pub async fn apply_all(client: &Client, objects: &[Value]) -> Result<()> {
    for object in objects {
        let applied = apply(client, object, &PatchParams::apply(FIELD_MANAGER).force()).await?;
        applied.map_err(|error| failed_write(object, &error))?;
    }
    Ok(())
}

/// What the API server says, if someone else has set a field of the object to another value. Nothing is written.
pub async fn conflict(client: &Client, object: &Value) -> Result<Option<String>> {
    let applied = apply(client, object, &PatchParams::apply(FIELD_MANAGER).dry_run()).await?;
    Ok(applied.err().filter(is_outdated).map(|error| explain(&error)))
}

/// All that goes on the hub, in the stages in which it is applied.
pub struct Installation {
    pub kinds: Vec<Value>,
    /// The namespace, the roles and the policy.
    pub access: Vec<Value>,
    pub strategies: Vec<Value>,
    /// Its Deployment comes first.
    pub controller: Vec<Value>,
}

impl Installation {
    pub fn new(is_own_member: bool) -> Self {
        let membership = if is_own_member { &[MEMBER_ROLES, HUB_AS_MEMBER][..] } else { &[] };
        Self {
            kinds: api::crds().iter().map(|crd| json!(crd)).collect(),
            access: objects(&[&[NAMESPACE][..], &HUB, membership].concat()),
            strategies: objects(&STRATEGIES),
            controller: objects(&[CONTROLLER]),
        }
    }

    /// The controller's image.
    pub fn image(&mut self) -> &mut Value {
        &mut self.controller[0]["spec"]["template"]["spec"]["containers"][0]["image"]
    }

    /// Returns once the kinds are served.
    pub async fn apply_kinds(&self, client: &Client) -> Result<()> {
        let establish = async |crd: &Value| {
            apply_all(client, std::slice::from_ref(crd)).await?;
            let name = crd["metadata"]["name"].as_str().unwrap_or_default();
            let served = await_condition(
                Api::<CustomResourceDefinition>::all(client.clone()),
                name,
                is_crd_established(),
            );
            let outcome = tokio::time::timeout(Duration::from_secs(60), served).await;
            outcome.with_context(|| format!("waiting for {name} to be served"))??;
            anyhow::Ok(())
        };
        try_join_all(self.kinds.iter().map(establish)).await.map(drop)
    }
}

/// `endpoint` is a kubeconfig's `cluster`, and `cluster` the Cluster's metadata and spec.
pub async fn join(hub: &Client, member: &Client, endpoint: Value, mut cluster: Value) -> Result<()> {
    apply_all(member, &objects(&MEMBER)).await?;
    let secrets = Api::<Secret>::namespaced(member.clone(), SYSTEM_NAMESPACE);
    let token = async {
        loop {
            match deadline(secrets.get(MEMBER_TOKEN)).await?.data.and_then(|mut data| data.remove("token")) {
                Some(token) => return anyhow::Ok(String::from_utf8(token.0)?),
                None => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    };
    let token = tokio::time::timeout(Duration::from_secs(30), token)
        .await
        .context("the member has issued no token for Baton's account")??;
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "member",
        "clusters": [{"name": "member", "cluster": endpoint}],
        "users": [{"name": "baton", "user": {"token": token}}],
        "contexts": [{"name": "member", "context": {"cluster": "member", "user": "baton"}}],
    });
    let metadata = json!({"name": cluster["spec"]["kubeconfigSecret"], "namespace": SYSTEM_NAMESPACE});
    let data = json!({"kubeconfig": k8s_openapi::ByteString(serde_saphyr::to_string(&kubeconfig)?.into())});
    (cluster["apiVersion"], cluster["kind"]) = ("baton.dev/v1alpha1".into(), "Cluster".into());
    apply_all(
        hub,
        &[json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}), cluster],
    )
    .await
}

pub async fn remove_from_hub(hub: &Client) -> Result<()> {
    let own_membership = objects(&[HUB_AS_MEMBER]);
    for object in api::crds().iter().map(|crd| json!(crd)).chain(objects(&HUB)).chain(own_membership) {
        let (api, id) = api_of(hub, &object)?;
        deadline(api.delete_opt(&id.name, &DeleteParams::background())).await?;
    }
    Ok(())
}
