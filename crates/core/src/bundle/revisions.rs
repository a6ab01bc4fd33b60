//! What a rollout has to know of each workload: its revision, and how its pods may be replaced.
//!
//! All of it follows from the manifests, so a bundle that an earlier Baton stored has it too.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::OnceLock;

use baton_api::{Way, WorkloadKind, keys};
use jiff::SignedDuration;
use serde_json::Value;

use super::decode::workload_kind;
use super::rewrite::budget_label;
use super::routes::items;
use super::targeting::selects;
use super::{Bundle, Shared};
use crate::model::{FileDigests, ObjectId, digest, fit_label};

const SHORTEST_CONFIG_TRIAL: SignedDuration = SignedDuration::from_secs(5);
/// What decides the nodes that a DaemonSet has pods on.
const PLACEMENT: [&str; 4] = ["nodeName", "nodeSelector", "affinity", "tolerations"];

#[derive(Clone, Debug, PartialEq)]
pub struct WorkloadSpec {
    pub kind: WorkloadKind,
    /// Its name in the manifests, shortened to fit a label.
    pub name: String,
    /// The digest of its pod template, which names its pinned config, and of its config with `restart: true`.
    /// The values of Reload config are left out.
    pub revision: String,
    /// Those values, if it has any.
    pub config: Option<FileDigests>,
    /// The digest of its manifest, without those values and its replicas.
    pub digest: String,
    /// None for a DaemonSet, and for a StatefulSet that has an autoscaler.
    pub replicas: Option<u32>,
    pub services: BTreeSet<String>,
    /// The labels by which Baton's Services and budgets select the pods of a Deployment.
    pub memberships: BTreeSet<String>,
    pub exclusive: Option<Exclusive>,
    /// A StatefulSet that creates a pod only once all lower ordinals are Ready.
    pub is_ordered: bool,
    pub first_ordinal: u32,
    /// How long a pod has to stay healthy with other config before that counts.
    pub config_trial: SignedDuration,
    max_unavailable: Value,
    placement: Vec<Value>,
}

/// Why a Deployment cannot run beside another revision of itself.
#[derive(Clone, Debug, PartialEq)]
pub enum Exclusive {
    Recreate,
    NoSurge,
    Claim(String),
    /// A claim that is not in the manifests.
    UnknownClaim(String),
}

impl Exclusive {
    pub fn claim(&self) -> Option<&str> {
        match self {
            Self::Claim(name) | Self::UnknownClaim(name) => Some(name),
            Self::Recreate | Self::NoSurge => None,
        }
    }
}

impl fmt::Display for Exclusive {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Recreate => write!(f, "has the strategy Recreate"),
            Self::NoSurge => write!(f, "has maxSurge 0"),
            Self::Claim(name) => write!(f, "mounts the ReadWriteOnce claim {name}"),
            Self::UnknownClaim(name) => write!(f, "writes to the claim {name}, which may be ReadWriteOnce"),
        }
    }
}

/// Two bundles are equal whether or not their specs have been worked out.
#[derive(Clone, Debug, Default)]
pub struct SpecCache(OnceLock<Vec<WorkloadSpec>>);

impl PartialEq for SpecCache {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Shared {
    /// Set for a StatefulSet or DaemonSet that takes steps in Incremental mode.
    pub fn workload_kind(&self) -> Option<WorkloadKind> {
        workload_kind(&self.id, &self.manifest)
    }
}

impl Bundle {
    /// Its Deployments, and then its StatefulSets and DaemonSets.
    pub fn specs(&self) -> &[WorkloadSpec] {
        self.specs.0.get_or_init(|| {
            let deployments = self.workloads.iter().map(|it| {
                let services = it.services.iter().map(|name| format!("{}{name}", keys::SERVICE_PREFIX));
                WorkloadSpec {
                    replicas: Some(it.full_size),
                    services: it.services.clone(),
                    memberships: services.chain(it.budget.as_deref().map(budget_label)).collect(),
                    exclusive: self.exclusions(&it.manifest["spec"]).next(),
                    ..self.spec_of(WorkloadKind::Deployment, &it.name, &it.manifest)
                }
            });
            let sets = self
                .sets()
                .filter_map(|it| Some(self.spec_of(it.workload_kind()?, &it.id.name, &it.manifest)));
            deployments.chain(sets).collect()
        })
    }

