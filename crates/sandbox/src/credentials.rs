//! A cluster's keys and token, and the kubeconfigs that carry them.

use std::fs;
use std::net::SocketAddrV4;
use std::path::Path;

use anyhow::Result;
use k8s_openapi::ByteString;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use rcgen::KeyPair;
use serde_json::json;

/// The Service `kubernetes`, which is where a pod finds its API server.
const IN_CLUSTER_ADDRESS: &str = "10.96.0.1";

/// How to reach one cluster as its administrator.
pub struct Access {
    pub name: String,
    pub address: SocketAddrV4,
    certificate: String,
    token: String,
}

impl Access {
    /// Makes fresh keys and a token, and writes the API server's copies into `dir`.
    pub fn generate(name: String, address: SocketAddrV4, dir: &Path) -> Result<Self> {
        let serving =
            rcgen::generate_simple_self_signed([address.ip().to_string(), IN_CLUSTER_ADDRESS.into()])?;
        let service_accounts = KeyPair::generate()?;
        let token = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
        let certificate = serving.cert.pem();

        fs::create_dir_all(dir)?;
        fs::write(dir.join("serving.crt"), &certificate)?;
        fs::write(dir.join("serving.key"), serving.signing_key.serialize_pem())?;
        fs::write(dir.join("service-accounts.key"), service_accounts.serialize_pem())?;
        fs::write(dir.join("service-accounts.pub"), service_accounts.public_key_pem())?;
        fs::write(dir.join("tokens.csv"), format!("{token},admin,admin,system:masters\n"))?;

        let access = Self { name, address, certificate, token };
        fs::write(dir.join("kubeconfig"), kubeconfig([&access])?)?;
        Ok(access)
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self {
            name: self.name.clone(),
            address: self.address,
            certificate: self.certificate.clone(),
            token: token.into(),
        }
    }

    /// A kubeconfig's `cluster`.
    pub fn endpoint(&self) -> serde_json::Value {
        json!({
            "server": format!("https://{}", self.address),
            "certificate-authority-data": ByteString(self.certificate.clone().into_bytes()),
        })
    }

    pub async fn client(&self) -> Result<Client> {
        let kubeconfig = Kubeconfig::from_yaml(&kubeconfig([self])?)?;
        let options = KubeConfigOptions::default();
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;
        config.proxy_url = None;
        config.default_retry = false;
        Ok(Client::try_from(config)?)
    }
}

/// A kubeconfig with inline credentials and one context per cluster, of which the first is current.
pub fn kubeconfig<'a>(clusters: impl IntoIterator<Item = &'a Access>) -> Result<String> {
    let (mut servers, mut users, mut contexts) = (Vec::new(), Vec::new(), Vec::new());
    let mut current = None;
    for access @ Access { name, token, .. } in clusters {
        current.get_or_insert(name);
        servers.push(json!({"name": name, "cluster": access.endpoint()}));
        users.push(json!({"name": name, "user": {"token": token}}));
        contexts.push(json!({"name": name, "context": {"cluster": name, "user": name}}));
    }
    Ok(serde_saphyr::to_string(&json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": current,
        "clusters": servers,
        "users": users,
        "contexts": contexts,
    }))?)
}
