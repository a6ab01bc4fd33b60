//! One member cluster: its connection, its watches, and the workers that change it.
//!
//! The hub hands a member an intent for each application, and reads back what the member sees.
//! Nothing here waits on another member, so a dead one holds up only its own work.

mod access;
mod cached;
mod causes;
mod checks;
mod copies;
mod discovery;
mod executor;
mod fault;
mod jobs;
mod kubeconfig;
mod ledger;
mod liveness;
mod other_services;
mod prober;
mod rights;
mod session;
mod sets;
mod survey;
mod worker;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use baton_core::bundle::{Bundle, SourceId};
use baton_core::model::{AppKey, Intent, Stage};
use baton_core::plan::moves::LiveSources;
use baton_core::plan::rollout::Connectivity;
use futures::TryFutureExt;
use parking_lot::Mutex;
use tokio::sync::watch::Sender;

pub use self::access::{Access, Connector};
pub use self::fault::{Fault, Reason};
use self::session::Session;
pub use self::survey::Adopter;
use crate::runtime::{Priority, Queue, UrgentNamespaces, retries};

/// How long decisions wait for the first contact with a member, which may know more than a restored hub.
const FIRST_CONTACT: Duration = Duration::from_secs(2);
/// A session that lasted this long was not part of a run of failures.
const STEADY: Duration = Duration::from_secs(15);
const WORKERS: usize = 8;

/// What a member needs of the hub.
pub trait Hub: Send + Sync + 'static {
    fn bundle(&self, application: &AppKey, name: &str) -> Option<Arc<Bundle>>;
    fn live_sources(&self, application: &AppKey) -> LiveSources;
    /// Whether some Release names this object in its `spec.config`. `None` until all Releases are listed.
    fn is_source(&self, source: &SourceId) -> Option<bool>;
    /// Whether this is the UID of the hub's own `kube-system` namespace.
    fn is_hub(&self, cluster_id: &str) -> bool;
    fn takes_cluster_scoped(&self, cluster: &str, namespace: &str) -> bool;
    /// The member's report or ledger for an application has changed.
    fn report_changed(&self, application: &AppKey);
    /// An application has come to the member, or has left it.
    fn applications_changed(&self, cluster: &str);
    /// The member has been reached or lost.
    fn connection_changed(&self);
}

#[derive(Clone)]
pub enum ConnectionState {
    /// Not tried to the end yet.
    Connecting,
    /// It answers, and so far only its urgent namespaces are known.
    Listing(Arc<Session>),
    Down(Fault),
    Up(Arc<Session>),
}

impl ConnectionState {
    /// For requests. Its caches are complete only once the member is up.
    pub fn session(self) -> Option<Arc<Session>> {
        match self {
            Self::Listing(session) | Self::Up(session) => Some(session),
            Self::Connecting | Self::Down(_) => None,
        }
    }
}

pub struct Member {
    name: String,
    created: Instant,
    connection_state: Mutex<ConnectionState>,
    intents: Mutex<BTreeMap<AppKey, Arc<Intent>>>,
    queue: Queue<AppKey>,
    urgent: UrgentNamespaces,
}

impl Member {
    pub fn new(name: &str, connection_state: ConnectionState) -> Arc<Self> {
        let (intents, queue, urgent) = Default::default();
        Arc::new(Self {
            name: name.to_owned(),
            created: Instant::now(),
            connection_state: Mutex::new(connection_state),
            intents,
            queue,
            urgent,
        })
    }

    pub fn connection_state(&self) -> ConnectionState {
        self.connection_state.lock().clone()
    }

    /// Without an intent, the member leaves the application exactly as it is.
    pub fn set_intent(&self, application: &AppKey, intent: Option<&Intent>) {
        let mut intents = self.intents.lock();
        if intents.get(application).map(AsRef::as_ref) == intent {
            return;
        }
        let priority = match intent.map(|intent| (intent.stage, intent.forced)) {
            Some((Stage::Aborting, _) | (Stage::Rolling, true)) => Priority::Urgent,
            Some((Stage::Rolling, _)) => Priority::Active,
            _ => Priority::Routine,
        };
        self.queue.set_priority(application, priority);
        match intent {
            Some(intent) => intents.insert(application.clone(), Arc::new(intent.clone())),
            None => intents.remove(application),
        };
        self.queue.add(application);
    }

    pub fn clear_intents(&self) {
        std::mem::take(&mut *self.intents.lock()).keys().for_each(|application| self.queue.add(application));
    }

    /// Plans the application again, as when one of its bundles has changed.
    pub fn wake(&self, application: &AppKey) {
        self.queue.add(application);
    }

