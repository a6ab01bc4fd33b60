//! Runs each check at its interval, on a queue of its own, and keeps the latest results.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use baton_api::{CheckResult, Prometheus, Query, SYSTEM_NAMESPACE};
use baton_core::model::{AppKey, CheckRequest, Measurement, Measurements};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use parking_lot::Mutex;

use super::store::{BundleStore, Fleet, Stores};
use crate::checks::{Credentials, SecretData, prometheus};
use crate::member::ConnectionState;
use crate::runtime::{Queue, deadline, explain_redacted};

const WORKERS: usize = 64;
const JOB_POLL: Duration = Duration::from_secs(1);

/// The names of a cluster and a check.
type CheckId = (String, String);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Run(AppKey, CheckId);

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self(application, (cluster, check)) = self;
        write!(f, "check {check} of {application} in {cluster}")
    }
}

pub struct CheckRunner {
    secrets: Api<Secret>,
    fleet: Arc<Fleet>,
    bundles: Arc<BundleStore>,
    app_queue: Arc<Queue<AppKey>>,
    pub queue: Queue<Run>,
    applications: Mutex<HashMap<AppKey, AppChecks>>,
}

#[derive(Default)]
struct AppChecks {
    check_requests: BTreeMap<CheckId, CheckRequest>,
    /// Each with the time at which it came.
    latest: BTreeMap<CheckId, (Measurement, Timestamp)>,
}

impl CheckRunner {
    pub fn new(stores: &Stores) -> Self {
        Self {
            secrets: Api::namespaced(stores.client.clone(), SYSTEM_NAMESPACE),
            fleet: stores.fleet.clone(),
            bundles: stores.bundles.clone(),
            app_queue: stores.app_queue.clone(),
            queue: Queue::default(),
            applications: Mutex::default(),
        }
    }

    pub async fn run(self: &Arc<Self>) {
        self.queue.run(WORKERS, |run| self.clone().run_check(run)).await
    }

    pub fn measurements(&self, key: &AppKey) -> Measurements {
        let applications = self.applications.lock();
        let latest = applications.get(key).into_iter().flat_map(|checks| &checks.latest);
        latest.map(|(id, (measurement, _))| (id.clone(), measurement.clone())).collect()
    }

    /// Results are kept for as long as there is a gate, though a failed one runs nothing.
    pub fn set_desired(&self, key: &AppKey, check_requests: &[CheckRequest], has_gate: bool) {
        let mut applications = self.applications.lock();
        if !has_gate {
            applications.remove(key);
            return;
        }
        let checks = applications.entry(key.clone()).or_default();
        let before = std::mem::take(&mut checks.check_requests);
        for request in check_requests {
            let id = (request.names.cluster.clone(), request.check.name.clone());
            if before.get(&id) != Some(request) {
                self.queue.add(&Run(key.clone(), id.clone()));
            }
            checks.check_requests.insert(id, request.clone());
        }
    }

    async fn run_check(self: Arc<Self>, Run(key, id): Run) -> anyhow::Result<Option<Duration>> {
        let wanted = self
            .applications
            .lock()
            .get(&key)
            .and_then(|it| Some((it.check_requests.get(&id)?.clone(), it.latest.get(&id).cloned())));
        let Some((request, latest)) = wanted else { return Ok(None) };
        let latest = latest.filter(|(it, _)| it.at >= request.began);
        // The end of the soak calls for a result at once.
        if let Some((_, came)) =
            latest.as_ref().filter(|(it, _)| request.soaked_at.is_none_or(|end| it.at >= end))
            && let Ok(rest) = Duration::try_from(request.interval() - Timestamp::now().duration_since(*came))
        {
            return Ok(Some(rest));
        }
        let cluster = self.fleet.get(&request.names.cluster);
        let measurement =
            match (&request.check.prometheus, cluster.map(|it| (it.member.connection_state(), it.info))) {
                (Some(query), Some((_, info))) => {
                    Some(self.query(info.spec.prometheus.as_ref(), query, &request).await)
                }
                (None, Some((ConnectionState::Up(session), _))) => {
                    let bundle = self.bundles.get(&key, &request.bundle);
                    session.run_check(&key, &request, bundle.as_deref(), latest.map(|(it, _)| it.at)).await
                }
                _ => None,
            };
        let Some(measurement) = measurement else { return Ok(Some(JOB_POLL)) };
        if let Some(checks) = self
            .applications
            .lock()
            .get_mut(&key)
            .filter(|it| it.check_requests.get(&id).is_some_and(|it| it.began == request.began))
        {
            checks.latest.insert(id, (measurement, Timestamp::now()));
        }
        self.app_queue.add(&key);
        Ok(Some(JOB_POLL))
    }

    async fn query(&self, server: Option<&Prometheus>, query: &Query, request: &CheckRequest) -> Measurement {
        let error = |why: String| Measurement::new(CheckResult::Error, why, Timestamp::now());
        let Some(server) = server else {
            return error(format!("Cluster {} has no spec.prometheus", request.names.cluster));
        };
        match self.credentials(server).await {
            Ok(credentials) => {
                prometheus::measure(&server.address, &credentials, query, &request.names).await
            }
            Err(why) => error(why),
        }
    }

    /// Read for each query, so that a renewed certificate or password counts at once.
    async fn credentials(&self, server: &Prometheus) -> Result<Credentials, String> {
        let unusable =
            |name: &str, why: &str| format!("Secret {SYSTEM_NAMESPACE}/{name} cannot be used: {why}");
        let data_of = async |name: &str| match deadline(self.secrets.get(name)).await {
            Ok(secret) => Ok(secret.data.unwrap_or_default()),
            Err(failure) => Err(unusable(name, &explain_redacted(&failure))),
        };
        let mut data = SecretData::new();
        if let Some(name) = &server.token_secret {
            // Only this key: a service account's Secret also has a `ca.crt`, which is its API server's.
            let token = data_of(name).await?.remove_entry("token");
            data.extend([token.ok_or_else(|| unusable(name, "it has no key token"))?]);
        }
        if let Some(name) = &server.secret {
            data.extend(data_of(name).await?);
        }
        match server.secret.as_ref().or(server.token_secret.as_ref()) {
            Some(name) => Credentials::read(&data).map_err(|why| unusable(name, &why)),
            None => Ok(Credentials::default()),
        }
    }
}
