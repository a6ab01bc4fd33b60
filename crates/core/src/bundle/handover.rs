//! `baton.dev/hand-to` on a shared object.

use baton_api::keys;
use serde_json::{Value, json};

use super::{Bundle, Invalid, Shared};
use crate::model::Provides;

impl Shared {
    /// The application that may take it.
    pub fn handed_to(&self) -> Option<&str> {
        self.manifest["metadata"]["annotations"][keys::HAND_TO].as_str()
    }

    pub fn without_hand_to(&self) -> Self {
        let mut manifest = self.manifest.clone();
        manifest["metadata"]["annotations"].as_object_mut().map(|it| it.remove(keys::HAND_TO));
        self.adapted(manifest)
    }

    /// Whether a Service sends each port to the same target port as this other form of it.
    pub fn can_serve_pods_of(&self, other: &Value) -> bool {
        let ports = |spec: &Value| Provides::of_service(&json!({"ports": spec["ports"]}), true);
        self.provides.is_routed() && ports(&other["spec"]).includes(&ports(&self.manifest["spec"]))
    }
}

impl Bundle {
    pub(super) fn check_handovers(&self, is_incremental: bool) -> Result<(), Invalid> {
        for (object, other) in self.shared.iter().filter_map(|it| Some((it, it.handed_to()?))) {
            let is_name = other.chars().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-');
            if !is_name || other.is_empty() || other.len() > 48 {
                return Err(Invalid::BadHandTo(object.id.clone()));
            } else if is_incremental && object.workload_kind().is_some() {
                return Err(Invalid::HandedWorkload(object.id.clone()));
            }
        }
        Ok(())
    }
}
