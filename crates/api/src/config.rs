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
    /// The kind of the object on the hub.
    pub kind: ConfigKind,
    /// The object's name on the hub. The manifests refer to it by the same name.
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
    /// The hub namespace to read the object from. An object in another namespace must list this one in its
    /// baton.dev/share-with annotation. Default: the Release's own namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub namespace: Option<String>,
    /// How a change reaches the pods. Pinned config is an immutable copy that ships and rolls back with the
    /// code. Live config follows its source at once, with no canary. Reload gives running pods a ConfigMap's
    /// new files, by the steps of an Incremental strategy. Default: the object's baton.dev/config-mode
    /// annotation. Without that, pull Secrets, TLS Secrets and objects that no pod refers to are Live, and
    /// the rest are Pinned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<ConfigMode>,
    /// If true, the object is Live, and an Application makes a Release with new pods whenever it changes. It
    /// cannot be combined with the mode Pinned or Reload. Default: false.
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
