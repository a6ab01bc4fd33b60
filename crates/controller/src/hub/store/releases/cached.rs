//! A Release, as the controller works with it: without its manifests, and with its record read.

use std::sync::{Arc, OnceLock};

use baton_api::{Phase, Release, ReleaseSpec, ReleaseStatus, Strategy, keys};
use baton_core::bundle::{nesting, restore_nulls};
use baton_core::model::{AppKey, label, stored};
use baton_core::plan::history::{Commands, Signature};
use baton_core::plan::rollout::{
    Bundled, FollowSpec, Record, Refusal, ReleaseInfo, Summary, UserAnnotations,
};
use baton_core::plan::stamp::Stamp;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use crate::hub::store::annotations::on_release;
use crate::hub::store::bundles::bundle_name;

const FLUX_LABEL: &str = "kustomize.toolkit.fluxcd.io/name";

pub struct CachedRelease {
    pub info: Arc<ReleaseInfo>,
    pub status: Option<ReleaseStatus>,
    /// The summary that the status of this version was found to show already, if it is superseded.
    pub unchanged_summary: OnceLock<Box<Summary>>,
    pub stamp: Option<ReleaseStamp>,
    /// Why it was last found `Invalid`, until it has a record.
    pub refusal: Option<Arc<Refusal>>,
    pub commands: Commands,
    pub signature: Option<(Signature, String)>,
    pub deleted_at: Option<Timestamp>,
    pub bundle_of: Option<String>,
    pub has_chart: bool,
    pub adopts: bool,
    pub(super) finalizers: Vec<String>,
    /// With the manifests. It is kept only until the Release has a record or a status, to spare a read.
    pub(super) new_spec: Option<Box<ReleaseSpec>>,
    pub order: Order,
}

/// Creation times have whole seconds. Within one, the order in which Releases were first seen.
pub type Order = (Timestamp, bool, u64);

/// With the nulls of its patches, which the API server drops.
pub fn whole_spec(mut spec: ReleaseSpec, metadata: &ObjectMeta) -> ReleaseSpec {
    restore_nulls(&mut spec.overrides, metadata, "/spec/overrides");
    spec
}

fn is_new(release: &Release) -> bool {
    release.status.as_ref().is_none_or(|status| status.phase.is_none())
}

#[derive(Clone)]
pub struct ReleaseStamp {
    pub stamp: Stamp,
    /// The UID of its controlling owner. A restore may have dropped it.
    pub owner: Option<String>,
}

impl ReleaseStamp {
    fn on(metadata: &ObjectMeta) -> Option<Self> {
        let owner = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
        let stamp = stored::read(on_release(metadata, keys::STAMP)?).ok()?;
        Some(Self { stamp, owner: owner.map(|owner| owner.uid.clone()) })
    }
}

impl CachedRelease {
    pub fn shows_queued(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.phase == Some(Phase::Queued))
    }

    /// The bundle that it has, or is to have.
    pub fn bundle_name(&self) -> Option<&str> {
        let recorded = self.info.record().map(|record| record.release.bundle.as_str());
        recorded.or(self.info.bundle.as_deref().ok())
    }

    pub(super) fn read(release: &Release, previous: Option<&Self>) -> Option<Self> {
        if let Some(previous) = previous {
            return Self::read_as(release, previous.info.identity.clone(), previous.order, Some(previous));
        }
        let version = release.resource_version()?.parse().unwrap_or_default();
        let order = (release.creation_timestamp()?.0, is_new(release), version);
        Self::read_as(release, identity(release), order, None)
    }

    /// The identity and the order are those of its first reading.
    pub(super) fn read_as(
        release: &Release,
        identity: String,
        order: Order,
        previous: Option<&Self>,
    ) -> Option<Self> {
        let (metadata, spec) = (&release.metadata, &release.spec);
        let (namespace, name, generation) = (release.namespace()?, release.name_any(), metadata.generation?);
        let deleting = metadata.deletion_timestamp.is_some();
        let has_finalizer = release.finalizers().iter().any(|finalizer| finalizer == keys::FINALIZER);
        if deleting && !has_finalizer {
            return None;
        }
        let key = AppKey { namespace, name: spec.application.clone() };
        let annotated = read_record(on_release(metadata, keys::RECORD), &identity);
        let mirrored =
            read_record(release.status.as_ref().and_then(|status| status.record.as_deref()), &identity);
        let shows_slot = matches!(&mirrored, Ok(Some(record)) if record.slot);
        // The status can lag, so to remove the annotation would otherwise take the last decisions back.
        let latest = match (&annotated, previous.and_then(|cached| cached.info.record())) {
            (Ok(None), Some(removed)) => Ok(Some(removed.clone())),
            _ => annotated.clone(),
        };
        let annotated_strategy =
            on_release(metadata, keys::STRATEGY).and_then(|text| stored::read(text).ok());
        let has_strategy = spec.strategy.is_some() || annotated_strategy.is_some();
        let strategy = strategy_of(release, annotated_strategy, previous);
        let record = later_of(latest, mirrored).and_then(|it| {
            if it.as_ref().is_some_and(|it| !it.retired) && !strategy.is_known() {
                Err(stored::Error::Damaged)
            } else {
                Ok(it)
            }
        });
        let (commands, target) =
            (Commands::under(release, &strategy), strategy.index_of(spec.target_step.as_ref()));
        let unknown_target = spec.target_step.as_ref().filter(|_| target.is_none()).map(|step| match step {
            IntOrString::Int(index) => index.to_string(),
            IntOrString::String(name) => name.clone(),
        });
        let shows_approval = release.status.as_ref().is_some_and(|status| {
            commands.approves(status) && Commands::observed(status).is_some_and(|it| it.approves(status))
        });
        let refusal = match record {
            Ok(None) => {
                Refusal::read(on_release(metadata, keys::INVALID), release.status.as_ref(), &identity)
            }
            _ => None,
        };
        let info = ReleaseInfo {
            name,
            generation,
            identity,
            bundle: Ok(bundle_name(&key, &release.uid()?)),
            bundled: Bundled::default(),
            follow: FollowSpec::of(spec),
            placement: spec.placement.clone().unwrap_or_default(),
            strategy,
            strategy_name: spec.strategy_name().map(Into::into),
            target_step: target.or_else(|| Some(record.as_ref().ok()?.as_ref()?.step)).unwrap_or(0),
            unknown_target,
            aborted: spec.aborted.unwrap_or_default(),
            deleting,
            annotations: UserAnnotations::read(release.annotations()),
            has_record_and_finalizer: annotated == record && has_strategy && (has_finalizer || deleting),
            record,
            has_finalizer,
            shows_slot,
            shows_approval,
            from_flux: label(metadata, FLUX_LABEL).is_some(),
        };
        Some(Self {
            new_spec: (is_new(release) && info.record().is_none())
                .then(|| whole_spec(spec.clone(), metadata).into()),
            info: Arc::new(info),
            status: release.status.clone(),
            unchanged_summary: OnceLock::new(),
            stamp: ReleaseStamp::on(metadata),
            refusal: refusal.map(Arc::new),
            commands,
            signature: Signature::on(release),
            deleted_at: metadata.deletion_timestamp.as_ref().map(|time| time.0),
            bundle_of: spec.bundle_of.clone(),
            has_chart: spec.chart.is_some(),
            adopts: spec.adopt,
            finalizers: release.finalizers().to_vec(),
            order,
        })
    }
}

