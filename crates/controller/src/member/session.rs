//! One connection to a member, with its caches. They are dropped when contact is lost.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use baton_api::keys;
use baton_core::model::{AppKey, Endpoints, Ledger, Observed, Pod, Report, Workload, stored};
use baton_core::plan::moves::PlanState;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ApiResource, GroupVersionKind};
use kube::discovery::Scope;
use kube::{Api, Client};
use parking_lot::Mutex;

use super::cached::AnyService;
use super::copies::{Copies, Holder};
use super::ledger::StoredLedger;
use super::{Fault, Hub, Member, Reason};
use crate::runtime::{Cache, KUBE_SYSTEM};

/// A watch on a hung server just goes quiet. These two bound how long that goes unnoticed.
const PROBE_EVERY: Duration = Duration::from_secs(3);
const PROBE_DEADLINE: Duration = Duration::from_secs(8);
const PROBES_PER_VERSION: u32 = 100;
const FIRST_LISTS_DEADLINE: Duration = Duration::from_secs(60);

pub struct Session {
    pub version: Mutex<String>,
    pub(super) client: Client,
    /// The UID of its `kube-system` namespace.
    pub cluster_id: String,
    pub(super) copies: Copies,
    pub(super) ledgers: Cache<StoredLedger>,
    pub(super) workloads: Cache<Workload>,
    pub(super) pods: Cache<Pod>,
    pub(super) services: Cache<AnyService>,
    pub(super) endpoints: Cache<Endpoints>,
    pub(super) reports: Mutex<HashMap<AppKey, Arc<Report>>>,
    pub(super) plan_states: Mutex<HashMap<AppKey, Box<PlanState>>>,
    /// The last epoch under which the member answered a write.
    pub(super) answered_epochs: Mutex<HashMap<AppKey, i64>>,
    /// The kinds that are part of Kubernetes, which stay as they were first found.
    pub(super) built_in: Mutex<HashMap<GroupVersionKind, (ApiResource, Scope)>>,
}

impl Session {
    pub(super) async fn open(client: Client) -> Result<Arc<Self>, Fault> {
        let mut session = Self {
            cluster_id: String::new(),
            copies: Copies::default(),
            version: Mutex::default(),
            client,
            ledgers: Cache::default(),
            workloads: Cache::default(),
            pods: Cache::default(),
            services: Cache::default(),
            endpoints: Cache::default(),
            reports: Mutex::default(),
            plan_states: Mutex::default(),
            answered_epochs: Mutex::default(),
            built_in: Mutex::default(),
        };
        (session.cluster_id, ()) = tokio::try_join!(biased; session.probe(), session.read_version())?;
        Ok(Arc::new(session))
    }

    pub(super) fn ledger(&self, application: &AppKey) -> Option<Result<Arc<Ledger>, stored::Error>> {
        self.ledgers.values(application).first().map(|stored| stored.0.clone())
    }

    pub(super) fn observed(&self, application: &AppKey) -> Observed {
        let (ledger, unreadable_ledger) = match self.ledger(application) {
            Some(Ok(ledger)) => (Some(ledger), None),
            Some(Err(later @ stored::Error::OtherVersion(_))) => (None, Some(later)),
            // The planner writes a damaged one anew from what it finds.
            Some(Err(_)) | None => (None, None),
        };
        let (mut services, mut release_services) = (Vec::new(), Vec::new());
        for service in self.services.values(application) {
            match &*service {
                AnyService::Shared(service) => services.push(service.clone()),
                AnyService::ReleaseService(release_service) => release_services.push(release_service.clone()),
            }
        }
        Observed {
            ledger,
            unreadable_ledger,
            workloads: self.workloads.values(application),
            pods: self.pods.values(application),
            services,
            release_services,
            endpoints: self.endpoints.values(application),
            pinned: self.copies.pinned(application),
            live: self.copies.live(application),
        }
    }

    pub(super) async fn watch(&self, member: &Member, hub: &dyn Hub) -> Fault {
        let client = || self.client.clone();
        let of_release = format!("{},{}", keys::APPLICATION, keys::RELEASE);
        let ledgers = self.ledgers.watch(Api::all(client()), keys::LEDGER).inspect(|touched| {
            touched.iter().flatten().for_each(|application| hub.report_changed(application));
        });
        let copies = self.copies.watch(&self.client).map_ok(|holders| {
            let mut applications = Vec::new();
            for holder in holders {
                match holder {
                    Holder::Application(application) => applications.push(application),
                    Holder::Namespace(namespace) => member.wake_namespace(&namespace),
                }
            }
            applications
        });
        let mut events = futures::stream::select_all([
            ledgers.boxed(),
            copies.boxed(),
            self.workloads.watch(Api::all(client()), &of_release).boxed(),
            self.pods.watch(Api::all(client()), &of_release).boxed(),
            self.services.watch(Api::all(client()), keys::APPLICATION).boxed(),
            self.endpoints.watch(Api::all(client()), keys::APPLICATION).boxed(),
        ]);
        while let Some(event) = events.next().await {
            match event.map_err(|error| Fault::of_watch(&error)) {
                Ok(touched) => touched.iter().for_each(|application| member.queue.add(application)),
                Err(Some(fault)) => return fault,
                Err(None) => {}
            }
        }
        Fault::new(Reason::Unreachable, "the watches ended")
    }

    pub(super) async fn synced(&self) -> Result<(), Fault> {
        let all = async {
            tokio::join!(
                self.ledgers.synced(),
                self.copies.synced(),
                self.workloads.synced(),
                self.pods.synced(),
                self.services.synced(),
                self.endpoints.synced()
            );
        };
        let late =
            |_| Fault::new(Reason::Timeout, "the API server has not listed Baton's objects in a minute");
        tokio::time::timeout(FIRST_LISTS_DEADLINE, all).await.map_err(late)
    }

    /// Asks for something that needs the credentials and the server's storage. `/version` needs
    /// neither. Gives the cluster's id.
    pub(super) async fn probe(&self) -> Result<String, Fault> {
        let system =
            within_probe_deadline(Api::<Namespace>::all(self.client.clone()).get_metadata(KUBE_SYSTEM))
                .await?;
        Ok(system.metadata.uid.unwrap_or_default())
    }

    async fn read_version(&self) -> Result<(), Fault> {
        *self.version.lock() = within_probe_deadline(self.client.apiserver_version()).await?.git_version;
        Ok(())
    }

    pub(super) async fn keep_probing(&self) -> Result<Infallible, Fault> {
        loop {
            for _ in 0..PROBES_PER_VERSION {
                tokio::time::sleep(PROBE_EVERY).await;
                self.probe().await?;
            }
            self.read_version().await?;
        }
    }
}

async fn within_probe_deadline<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, Fault> {
    let silent = format!("the API server has not answered for {} s", PROBE_DEADLINE.as_secs());
    let answer = tokio::time::timeout(PROBE_DEADLINE, call).await;
    answer.map_err(|_| Fault::new(Reason::Timeout, silent))?.map_err(|error| Fault::of_call(&error))
}