    pub fn spec(&self, kind: WorkloadKind, name: &str) -> Option<&WorkloadSpec> {
        self.specs().iter().find(|it| it.kind == kind && it.name == name)
    }

    /// A workload's manifest, by the name of its spec.
    pub fn manifest(&self, kind: WorkloadKind, name: &str) -> Option<&Value> {
        let is_it =
            |id: &ObjectId| WorkloadKind::parse(&id.kind) == Some(kind) && fit_label(&id.name) == name;
        self.workload_manifests().find(|(id, _)| is_it(id)).map(|(_, manifest)| manifest)
    }

    /// The StatefulSets and DaemonSets that take steps in Incremental mode.
    pub(super) fn sets(&self) -> impl Iterator<Item = &Shared> {
        self.shared.iter().filter(|it| it.workload_kind().is_some())
    }

    pub(super) fn workload_manifests(&self) -> impl Iterator<Item = (ObjectId, &Value)> {
        let deployments = self.workloads.iter().map(|it| (ObjectId::deployment(&it.name), &it.manifest));
        deployments.chain(self.sets().map(|it| (it.id.clone(), &it.manifest)))
    }

    fn spec_of(&self, kind: WorkloadKind, name: &str, manifest: &Value) -> WorkloadSpec {
        let (spec, mut bare) = (&manifest["spec"], manifest.clone());
        let values = bare.pointer_mut("/spec/template/metadata/annotations").and_then(Value::as_object_mut);
        let values = values.into_iter().flatten().filter(|(key, _)| key.starts_with(keys::CONFIG_PREFIX));
        let config = FileDigests::from_iter(
            values.map(|(key, text)| (key.clone(), digest(text.take().as_str().unwrap_or_default()))),
        );
        bare.get_mut("spec").and_then(Value::as_object_mut).map(|it| it.remove("replicas"));

        let id = ObjectId::workload(kind, name);
        let is_autoscaled = self.autoscalers_of_set(&id).next().is_some();
        let services = self.shared.iter().filter(|it| it.id.is_service() && selects(&it.manifest, manifest));
        let restarts = String::from_iter(self.restarts_of(manifest).map(|it| &*it.digest));
        let strategy = if kind.is_deployment() { "strategy" } else { "updateStrategy" };
        let adopted = self.revisions.get(&id.to_string());
        WorkloadSpec {
            kind,
            name: fit_label(name),
            revision: adopted
                .cloned()
                .unwrap_or_else(|| digest(format!("{}{restarts}", bare["spec"]["template"]))),
            config: Some(config).filter(|it| !it.is_empty()),
            digest: digest(bare.to_string()),
            replicas: (kind == WorkloadKind::StatefulSet && !is_autoscaled)
                .then(|| count(&spec["replicas"], 1)),
            services: services.map(|it| it.id.name.clone()).collect(),
            memberships: BTreeSet::new(),
            exclusive: None,
            is_ordered: kind == WorkloadKind::StatefulSet && spec["podManagementPolicy"] != "Parallel",
            first_ordinal: count(&spec["ordinals"]["start"], 0),
            config_trial: config_trial(spec),
            max_unavailable: spec[strategy]["rollingUpdate"]["maxUnavailable"].clone(),
            placement: Vec::from_iter(PLACEMENT.map(|field| spec["template"]["spec"][field].clone())),
        }
    }

