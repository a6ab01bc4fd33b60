use std::fmt;

use baton_api::WorkloadKind;
use serde::{Deserialize, Serialize};

/// An object in the application's namespace, whatever its API version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectId {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    pub kind: String,
    pub name: String,
}

/// Kubernetes' own. A member's discovery catches the custom ones.
const CLUSTER_SCOPED: &[(&str, &[&str])] = &[
    ("", &["Namespace", "Node", "PersistentVolume"]),
    ("rbac.authorization.k8s.io", &["ClusterRole", "ClusterRoleBinding"]),
    ("networking.k8s.io", &["IngressClass", "IPAddress", "ServiceCIDR"]),
    ("gateway.networking.k8s.io", &["GatewayClass"]),
    (
        "storage.k8s.io",
        &["StorageClass", "CSIDriver", "CSINode", "VolumeAttachment", "VolumeAttributesClass"],
    ),
    ("resource.k8s.io", &["DeviceClass", "ResourceSlice"]),
    ("certificates.k8s.io", &["CertificateSigningRequest", "ClusterTrustBundle"]),
    ("scheduling.k8s.io", &["PriorityClass"]),
    ("node.k8s.io", &["RuntimeClass"]),
];
const CLUSTER_SCOPED_GROUPS: &[&str] = &[
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "flowcontrol.apiserver.k8s.io",
];

impl ObjectId {
    pub fn service(name: &str) -> Self {
        Self::core("Service", name)
    }

    pub fn deployment(name: &str) -> Self {
        Self::workload(WorkloadKind::Deployment, name)
    }

    pub fn workload(kind: WorkloadKind, name: &str) -> Self {
        Self { group: "apps".into(), kind: kind.to_string(), name: name.into() }
    }

    pub fn core(kind: &str, name: &str) -> Self {
        Self { group: String::new(), kind: kind.into(), name: name.into() }
    }

    pub fn is_ledger(&self) -> bool {
        self.is("", "ConfigMap") && self.name.starts_with(baton_api::keys::LEDGER_PREFIX)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    pub fn is_service(&self) -> bool {
        self.is("", "Service")
    }

    pub fn is_definition(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    pub fn is_secret(&self) -> bool {
        self.is("", "Secret")
    }

    pub fn is_cluster_scoped(&self) -> bool {
        let (group, kind) = (self.group.as_str(), self.kind.as_str());
        CLUSTER_SCOPED_GROUPS.contains(&group)
            || CLUSTER_SCOPED.iter().any(|(own, kinds)| *own == group && kinds.contains(&kind))
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}
