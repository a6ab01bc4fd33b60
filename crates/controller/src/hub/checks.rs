//! Runs each check at its interval, beside the application's rounds, and keeps the latest results.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use baton_api::{CheckResult, Prometheus, Query, SYSTEM_NAMESPACE};
use baton_core::model::{AppKey, CheckRequest, Measurement, Measurements};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::Hub;
use crate::checks::prometheus;
use crate::member::Link;
use crate::runtime::{Queue, deadline, explain_redacted};

const JOB_POLL: Duration = Duration::from_secs(1);

/// The names of a cluster and a check.
type Place = (String, String);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Run(AppKey, Place);

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self(application, (cluster, check)) = self;
        write!(f, "check {check} of {application} in {cluster}")
    }
}

#[derive(Default)]
pub struct Checks {
    pub queue: Queue<Run>,
    applications: Mutex<HashMap<AppKey, Watched>>,
}

#[derive(Default)]
struct Watched {
    check_requests: BTreeMap<Place, CheckRequest>,
    /// Each with the time at which it came.
    latest: BTreeMap<Place, (Measurement, Timestamp)>,
}

impl Checks {
    pub fn measurements(&self, key: &AppKey) -> Measurements {
        let applications = self.applications.lock();
        let latest = applications.get(key).into_iter().flat_map(|watched| &watched.latest);
        latest.map(|(place, (measurement, _))| (place.clone(), measurement.clone())).collect()
    }

    /// Results are kept for as long as there is a gate, though a failed one runs nothing.
    pub fn want(&self, key: &AppKey, check_requests: &[CheckRequest], has_gate: bool) {
        let mut applications = self.applications.lock();
        if !has_gate {
            applications.remove(key);
            return;
        }
        let watched = applications.entry(key.clone()).or_default();
        let before = std::mem::take(&mut watched.check_requests);
        for request in check_requests {
            let place = (request.names.cluster.clone(), request.check.name.clone());
            if before.get(&place) != Some(request) {
                self.queue.add(&Run(key.clone(), place.clone()));
            }
            watched.check_requests.insert(place, request.clone());
        }
    }
}

impl Hub {
    pub(super) async fn run_check(self: Arc<Self>, Run(key, place): Run) -> anyhow::Result<Option<Duration>> {
        let known =
            self.checks.applications.lock().get(&key).and_then(|it| {
                Some((it.check_requests.get(&place)?.clone(), it.latest.get(&place).cloned()))
            });
        let Some((request, latest)) = known else { return Ok(None) };
        let latest = latest.filter(|(it, _)| it.at >= request.began);
        // The end of the soak calls for a result at once.
        if let Some((_, came)) =
            latest.as_ref().filter(|(it, _)| request.soaked_at.is_none_or(|end| it.at >= end))
            && let Ok(rest) = Duration::try_from(request.interval() - Timestamp::now().duration_since(*came))
        {
            return Ok(Some(rest));
        }
        let joined = self.fleet.lock().get(&request.names.cluster).cloned();
        let measurement =
            match (&request.check.prometheus, joined.map(|joined| (joined.member.link(), joined.info))) {
                (Some(query), Some((_, info))) => {
                    Some(self.query(info.spec.prometheus.as_ref(), query, &request).await)
                }
                (None, Some((Link::Up(session), _))) => {
                    let bundle = self.stored_bundle(&key, &request.bundle);
                    session.run_check(&key, &request, bundle.as_deref(), latest.map(|(it, _)| it.at)).await
                }
                _ => None,
            };
        let Some(measurement) = measurement else { return Ok(Some(JOB_POLL)) };
        if let Some(watched) = self
            .checks
            .applications
            .lock()
            .get_mut(&key)
            .filter(|it| it.check_requests.get(&place).is_some_and(|it| it.began == request.began))
        {
            watched.latest.insert(place, (measurement, Timestamp::now()));
        }
        self.applications.add(&key);
        Ok(Some(JOB_POLL))
    }

    async fn query(&self, server: Option<&Prometheus>, query: &Query, request: &CheckRequest) -> Measurement {
        let error = |why: String| Measurement::new(CheckResult::Error, why, Timestamp::now());
        let Some(server) = server else {
            return error(format!("Cluster {} has no spec.prometheus", request.names.cluster));
        };
        let mut token = None;
        if let Some(name) = &server.token_secret {
            let unread = |why: &str| error(format!("Secret {SYSTEM_NAMESPACE}/{name} cannot be used: {why}"));
            match deadline(self.secrets().get(name)).await {
                Err(failure) => return unread(&explain_redacted(&failure)),
                Ok(secret) => {
                    token = secret.data.and_then(|mut data| String::from_utf8(data.remove("token")?.0).ok())
                }
            }
            if token.is_none() {
                return unread("it has no key token");
            }
        }
        prometheus::measure(&server.address, token.as_deref(), query, &request.names).await
    }
}