    /// Each reason why a Deployment with this spec cannot run beside itself.
    pub(super) fn exclusions(&self, spec: &Value) -> impl Iterator<Item = Exclusive> {
        let surge = &spec["strategy"]["rollingUpdate"]["maxSurge"];
        let recreate = (spec["strategy"]["type"] == "Recreate").then_some(Exclusive::Recreate);
        let no_surge = (*surge == 0 || *surge == "0%").then_some(Exclusive::NoSurge);
        let claims = items(&spec["template"]["spec"]["volumes"]).filter_map(|volume| {
            let volume = &volume["persistentVolumeClaim"];
            let name = volume["claimName"].as_str()?;
            match self.object(&ObjectId::core("PersistentVolumeClaim", name)) {
                Some(claim) => {
                    let mode = claim.manifest["spec"]["accessModes"][0].as_str()?;
                    mode.starts_with("ReadWriteOnce").then(|| Exclusive::Claim(name.into()))
                }
                None => (volume["readOnly"] != true).then(|| Exclusive::UnknownClaim(name.into())),
            }
        });
        recreate.into_iter().chain(claims).chain(no_surge)
    }
}

pub(super) fn count(value: &Value, default: u32) -> u32 {
    value.as_u64().map_or(default, |it| it.min(i32::MAX as u64) as u32)
}

/// A probe that fails 3 times, every 10 s and with a timeout of 1 s, may take 31 s to show a bad config.
fn config_trial(spec: &Value) -> SignedDuration {
    let containers = ["containers", "initContainers"].map(|list| items(&spec["template"]["spec"][list]));
    let probes =
        containers.into_iter().flatten().flat_map(|it| [&it["readinessProbe"], &it["livenessProbe"]]);
    let to_fail = probes.filter(|it| it.is_object()).map(|probe| {
        // Kubernetes takes 0 for the default.
        let field =
            |name: &str, default| Some(count(&probe[name], 0)).filter(|it| *it > 0).unwrap_or(default);
        let (period, timeout) = (field("periodSeconds", 10), field("timeoutSeconds", 1));
        field("failureThreshold", 3).saturating_mul(period.max(timeout)).saturating_add(timeout)
    });
    let longest = to_fail.fold(count(&spec["minReadySeconds"], 0), Ord::max);
    SignedDuration::from_secs(longest.into()).max(SHORTEST_CONFIG_TRIAL)
}

impl WorkloadSpec {
    /// How many of `size` pods may change at once. Kubernetes rounds a percent up only for a DaemonSet.
    pub fn max_unavailable(&self, size: u32) -> u32 {
        let percent = match &self.max_unavailable {
            Value::String(text) => text.trim_end_matches('%').parse::<u32>().unwrap_or(0),
            Value::Null if self.kind.is_deployment() => 25,
            number => return count(number, 1).max(1),
        };
        let hundredths = u64::from(size) * u64::from(percent.min(100));
        let pods =
            if self.kind == WorkloadKind::DaemonSet { hundredths.div_ceil(100) } else { hundredths / 100 };
        (pods as u32).max(1)
    }

    /// Whether the change from `old` has to wait for the step that gives this revision all the traffic.
    ///
    /// A DaemonSet's controller adds and removes pods as soon as its template names other nodes.
    pub fn changes_in_one_step(&self, old: &Self) -> bool {
        let moves = self.kind == WorkloadKind::DaemonSet && self.placement != old.placement;
        moves || [self, old].iter().any(|it| it.exclusive == Some(Exclusive::Recreate))
    }

    /// How it takes over from the incumbent's workload of that kind and name in Incremental mode, and why.
    pub fn way_from(&self, old: Option<&Self>) -> (Way, String) {
        let Some(old) = old else {
            return (
                if self.kind.is_deployment() { Way::SideBySide } else { Way::InPlace },
                "it is new".into(),
            );
        };
        let exclusive = self.exclusive.as_ref().or(old.exclusive.as_ref());
        let (way, why) = match exclusive {
            _ if self.revision == old.revision && self.config == old.config => {
                (Way::Kept, "its pod template and config are unchanged")
            }
            _ if self.revision == old.revision => (Way::Reload, "only its Reload config changed"),
            Some(exclusive) => return (Way::InPlace, format!("it changed, and {exclusive}")),
            None if self.changes_in_one_step(old) => {
                (Way::InPlace, "it changes its nodes, which waits for all the traffic")
            }
            None if self.kind.is_deployment() => (Way::SideBySide, "its pod template or config changed"),
            None => (Way::InPlace, "its pod template or config changed"),
        };
        (way, why.into())
    }
}
