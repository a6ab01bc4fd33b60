//! The ConfigMap that holds an application's ledger.

use std::sync::Arc;

use baton_api::keys;
use baton_core::model::{AppKey, Ledger, stored};
use k8s_openapi::api::core::v1::ConfigMap;

use crate::runtime::Cacheable;

pub const KEY: &str = "ledger";

pub struct StoredLedger(pub Result<Arc<Ledger>, stored::Error>);

pub fn name(application: &AppKey) -> String {
    format!("{}{}", keys::LEDGER_PREFIX, application.name)
}

impl Cacheable for StoredLedger {
    type Object = ConfigMap;
    type Group = AppKey;

    fn read(map: &ConfigMap, _: Option<&Self>) -> Option<(AppKey, Self)> {
        let application =
            AppKey::labelled_on(&map.metadata).filter(|key| map.metadata.name == Some(name(key)))?;
        let text = map.data.as_ref().and_then(|data| data.get(KEY)).map_or("", String::as_str);
        Some((application, Self(stored::read(text).map(Arc::new))))
    }
}
