//! The stand-in's nodes, and which of them a pod goes to.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::PostParams;
use kube::{Api, Client};
use serde_json::{from_value, json};

/// The first takes every pod that names no node. The others are there for DaemonSets.
const NAMES: [&str; 4] = ["sandbox", "sandbox-2", "sandbox-3", "sandbox-4"];

pub async fn create(client: Client) -> anyhow::Result<()> {
    let nodes = Api::<Node>::all(client);
    for name in NAMES {
        // Charts commonly select by `kubernetes.io/os`.
        let labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"});
        let node = from_value(json!({
            "metadata": {"name": name, "labels": labels},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        }))?;
        nodes.create(&PostParams::default(), &node).await?;
    }
    Ok(())
}

pub fn choose(pod: &Pod) -> &str {
    named_by_affinity(pod).unwrap_or(NAMES[0])
}

/// This is how a DaemonSet's controller says which node a pod is for.
fn named_by_affinity(pod: &Pod) -> Option<&str> {
    let affinity = pod.spec.as_ref()?.affinity.as_ref()?.node_affinity.as_ref()?;
    let terms = &affinity.required_during_scheduling_ignored_during_execution.as_ref()?.node_selector_terms;
    let mut fields = terms.iter().flat_map(|term| term.match_fields.iter().flatten());
    let name = fields.find(|it| it.key == "metadata.name" && it.operator == "In")?;
    Some(name.values.as_ref()?.first()?)
}
