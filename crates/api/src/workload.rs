use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The kinds whose pods Baton rolls out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum WorkloadKind {
    #[default]
    Deployment,
    StatefulSet,
    DaemonSet,
}

impl WorkloadKind {
    pub const ALL: [Self; 3] = [Self::Deployment, Self::StatefulSet, Self::DaemonSet];

    pub fn parse(kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.to_string() == kind)
    }

    pub fn is_deployment(&self) -> bool {
        *self == Self::Deployment
    }
}

impl fmt::Display for WorkloadKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// How a workload goes from the incumbent's revision to the contender's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Way {
    Kept,
    #[default]
    SideBySide,
    InPlace,
    Reload,
}

impl Way {
    /// Whether the two sides share one number of pods, so that traffic follows the pods.
    pub fn is_in_place(self) -> bool {
        matches!(self, Self::InPlace | Self::Reload)
    }
}

impl fmt::Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Kept => "kept",
            Self::SideBySide => "side by side",
            Self::InPlace => "in place",
            Self::Reload => "in place, with no restart",
        })
    }
}