    fn wake_namespace(&self, namespace: &str) {
        let (intents, first) = (self.intents.lock(), AppKey::first_in(namespace));
        let own = intents.range(first..).map(|(key, _)| key).take_while(|it| it.namespace == namespace);
        own.for_each(|it| self.queue.add(it));
    }

    /// Has a namespace listed ahead of the others, if the member is not up yet.
    pub fn list_first(&self, namespace: &str) {
        if matches!(*self.connection_state.lock(), ConnectionState::Connecting | ConnectionState::Listing(_))
        {
            self.urgent.add(namespace);
        }
    }

    pub fn connectivity(&self, application: &AppKey) -> Connectivity {
        let connecting = |since: Instant| Connectivity::Connecting { slow: since.elapsed() >= FIRST_CONTACT };
        match self.connection_state() {
            ConnectionState::Connecting => connecting(self.created),
            ConnectionState::Listing(session) if !session.has_namespace(&application.namespace) => {
                connecting(self.urgent.since(&application.namespace).unwrap_or(self.created))
            }
            ConnectionState::Down(fault) => Connectivity::Unreachable { why: fault.message },
            ConnectionState::Listing(session) | ConnectionState::Up(session) => Connectivity::Current {
                ledger: session.ledger(application).and_then(Result::ok),
                report: session.reports.lock().get(application).cloned(),
            },
        }
    }

    /// Stays connected, and at work, until dropped.
    pub async fn run(self: Arc<Self>, hub: Arc<dyn Hub>, connector: Connector, access: Access) {
        let mut pauses = retries();
        loop {
            let began = Instant::now();
            let fault = match connector.connect(&access).and_then(Session::open).await {
                Ok(session) => self.work(&session, &hub).await,
                Err(fault) => fault,
            };
            if began.elapsed() > STEADY {
                pauses = retries();
            }
            self.set_connection_state(&*hub, ConnectionState::Down(fault));
            tokio::time::sleep(pauses.next().unwrap_or_default()).await;
        }
    }

    /// Works in the member until contact is lost, and says why.
    async fn work(self: &Arc<Self>, session: &Arc<Session>, hub: &Arc<dyn Hub>) -> Fault {
        let stale = Sender::new(None);
        let workers = async {
            let mut stale = stale.subscribe();
            loop {
                let fault = tokio::select! {
                    Ok(fault) = stale.wait_for(Option::is_some) => fault.clone(),
                    never = self.run_workers(session, hub) => never,
                };
                fault.into_iter().for_each(|it| self.set_connection_state(&**hub, ConnectionState::Down(it)));
                let _ = stale.wait_for(Option::is_none).await;
            }
        };
        tokio::select! {
            fault = session.keep_probing(&stale) => fault,
            (.., never) = futures::future::join3(
                session.watch(self, &**hub),
                session.follow_version(&**hub),
                workers,
            ) => never,
        }
    }

    async fn run_workers(self: &Arc<Self>, session: &Arc<Session>, hub: &Arc<dyn Hub>) -> ! {
        session.watched(|gap| gap.namespaces.is_some()).await;
        session.forget_conclusions();
        let announce = |state| {
            self.set_connection_state(&**hub, state);
            self.intents.lock().keys().for_each(|application| self.queue.add(application));
        };
        let come_up = async {
            if session.is_listing() {
                announce(ConnectionState::Listing(session.clone()));
                session.watched(|_| false).await;
            }
            announce(ConnectionState::Up(session.clone()));
            self.urgent.clear();
        };
        let reconcile = |application: AppKey| {
            let (member, session, hub) = (self.clone(), session.clone(), hub.clone());
            async move {
                // The others are queued again when the member is up.
                if session.is_listing() && member.urgent.since(&application.namespace).is_none() {
                    return Ok(None);
                }
                // Nothing is planned from a cache that is known to miss changes.
                session.watched(|gap| gap.spares(&application.namespace)).await;
                worker::reconcile(member, session, hub, application).await
            }
        };
        tokio::join!(biased; come_up, self.queue.run(WORKERS, reconcile)).1
    }

    fn set_connection_state(&self, hub: &dyn Hub, connection_state: ConnectionState) {
        match (
            std::mem::replace(&mut *self.connection_state.lock(), connection_state.clone()),
            connection_state,
        ) {
            (ConnectionState::Down(was), ConnectionState::Down(is)) if was == is => return,
            (_, ConnectionState::Down(fault)) => tracing::warn!("cluster {}: {}", self.name, fault.message),
            (_, ConnectionState::Listing(_)) => tracing::info!("cluster {}: listing", self.name),
            _ => tracing::info!("cluster {}: connected", self.name),
        }
        hub.connection_changed();
    }
}
