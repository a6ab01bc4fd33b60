//! One connection to a member, with its caches. They are dropped when contact is lost.

use std::collections::{HashMap, HashSet};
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
use tokio::sync::watch::{Receiver, Sender};

use super::cached::AnyService;
use super::copies::{Copies, Holder};
use super::ledger::StoredLedger;
use super::liveness::Verdict;
use super::other_services::OtherServices;
use super::prober::{Prober, Question};
use super::sets::Sets;
use super::{Fault, Hub, Member, Reason};
use crate::runtime::{Cache, Gap, KUBE_SYSTEM, deadline};

const VERSION_EVERY: Duration = Duration::from_mins(5);

pub struct Session {
    pub version: Mutex<String>,
    pub(super) client: Client,
    /// The UID of its `kube-system` namespace.
    pub cluster_id: String,
    pub(super) copies: Copies,
    pub(super) ledgers: Cache<StoredLedger>,
    pub(super) workloads: Cache<Workload>,
    pub(super) sets: Sets,
    pub(super) pods: Cache<Pod>,
    pub(super) services: Cache<AnyService>,
    pub(super) endpoints: Cache<Endpoints>,
    pub(super) other_services: OtherServices,
    pub(super) reports: Mutex<HashMap<AppKey, Arc<Report>>>,
    pub(super) plan_states: Mutex<HashMap<AppKey, Box<PlanState>>>,
    /// The last epoch under which the member answered a write.
    pub(super) answered_epochs: Mutex<HashMap<AppKey, i64>>,
    /// The kinds that are part of Kubernetes, which stay as they were first found.
    pub(super) built_in: Mutex<HashMap<GroupVersionKind, (ApiResource, Scope)>>,
}

impl Session {
    pub(super) async fn open(client: Client) -> Result<Arc<Self>, Fault> {
        let ask = |question| Prober::new(&client, question).first_answer();
        let (cluster_id, version) =
            tokio::try_join!(biased; ask(Question::ClusterId), ask(Question::Version))?;
        let session = Self {
            cluster_id,
            copies: Copies::default(),
            version: Mutex::new(version),
            client,
            ledgers: Cache::default(),
            workloads: Cache::default(),
            sets: Sets::default(),
            pods: Cache::default(),
            services: Cache::default(),
            endpoints: Cache::default(),
            other_services: OtherServices::default(),
            reports: Mutex::default(),
            plan_states: Mutex::default(),
            answered_epochs: Mutex::default(),
            built_in: Mutex::default(),
        };
        Ok(Arc::new(session))
    }

    pub(super) fn ledger(&self, application: &AppKey) -> Option<Result<Arc<Ledger>, stored::Error>> {
        self.ledgers.values(application).first().map(|stored| stored.0.clone())
    }

    /// Those that have a ledger in the member.
    pub fn applications(&self) -> Vec<AppKey> {
        self.ledgers.groups()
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
        let (pods, stopping_pods) =
            self.pods.values(application).into_iter().partition(|pod| pod.deletion.is_none());
        Observed {
            ledger,
            unreadable_ledger,
            workloads: [self.workloads.values(application), self.sets.values(application)].concat(),
            pods,
            stopping_pods,
            other_services: self.other_services.get(application),
            services,
            release_services,
            endpoints: self.endpoints.values(application),
            pinned: self.copies.pinned(application),
            live: self.copies.live(application),
        }
    }

