//! What a person does on the hub, with their own rights. The commands and the dashboard share it, and so
//! ask the same questions and leave the same signature.

mod announce;
pub mod diff;
mod edit;
pub mod emergency;
mod force;
mod names;
pub mod steer;

use std::sync::Arc;

use anyhow::Result;
use baton_api::{Application, Cluster, Release};
use baton_controller::runtime;
use kube::{Api, Client};

pub use self::force::{Force, force};
pub use self::names::{Kind, check_name, split_kind};

/// The hub, a namespace in it, and the person who gives commands there.
pub struct HubClient {
    pub client: Client,
    pub namespace: String,
    /// The flags that a suggested command needs, to reach the same hub.
    pub flags: String,
    pub dialog: Arc<dyn Dialog>,
}

/// How a command speaks to the person who gave it.
pub trait Dialog: Send + Sync {
    fn tell(&self, lines: Vec<String>) -> Result<()>;

    /// Fails unless the answer is yes. A command writes nothing before it has asked.
    fn confirm(&self, question: &str) -> Result<()>;

    /// Whether the Release is as the person saw it, if they did before the command began.
    fn is_as_seen(&self, _release: &Release) -> bool {
        true
    }
}

impl HubClient {
    pub fn releases(&self) -> Api<Release> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub fn clusters(&self) -> Api<Cluster> {
        Api::all(self.client.clone())
    }

    pub fn applications(&self) -> Api<Application> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }
}

pub fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) if status.message.starts_with("404 page") => {
            "this cluster does not have Baton's kinds: is it the hub?".into()
        }
        kube::Error::Api(_) => runtime::explain(error),
        _ => format!("cannot reach the cluster: {}", runtime::explain(error)),
    }
}

/// Where the wrong cluster may be the cause, it ends in the command that names the one that was asked.
pub fn explain_and_advise(error: &kube::Error, flags: &str) -> String {
    match error {
        kube::Error::Api(status) if status.code != 401 && !status.message.starts_with("404 page") => {
            explain(error)
        }
        _ => format!("{}\nTo see which cluster that is: kubectl config view --minify{flags}", explain(error)),
    }
}
