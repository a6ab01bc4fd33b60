//! Make before break, checked against every version of a Service's EndpointSlices.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::Api;
use kube::runtime::watcher::Event;
use kube::runtime::{WatchStreamExt, reflector, watcher};
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use super::fleet::RUNTIME;
use super::{Cluster, Kind, wait_until};

pub(super) const SERVICE_LABEL: &str = "kubernetes.io/service-name";
pub(super) const SERVICE: &str = "shop";

/// What must be true of the ready endpoints at every moment.
#[derive(Debug, Default)]
pub struct Rules {
    pub at_least: usize,
    /// Releases that must have none.
    pub forbidden: BTreeSet<String>,
}

#[derive(Default)]
struct State {
    rules: Rules,
    /// `None` until the first list has arrived.
    serving: Option<BTreeSet<String>>,
    breaches: Vec<String>,
}

impl State {
    fn judge(&mut self) {
        let Some(pods) = &self.serving else { return };
        let forbidden = pods.iter().any(|pod| self.rules.forbidden.contains(release_of(pod)));
        if forbidden || pods.len() < self.rules.at_least {
            self.breaches.push(format!("{pods:?} served, against {:?}", self.rules));
        }
    }
}

/// A watch on the `shop` Service of one namespace in one member.
pub struct Guard {
    member: Cluster,
    state: Arc<Mutex<State>>,
    task: JoinHandle<()>,
}

impl Guard {
    pub fn start(member: Cluster) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let slices = Api::namespaced(member.client.clone(), &member.namespace);
        let task = RUNTIME.spawn(follow(slices, state.clone()));
        Self { member, state, task }
    }

    /// Changes the rules for what happens from now on.
    pub fn amend(&self, change: impl FnOnce(&mut Rules)) {
        self.catch_up();
        let mut state = self.state.lock();
        change(&mut state.rules);
        state.judge();
    }

    pub fn breaches(&self) -> Vec<String> {
        self.catch_up();
        self.state.lock().breaches.clone()
    }

    fn catch_up(&self) {
        wait_until("the watch on the endpoints has caught up", || {
            let now = Some(serving_pods(&self.member, SERVICE));
            self.state.lock().serving == now
        });
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn follow(slices: Api<EndpointSlice>, state: Arc<Mutex<State>>) {
    let (store, writer) = reflector::store();
    let config = watcher::Config::default().labels(&format!("{SERVICE_LABEL}={SERVICE}"));
    let mut events = watcher(slices, config).reflect(writer).boxed();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init | Event::InitApply(_)) => {}
            Ok(_) => {
                let mut state = state.lock();
                state.serving = Some(store.state().iter().flat_map(|slice| ready_pods(slice)).collect());
                state.judge();
            }
            Err(_) => tokio::time::sleep(Duration::from_millis(200)).await,
        }
    }
}

/// The pods that a Service sends traffic to.
pub fn serving_pods(member: &Cluster, service: &str) -> BTreeSet<String> {
    let slices = member.list(Kind::EndpointSlice).into_iter();
    slices
        .filter(|slice| slice["metadata"]["labels"][SERVICE_LABEL] == service)
        .flat_map(|slice| ready_pods(&serde_json::from_value(slice).unwrap()))
        .collect()
}

pub(super) fn ready_pods(slice: &EndpointSlice) -> Vec<String> {
    let endpoints = slice.endpoints.iter();
    endpoints
        .filter(|endpoint| endpoint.conditions.as_ref().is_some_and(|it| it.ready == Some(true)))
        .filter_map(|endpoint| endpoint.target_ref.as_ref()?.name.clone())
        .collect()
}

/// The release in the name of a pod or Deployment. The tests' release names have no dash.
pub fn release_of(name: &str) -> &str {
    name.split('-').next().unwrap_or(name)
}