/// Like the record, the copy of a Strategy is in an annotation and in the status, and either may be lost.
fn strategy_of(
    release: &Release,
    annotated: Option<Strategy>,
    previous: Option<&CachedRelease>,
) -> Arc<Strategy> {
    let copy = annotated.filter(|_| release.spec.strategy.is_none()).map(Arc::new);
    let earlier = previous.map(|it| it.info.strategy.clone()).filter(|it| it.is_known());
    copy.or(earlier).unwrap_or_else(|| Arc::new(release.strategy().clone()))
}

fn identity(Release { metadata, spec, .. }: &Release) -> String {
    let ReleaseSpec { manifests, config, chart, values, bundle_of, overrides, follow, .. } = spec;
    let mut parts =
        Vec::from([json!(metadata.namespace), json!(metadata.name), json!(manifests), json!(config)]);
    parts.extend([json!(chart), json!(values), json!(bundle_of)]);
    // A Release without these keeps the identity that it had before there were any.
    parts.extend((!overrides.is_empty() || follow.is_some()).then(|| json!([overrides, follow])));
    nesting::digest(&Value::from(parts).to_string())
}

type Read = Result<Option<Record>, stored::Error>;

/// A record about another subject came along when someone copied a Release to make this one.
fn read_record(text: Option<&str>, identity: &str) -> Read {
    Ok(text.map(stored::read::<Record>).transpose()?.filter(|record| record.subject == identity))
}

/// The annotation survives a backup without statuses, and the status survives `kubectl replace`.
fn later_of(annotated: Read, mirrored: Read) -> Read {
    match (annotated, mirrored) {
        (Err(later @ stored::Error::OtherVersion(_)), _)
        | (_, Err(later @ stored::Error::OtherVersion(_))) => Err(later),
        (Ok(Some(annotated)), Ok(Some(mirrored))) if mirrored.revision > annotated.revision => {
            Ok(Some(mirrored))
        }
        (Ok(Some(record)), _) | (_, Ok(Some(record))) => Ok(Some(record)),
        (annotated, _) => annotated,
    }
}

#[cfg(test)]
mod tests {
    use baton_core::model::ReleaseRef;

    use super::*;

    #[test]
    fn removing_the_record_does_not_go_back_to_a_status_that_lags() {
        let metadata = json!({"namespace": "shop", "name": "v1", "uid": "1", "generation": 1,
            "resourceVersion": "1", "creationTimestamp": "2026-01-01T00:00:00Z"});
        let spec = json!({"application": "shop", "strategyRef": {"name": "canary"}});
        let sides = json!({"incumbent": 0, "contender": 100});
        let strategy =
            stored::write(&json!({"steps": [{"name": "full", "capacity": sides, "traffic": sides}]}));
        let mut release: Release =
            serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
        let read = |release: &Release, previous| CachedRelease::read(release, previous).unwrap();

        let identity = read(&release, None).info.identity.clone();
        let record = |revision| {
            let release = ReleaseRef { label: "v1".into(), sequence: 1, bundle: String::new() };
            stored::write(&Record { revision, ..Record::new(&identity, release) })
        };
        release.status = Some(ReleaseStatus { record: Some(record(1)), ..ReleaseStatus::default() });
        release.annotations_mut().insert(keys::RECORD.into(), record(2));
        release.annotations_mut().insert(keys::STRATEGY.into(), strategy);
        let before = read(&release, None);

        release.annotations_mut().clear();
        let after = read(&release, Some(&before));
        assert_eq!(after.info.record().map(|record| record.revision), Some(2));
        assert!(after.info.strategy.is_known() && !after.info.has_record_and_finalizer);
    }
}
