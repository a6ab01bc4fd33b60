//! From what a Cluster says about how to reach it, to a client.

use std::sync::Arc;
use std::time::Duration;

use kube::{Client, Config};

use super::{Fault, Reason, kubeconfig};
use crate::runtime::{Repeat, WriteFence};

const CREDENTIALS_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Clone, PartialEq)]
pub enum Access {
    /// The member is the hub itself.
    Hub,
    Kubeconfig(Arc<[u8]>),
    MissingConfig(Fault),
}

#[derive(Clone)]
pub struct Connector {
    pub hub: Config,
    pub fence: Arc<WriteFence>,
    pub allow_exec: bool,
}

impl Connector {
    pub(super) async fn connect(&self, access: &Access) -> Result<Client, Fault> {
        let config = match access {
            Access::Hub => self.hub.clone(),
            Access::Kubeconfig(bytes) => kubeconfig::parse(bytes, self.allow_exec).await?,
            Access::MissingConfig(fault) => return Err(fault.clone()),
        };
        // Building a client runs the kubeconfig's command, if it has one, and blocks on it.
        let fence = self.fence.clone();
        match tokio::time::timeout(
            CREDENTIALS_DEADLINE,
            tokio::task::spawn_blocking(move || fence.client(config, Repeat::Reads)),
        )
        .await
        {
            Ok(Ok(Ok(client))) => Ok(client),
            Ok(Ok(Err(error @ kube::Error::Auth(_)))) => Err(Fault::of_call(&error)),
            Ok(_) => Err(Fault::bad_kubeconfig("the kubeconfig's certificates, key or proxy cannot be used")),
            Err(_) => {
                Err(Fault::new(Reason::Timeout, "the kubeconfig's command for credentials does not end"))
            }
        }
    }
}
