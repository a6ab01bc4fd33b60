//! Why a member cannot be reached.

use kube::runtime::watcher;

use crate::runtime::explain;

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub reason: Reason,
    pub message: String,
}

/// Each name is a `reason` in a Cluster's status.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
pub enum Reason {
    Unreachable,
    Timeout,
    Unauthorized,
    Forbidden,
    BadKubeconfig,
}

impl Fault {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    pub fn bad_kubeconfig(message: impl Into<String>) -> Self {
        Self::new(Reason::BadKubeconfig, message)
    }

    pub(super) fn of_call(error: &kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::of_status(status),
            // Its text can hold a credential plugin's output.
            kube::Error::Auth(_) => Self::bad_kubeconfig("the kubeconfig's credentials cannot be obtained"),
            other => Self::new(Reason::Unreachable, explain(other)),
        }
    }

    /// `None` for a watch that only fell behind, which lists again by itself.
    pub fn of_watch(error: &watcher::Error) -> Option<Self> {
        use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
        match error {
            WatchError(status) if status.code == 410 => None,
            WatchError(status) => Some(Self::of_status(status)),
            InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => {
                Some(Self::of_call(error))
            }
            other => Some(Self::new(Reason::Unreachable, other.to_string())),
        }
    }

    fn of_status(status: &kube::core::Status) -> Self {
        match status.code {
            401 => Self::new(Reason::Unauthorized, "the API server refuses the kubeconfig's credentials"),
            403 => Self::new(Reason::Forbidden, &status.message),
            code => {
                let first_line: String =
                    status.message.lines().next().unwrap_or_default().chars().take(200).collect();
                Self::new(Reason::Unreachable, format!("the API server answers {code}: {first_line}"))
            }
        }
    }
}
