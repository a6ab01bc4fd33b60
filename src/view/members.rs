//! A Cluster, as `baton cluster list` and the dashboard show it.

use baton_api::{Cluster, ClusterStatus, Labels, keys};
use baton_core::model::ClusterInfo;
use baton_core::plan::rollout::reason_to_suspend;
use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub name: String,
    pub region: Option<String>,
    pub labels: Labels,
    pub capabilities: Vec<String>,
    /// Whether it is reachable, and then each mark that an admin has put on it.
    pub status: Vec<&'static str>,
    pub reachable: bool,
    /// None until the controller has tried to reach it.
    pub reason: Option<String>,
    pub message: Option<String>,
    pub unschedulable: bool,
    pub draining: Option<String>,
    pub skipped: Option<String>,
    pub suspended: Option<String>,
    /// When it was last reached.
    pub applications: u32,
    /// The first few of them, as `<namespace>/<name>`.
    pub application_names: Vec<String>,
    pub version: Option<String>,
    pub created: Option<Timestamp>,
}

impl Member {
    pub fn of(cluster: &Cluster) -> Self {
        let (info, status) = (ClusterInfo::of(cluster), cluster.status.as_ref());
        let suspended = cluster.annotations().get(keys::SUSPEND).and_then(|it| reason_to_suspend(it));
        let connection = match status {
            None => "Unknown",
            Some(it) if it.reachable => "Reachable",
            Some(it) if it.is_duplicate() => ClusterStatus::DUPLICATE,
            Some(_) => "Unreachable",
        };
        let words = [
            (true, connection),
            (info.spec.unschedulable, "Cordoned"),
            (info.is_draining(), "Draining"),
            (info.skipped().is_some(), "Skipped"),
            (suspended.is_some(), "Suspended"),
        ];
        let installed = status.and_then(|it| it.applications.as_ref());
        Self {
            status: words.into_iter().filter(|it| it.0).map(|it| it.1).collect(),
            reachable: status.is_some_and(|it| it.reachable),
            reason: status.map(|it| it.reason.clone()),
            message: status.and_then(|it| it.message.clone()),
            unschedulable: info.spec.unschedulable,
            draining: info.spec.draining().map(Into::into),
            skipped: info.skipped().map(Into::into),
            suspended,
            applications: installed.map_or(0, |it| it.count),
            application_names: installed.map(|it| it.names.clone()).unwrap_or_default(),
            version: status.and_then(|it| it.version.clone()),
            created: cluster.creation_timestamp().map(|it| it.0),
            name: info.name,
            region: info.spec.region,
            capabilities: info.spec.capabilities,
            labels: cluster.labels().clone(),
        }
    }
}
