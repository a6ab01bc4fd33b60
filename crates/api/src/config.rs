use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A ConfigMap or Secret on the hub that ships with the release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("!(has(self.restart) && self.restart && has(self.mode) && self.mode == 'Pinned')")
    .message("restart is for Live config: a change of Pinned config always brings new pods").field_path(".restart"))]
#[x_kube(validation = Rule::new("!(has(self.restart) && self.restart && has(self.mode) && self.mode == 'Reload')")
    .message("restart is for Live config: Reload config changes with no restart, and Pinned config with one").field_path(".restart"))]
pub struct ConfigEntry {
    /// ConfigMap or Secret.
    pub kind: ConfigKind,
    /// Its name on the hub, which is also the name that the manifests refer to.
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
    /// Another namespace of the hub. The object must list this one in baton.dev/share-with.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub namespace: Option<String>,
    /// Pinned ships and rolls back with the code. Live follows its source, with no canary. Reload gives
    /// running pods a ConfigMap's new files, by the steps of an Incremental strategy. Default: the object's
    /// baton.dev/config-mode; else Live for pull Secrets, TLS Secrets and what no pod refers to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<ConfigMode>,
    /// True makes the entry Live, and has an Application roll new pods when it changes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restart: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ConfigKind {
    ConfigMap,
    Secret,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ConfigMode {
    Pinned,
    Live,
    Reload,
}
