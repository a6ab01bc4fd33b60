//! The hub's key for digests of Secret values.

use baton_api::SYSTEM_NAMESPACE;
use baton_core::bundle::Key;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::sync::OnceCell;

use crate::runtime::{deadline, explain, explain_redacted};

const NAME: &str = "baton-key";
/// Also the format's version.
const FIELD: &str = "v1";

pub struct DigestKey {
    secrets: Api<Secret>,
    key: OnceCell<Key>,
}

impl DigestKey {
    pub fn new(client: Client) -> Self {
        Self { secrets: Api::namespaced(client, SYSTEM_NAMESPACE), key: OnceCell::new() }
    }

    /// Read once a term, and made on first use.
    pub async fn get(&self) -> Result<&Key, String> {
        let key = self.key.get_or_try_init(|| self.load()).await;
        key.map_err(|why| format!("Baton cannot use the Secret {SYSTEM_NAMESPACE}/{NAME}: {why}."))
    }

    async fn load(&self) -> Result<Key, String> {
        let secret = match deadline(self.secrets.get_opt(NAME)).await.map_err(|error| explain(&error))? {
            Some(secret) => secret,
            None => {
                let mut bytes = vec![0; 32];
                getrandom::fill(&mut bytes).map_err(|error| error.to_string())?;
                let secret = Secret {
                    metadata: ObjectMeta { name: Some(NAME.to_owned()), ..ObjectMeta::default() },
                    immutable: Some(true),
                    data: Some([(FIELD.to_owned(), ByteString(bytes))].into()),
                    ..Secret::default()
                };
                let created = deadline(self.secrets.create(&PostParams::default(), &secret)).await;
                created.map_err(|error| explain_redacted(&error))?
            }
        };
        let bytes = secret.data.and_then(|mut data| data.remove(FIELD)).filter(|bytes| !bytes.0.is_empty());
        bytes.map(|bytes| Key(bytes.0)).ok_or_else(|| format!("it has no key {FIELD}"))
    }
}
