//! The Services beside an application that are not Baton's. They are listed during its rollouts, and not watched.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use baton_api::{Labels, keys};
use baton_core::model::{AppKey, Intent, Stage};
use k8s_openapi::api::core::v1::Service;
use kube::api::ListParams;
use kube::{Api, Client};
use parking_lot::Mutex;

use crate::runtime::deadline;

const LIST_EVERY: Duration = Duration::from_secs(20);

type Selectors = Arc<BTreeMap<String, Labels>>;

#[derive(Default)]
pub struct OtherServices(Mutex<HashMap<AppKey, (Instant, Selectors)>>);

impl OtherServices {
    pub fn get(&self, application: &AppKey) -> Selectors {
        self.0.lock().get(application).map(|(_, selectors)| selectors.clone()).unwrap_or_default()
    }

    /// Says when the application is to be planned again. They give only a warning, so a failure holds nothing.
    pub async fn refresh(
        &self,
        client: &Client,
        application: &AppKey,
        intent: Option<&Intent>,
    ) -> Option<Duration> {
        if !intent.is_some_and(|it| {
            it.stage == Stage::Rolling && it.sides().filter(|side| side.install).count() == 2
        }) {
            self.0.lock().remove(application);
            return None;
        }
        let age = self.0.lock().get(application).map(|(listed, _)| listed.elapsed());
        if let Some(left) = age.and_then(|age| LIST_EVERY.checked_sub(age)) {
            return Some(left);
        }
        let api = Api::<Service>::namespaced(client.clone(), &application.namespace);
        let listed =
            deadline(api.list(&ListParams::default().labels(&format!("!{}", keys::APPLICATION)).match_any()))
                .await;
        let selector = |service: Service| {
            let spec = service.spec.filter(|spec| spec.type_.as_deref() != Some("ExternalName"))?;
            service.metadata.name.zip(spec.selector)
        };
        let before = self.get(application);
        let selectors =
            listed.map_or(before, |list| Arc::new(list.into_iter().filter_map(selector).collect()));
        self.0.lock().insert(application.clone(), (Instant::now(), selectors));
        Some(LIST_EVERY)
    }
}
