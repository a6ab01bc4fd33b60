use std::fmt;

use baton_api::WorkloadKind;
use serde::{Deserialize, Serialize};

use super::{ADOPTED, ObjectId, fit_label};

/// One release's version of a workload. Releases that have the same revision share its pods.
///
/// Say v1 ships `cart`, v2 changes its Reload config, and v3 changes neither. In v3's version, `owner` is v1 and
/// `config_owner` is v2. So the Deployment is `v1-cart`, and its pods have `baton.dev/config-release: v2`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadRef {
    #[serde(default, skip_serializing_if = "WorkloadKind::is_deployment")]
    pub kind: WorkloadKind,
    /// Its name in the manifests, shortened to fit a label.
    pub name: String,
    /// The release whose bundle has its manifest.
    pub release: String,
    /// The release that brought its revision. This is the `baton.dev/release` of its pods.
    pub owner: String,
    /// The release that brought its Reload config.
    pub config_owner: String,
}

pub fn deployment_name(release: &str, workload: &str) -> String {
    if release == ADOPTED { workload.into() } else { fit_label(&format!("{release}-{workload}")) }
}

impl WorkloadRef {
    /// A version that owes nothing to an earlier release.
    pub fn own(kind: WorkloadKind, name: &str, release: &str) -> Self {
        Self {
            kind,
            name: name.into(),
            release: release.into(),
            owner: release.into(),
            config_owner: release.into(),
        }
    }

    /// The object in a member. Each revision has its own Deployment, and all have one StatefulSet or DaemonSet.
    pub fn object(&self) -> ObjectId {
        let name = if self.kind.is_deployment() {
            deployment_name(&self.owner, &self.name)
        } else {
            self.name.clone()
        };
        ObjectId::workload(self.kind, &name)
    }
}

impl fmt::Display for WorkloadRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.kind.is_deployment() {
            write!(f, "{} ", self.kind)?;
        }
        write!(f, "{} from {}", self.name, self.release)
    }
}
