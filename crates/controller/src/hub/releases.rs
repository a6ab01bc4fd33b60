//! Releases as the planner reads them, and the record and finalizer that Baton puts on them.

use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock};

use baton_api::{Phase, Release, ReleaseStatus, keys};
use baton_core::bundle::{Invalid, SourceId};
use baton_core::model::{AppKey, annotation, digest, label, stored};
use baton_core::plan::history::{Commands, Signature};
use baton_core::plan::rollout::{Record, ReleaseInfo, Summary, UserAnnotations};
use jiff::Timestamp;
use kube::api::Patch;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Hub;
use super::bundles::bundle_name;
use super::preparing::Preparation;
use super::stamping::ReleaseStamp;
use crate::runtime::{Fact, Item, deadline, patch_params};

const FLUX_LABEL: &str = "kustomize.toolkit.fluxcd.io/name";

pub struct KnownRelease {
    pub candidate: Arc<ReleaseInfo>,
    pub status: Option<ReleaseStatus>,
    /// What this version of a superseded Release was found to say already.
    pub shown: OnceLock<Box<Summary>>,
    pub sources: Vec<SourceId>,
    pub stamp: Option<ReleaseStamp>,
    /// Set once its manifests have been found invalid, which no edit can mend.
    pub invalid: Arc<OnceLock<Invalid>>,
    pub commands: Commands,
    pub signature: Option<(Signature, String)>,
    pub deleted_at: Option<Timestamp>,
    pub bundle_of: Option<String>,
    /// The number of the last history entry that has gone to the archive.
    pub archived: Arc<AtomicU32>,
    pub has_chart: bool,
    pub adopts: bool,
    pub preparation: Arc<Mutex<Preparation>>,
    finalizers: Vec<String>,
    /// Creation times have whole seconds. Within one, the order in which they were first seen.
    pub order: (Timestamp, bool, u64),
}

pub type Known = Arc<Item<KnownRelease>>;

impl KnownRelease {
    pub fn shows_queued(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.phase == Some(Phase::Queued))
    }

    /// The bundle that it has, or is to have.
    pub fn bundle_name(&self) -> Option<&str> {
        let recorded = self.candidate.record().map(|record| record.release.bundle.as_str());
        recorded.or(self.candidate.bundle.as_deref().ok())
    }
}

impl Fact for KnownRelease {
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
            |known| known.candidate.identity.clone(),
        );
        let annotated = read_record(annotation(metadata, keys::RECORD), &identity);
        let mirrored =
            read_record(release.status.as_ref().and_then(|status| status.record.as_deref()), &identity);
        let shows_slot = matches!(&mirrored, Ok(Some(record)) if record.slot);
        let record = later_of(annotated.clone(), mirrored);
        let candidate = ReleaseInfo {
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
            intact: annotated == record && (has_finalizer || deleting),
            record,
            has_finalizer,
            shows_slot,
            from_flux: label(metadata, FLUX_LABEL).is_some(),
        };
        let is_new = release.status.as_ref().is_none_or(|status| status.phase.is_none());
        let version = release.resource_version()?.parse().unwrap_or_default();
        let known = Self {
            candidate: Arc::new(candidate),
            status: release.status.clone(),
            shown: OnceLock::new(),
            sources: spec.config.iter().map(|entry| SourceId::of(entry, &key.namespace)).collect(),
            stamp: ReleaseStamp::on(metadata),
            invalid: previous.map(|known| known.invalid.clone()).unwrap_or_default(),
            commands: Commands::of(release),
            signature: Signature::on(release),
            deleted_at: metadata.deletion_timestamp.as_ref().map(|time| time.0),
            bundle_of: spec.bundle_of.clone(),
            archived: previous.map(|known| known.archived.clone()).unwrap_or_default(),
            has_chart: spec.chart.is_some(),
            adopts: spec.adopt,
            preparation: previous.map(|known| known.preparation.clone()).unwrap_or_default(),
            finalizers: release.finalizers().to_vec(),
            order: previous
                .map_or((metadata.creation_timestamp.as_ref()?.0, is_new, version), |known| known.order),
        };
        Some((key, known))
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

impl Hub {
    /// An application's Releases, oldest first.
    pub(super) fn releases_of(&self, application: &AppKey) -> Vec<Known> {
        let mut releases = self.seen.releases.group(application);
        releases.sort_by_key(|release| release.fact.order);
        releases
    }

    pub(super) fn release_api(&self, application: &AppKey) -> Api<Release> {
        Api::namespaced(self.client.clone(), &application.namespace)
    }

    pub(super) async fn write_record(
        &self,
        application: &AppKey,
        release: &Known,
        record: &Record,
    ) -> kube::Result<()> {
        let mut finalizers = release.fact.finalizers.clone();
        if !release.fact.candidate.has_finalizer {
            finalizers.push(keys::FINALIZER.to_owned());
        }
        let metadata =
            json!({"annotations": {keys::RECORD: stored::write(record)}, "finalizers": finalizers});
        self.write_metadata(application, release, metadata).await
    }

    pub(super) async fn remove_finalizer(&self, application: &AppKey, release: &Known) -> kube::Result<()> {
        let others: Vec<_> = release.fact.finalizers.iter().filter(|name| *name != keys::FINALIZER).collect();
        self.keep_history(application, release).await;
        self.write_metadata(application, release, json!({"finalizers": others})).await?;
        self.seen.releases.forget(Some(&application.namespace), release);
        Ok(())
    }

    /// Fails if the Release has changed since the decision was made.
    async fn write_metadata(
        &self,
        application: &AppKey,
        release: &Known,
        mut metadata: Value,
    ) -> kube::Result<()> {
        metadata["resourceVersion"] = release.version.to_string().into();
        let patch = Patch::Merge(json!({"metadata": metadata}));
        let written =
            deadline(self.release_api(application).patch(&release.name, &patch_params(), &patch)).await?;
        self.seen.releases.absorb(&written);
        Ok(())
    }
}
