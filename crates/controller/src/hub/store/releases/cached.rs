//! A Release, as the controller caches it: without its manifests, and with its record read.

use std::sync::{Arc, OnceLock};

use baton_api::{Phase, Release, ReleaseStatus, keys};
use baton_core::bundle::SourceId;
use baton_core::model::{AppKey, annotation, digest, label, stored};
use baton_core::plan::history::{Commands, Signature};
use baton_core::plan::rollout::{Record, Refusal, ReleaseInfo, Summary, UserAnnotations};
use baton_core::plan::stamp::Stamp;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::json;

use crate::hub::store::bundles::bundle_name;
use crate::runtime::Cacheable;

const FLUX_LABEL: &str = "kustomize.toolkit.fluxcd.io/name";

pub struct CachedRelease {
    pub info: Arc<ReleaseInfo>,
    pub status: Option<ReleaseStatus>,
    /// The summary that the status of this version was found to show already, if it is superseded.
    pub unchanged_summary: OnceLock<Box<Summary>>,
    pub sources: Vec<SourceId>,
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
    /// Creation times have whole seconds. Within one, the order in which they were first seen.
    pub order: (Timestamp, bool, u64),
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
        let stamp = stored::read(annotation(metadata, keys::STAMP)?).ok()?;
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
}

impl Cacheable for CachedRelease {
    type Object = Release;
    type Group = AppKey;

    fn read(release: &Release, previous: Option<&Self>) -> Option<(AppKey, Self)> {
        let (metadata, spec) = (&release.metadata, &release.spec);
        let (namespace, name, generation) = (release.namespace()?, release.name_any(), metadata.generation?);
        let deleting = metadata.deletion_timestamp.is_some();
        let has_finalizer = release.finalizers().iter().any(|finalizer| finalizer == keys::FINALIZER);
        if deleting && !has_finalizer {
            return None;
        }
        let key = AppKey { namespace, name: spec.application.clone() };
        let identity = previous.map_or_else(
            || {
                digest(
                    json!([
                        key.namespace,
                        name,
                        spec.manifests,
                        spec.config,
                        spec.chart,
                        spec.values,
                        spec.bundle_of
                    ])
                    .to_string(),
                )
            },
            |cached| cached.info.identity.clone(),
        );
        let annotated = read_record(annotation(metadata, keys::RECORD), &identity);
        let mirrored =
            read_record(release.status.as_ref().and_then(|status| status.record.as_deref()), &identity);
        let shows_slot = matches!(&mirrored, Ok(Some(record)) if record.slot);
        let record = later_of(annotated.clone(), mirrored);
        let refusal = match record {
            Ok(None) => {
                Refusal::read(annotation(metadata, keys::INVALID), release.status.as_ref(), &identity)
            }
            _ => None,
        };
        let info = ReleaseInfo {
            name,
            generation,
            identity,
            bundle: Ok(bundle_name(&key, &release.uid()?)),
            cluster_scoped: None,
            snapshots: [].into(),
            placement: spec.placement.clone().unwrap_or_default(),
            strategy: Arc::new(spec.strategy.clone()),
            target_step: spec.target_index(),
            aborted: spec.aborted.unwrap_or_default(),
            deleting,
            annotations: UserAnnotations::read(release.annotations()),
            has_record_and_finalizer: annotated == record && (has_finalizer || deleting),
            record,
            has_finalizer,
            shows_slot,
            from_flux: label(metadata, FLUX_LABEL).is_some(),
        };
        let is_new = release.status.as_ref().is_none_or(|status| status.phase.is_none());
        let version = release.resource_version()?.parse().unwrap_or_default();
        let cached = Self {
            info: Arc::new(info),
            status: release.status.clone(),
            unchanged_summary: OnceLock::new(),
            sources: spec.config.iter().map(|entry| SourceId::of(entry, &key.namespace)).collect(),
            stamp: ReleaseStamp::on(metadata),
            refusal: refusal.map(Arc::new),
            commands: Commands::of(release),
            signature: Signature::on(release),
            deleted_at: metadata.deletion_timestamp.as_ref().map(|time| time.0),
            bundle_of: spec.bundle_of.clone(),
            has_chart: spec.chart.is_some(),
            adopts: spec.adopt,
            finalizers: release.finalizers().to_vec(),
            order: previous
                .map_or((metadata.creation_timestamp.as_ref()?.0, is_new, version), |cached| cached.order),
        };
        Some((key, cached))
    }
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
