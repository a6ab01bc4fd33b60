//! kubectl's flags for finding a cluster.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use baton_controller::runtime;
use baton_controller::runtime::proxy::{self, LoadError};
use kube::Config;
use kube::config::Kubeconfig;

use super::output::Terminal;
use crate::hub::{HubClient, check_name};
use crate::view::shell_word;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The namespace [default: the context's]
    #[arg(long, short, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
}

impl Connection {
    pub fn kubeconfig(&self) -> Result<Kubeconfig> {
        // The parser's own words could quote a credential.
        let read = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        read.ok().context("the kubeconfig is missing or cannot be read: set KUBECONFIG or --kubeconfig, and check it with kubectl config view")
    }

    pub async fn config(&self) -> Result<Config> {
        if self.kubeconfig.is_some() || self.context.is_some() {
            return Ok(proxy::load(self.kubeconfig()?, self.context.clone()).await?);
        }
        match proxy::load(self.kubeconfig().unwrap_or_default(), None).await {
            Err(LoadError::Kubeconfig(_)) => {
                Config::incluster().ok().context("cannot find the hub; set KUBECONFIG, or run in a pod")
            }
            loaded => Ok(loaded?),
        }
    }

    pub async fn open(&self) -> Result<HubClient> {
        let mut config = self.config().await?;
        config.default_retry = false;
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        check_name(&namespace)?;
        Ok(HubClient {
            client: runtime::client(config)?,
            namespace,
            flags: self.flags(),
            dialog: Arc::new(Terminal),
        })
    }

    /// What another command needs, to reach the same cluster.
    pub fn flags(&self) -> String {
        let context = self.context.iter().map(|it| format!(" --context {}", shell_word(it)));
        let kubeconfig =
            self.kubeconfig.iter().map(|it| format!(" --kubeconfig {}", shell_word(&it.to_string_lossy())));
        context.chain(kubeconfig).collect()
    }
}