    /// Keeps the caches current until dropped. A watch that fails shows as a gap.
    pub(super) async fn watch(&self, member: &Member, hub: &dyn Hub) {
        let (client, urgent) = (|| self.client.clone(), &member.urgent);
        let of_release = format!("{},{}", keys::APPLICATION, keys::RELEASE);
        let mut installed = HashSet::new();
        let ledgers = self.ledgers.watch(Api::all(client()), urgent.first_of(keys::LEDGER));
        let ledgers = ledgers.inspect(move |touched| {
            for application in touched.iter().flatten() {
                hub.report_changed(application);
                let has_changed = match self.ledger(application) {
                    Some(_) => installed.insert(application.clone()),
                    None => installed.remove(application),
                };
                if has_changed {
                    hub.applications_changed(&member.name);
                }
            }
        });
        let copies = self.copies.watch(&self.client, urgent).map_ok(|holders| {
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
            self.workloads.watch(Api::all(client()), urgent.first_of(&of_release)).boxed(),
            self.sets.watch(&self.client, &of_release, urgent).boxed(),
            self.pods.watch(Api::all(client()), urgent.first_of(&of_release)).boxed(),
            self.services.watch(Api::all(client()), urgent.first_of(keys::APPLICATION)).boxed(),
            self.endpoints.watch(Api::all(client()), urgent.first_of(keys::APPLICATION)).boxed(),
        ]);
        while let Some(update) = events.next().await {
            update.iter().flatten().for_each(|application| member.queue.add(application));
        }
    }

    fn gaps(&self) -> impl Iterator<Item = (&'static str, Receiver<Option<Gap>>)> {
        let [maps, secrets] = self.copies.gaps();
        let always = [
            ("pods", self.pods.gap()),
            ("Deployments", self.workloads.gap()),
            ("Services", self.services.gap()),
            ("EndpointSlices", self.endpoints.gap()),
            ("ConfigMaps", self.ledgers.gap()),
            ("ConfigMaps", maps),
            ("Secrets", secrets),
        ];
        always.into_iter().chain(self.sets.gaps())
    }

    /// Waits until each watch either works, or has a gap that is `harmless`.
    pub(super) async fn watched(&self, harmless: impl Fn(&Gap) -> bool) {
        let matters = |gap: &Receiver<Option<Gap>>| gap.borrow().as_ref().is_some_and(|it| !harmless(it));
        while let Some((_, mut gap)) = self.gaps().find(|(_, gap)| matters(gap)) {
            let _ = gap.changed().await;
        }
    }

    /// Whether every cache has had a complete list of this namespace.
    pub(super) fn has_namespace(&self, namespace: &str) -> bool {
        self.gaps().all(|(_, gap)| gap.borrow().as_ref().is_none_or(|it| it.has_namespace(namespace)))
    }

    /// Whether any cache is part of the way through its first list.
    pub(super) fn is_listing(&self) -> bool {
        self.gaps().any(|(_, gap)| gap.borrow().as_ref().is_some_and(|it| !it.listed))
    }

    /// What was concluded before a time without contact, deadlines included, does not hold after it.
    pub(super) fn forget_conclusions(&self) {
        self.reports.lock().clear();
        self.plan_states.lock().clear();
        self.answered_epochs.lock().clear();
    }

    /// Makes sure that the member answers now.
    pub(super) async fn probe(&self) -> Result<(), Fault> {
        let namespaces = Api::<Namespace>::all(self.client.clone());
        deadline(namespaces.get_metadata(KUBE_SYSTEM)).await.map(drop).map_err(|error| Fault::of_call(&error))
    }

    /// Probes until the member is lost, and says why. Meanwhile `stale` holds why the caches cannot
    /// be relied on, whenever that is so.
    pub(super) async fn keep_probing(&self, stale: &Sender<Option<Fault>>) -> Fault {
        let mut prober = Prober::new(&self.client, Question::ClusterId);
        loop {
            if prober.advance().await.is_some_and(|id| id != self.cluster_id) {
                return Fault::new(Reason::Unreachable, "another cluster now answers at its address");
            }
            let gaps = self.gaps().filter_map(|(what, gap)| Some((what, gap.borrow().clone()?)));
            stale.send_replace(match prober.verdict(&Vec::from_iter(gaps)) {
                Verdict::Reachable => None,
                Verdict::Stale(fault) => Some(fault),
                Verdict::Lost(fault) => return fault,
            });
        }
    }

    /// A session outlasts an upgrade that replaces one API server at a time.
    pub(super) async fn follow_version(&self, hub: &dyn Hub) {
        loop {
            tokio::time::sleep(VERSION_EVERY).await;
            if let Ok(found) = deadline(self.client.apiserver_version()).await
                && std::mem::replace(&mut *self.version.lock(), found.git_version.clone())
                    != found.git_version
            {
                hub.connection_changed();
            }
        }
    }
}
