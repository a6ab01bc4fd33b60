//! Why a member cannot be reached.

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

    pub fn of_call(error: &kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::of_status(status),
            // Its text can hold a credential plugin's output.
            kube::Error::Auth(_) => Self::bad_kubeconfig("the kubeconfig's credentials cannot be obtained"),
            other => Self::new(Reason::Unreachable, explain(other)),
        }
    }

    /// Whether it is about the credentials, so that asking again would not help.
    pub(super) fn is_refusal(&self) -> bool {
        matches!(self.reason, Reason::Unauthorized | Reason::Forbidden | Reason::BadKubeconfig)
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
