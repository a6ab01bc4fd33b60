//! What is cached of a member's objects: the part that the planner reads.

use std::collections::BTreeSet;
use std::sync::Arc;

use baton_api::{WorkloadKind, keys};
use baton_core::bundle;
use baton_core::model::{
    AppKey, Bounds, Cause, Deletion, Endpoints, FileDigests, Pod, PodConfig, PodState, Provides,
    ReleaseService, Selects, Service, Workload, annotation, digest, label,
};
use jiff::SignedDuration;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::ObjectMeta;

use crate::runtime::Cacheable;

/// Whether Baton's Services or budgets select by this label.
pub fn is_membership(key: &str) -> bool {
    [keys::SERVICE_PREFIX, keys::BUDGET_PREFIX, keys::RELEASE_PREFIX].iter().any(|it| key.starts_with(it))
}

fn labels_after(metadata: &ObjectMeta, prefix: &str) -> BTreeSet<String> {
    metadata.labels.iter().flatten().filter_map(|(key, _)| key.strip_prefix(prefix)).map(Into::into).collect()
}

fn file_digests(pod: &ObjectMeta) -> FileDigests {
    let files = pod.annotations.iter().flatten().filter(|(key, _)| key.starts_with(keys::CONFIG_PREFIX));
    files.map(|(key, text)| (key.clone(), digest(text))).collect()
}

/// What the three kinds have in common.
pub fn read_workload(
    kind: WorkloadKind,
    metadata: &ObjectMeta,
    template: &ObjectMeta,
    replicas: Option<i32>,
    min_ready_seconds: Option<i32>,
) -> Option<Workload> {
    let replicas = replicas.and_then(|count| count.try_into().ok()).unwrap_or_default();
    let written = annotation(metadata, keys::GENERATION).and_then(|text| text.parse().ok());
    let pod_labels = template.labels.iter().flatten().map(|(key, _)| key);
    Some(Workload {
        kind,
        release: label(metadata, keys::RELEASE)?.to_owned(),
        name: label(metadata, keys::WORKLOAD)?.to_owned(),
        full_size: annotation(metadata, keys::FULL_SIZE)
            .and_then(|text| text.parse().ok())
            .unwrap_or(replicas),
        bounds: annotation(metadata, keys::BOUNDS).and_then(Bounds::parse),
        services: labels_after(template, keys::SERVICE_PREFIX),
        replicas,
        scaled_at: annotation(metadata, keys::SCALED_AT)
            .and_then(|text| text.parse().ok())
            .or(metadata.creation_timestamp.as_ref().map(|time| time.0))?,
        min_ready: SignedDuration::from_secs(min_ready_seconds.unwrap_or_default().into()),
        edited: written != metadata.generation,
        creation_failure: None,
        memberships: pod_labels.filter(|key| is_membership(key)).cloned().collect(),
        config_release: label(template, keys::CONFIG_RELEASE).map(Into::into),
        digest: annotation(metadata, keys::DIGEST).map(Into::into),
        is_updating: annotation(metadata, keys::UPDATING).is_some(),
        is_unobserved: false,
    })
}

impl Cacheable for Workload {
    type Object = Deployment;
    type Group = AppKey;

    fn read(deployment: &Deployment, _: Option<&Self>) -> Option<(AppKey, Self)> {
        let (metadata, spec) = (&deployment.metadata, deployment.spec.as_ref()?);
        let template = spec.template.metadata.as_ref()?;
        let conditions = deployment.status.iter().flat_map(|status| &status.conditions).flatten();
        let mut failures =
            conditions.filter(|found| found.type_ == "ReplicaFailure" && found.status == "True");
        let workload = Self {
            creation_failure: failures.next().map(|failure| {
                Cause::new(
                    failure.reason.as_deref().unwrap_or("FailedCreate"),
                    failure.message.as_deref().unwrap_or_default(),
                )
            }),
            ..read_workload(
                WorkloadKind::Deployment,
                metadata,
                template,
                spec.replicas,
                spec.min_ready_seconds,
            )?
        };
        // A copy that someone made to experiment with carries the labels too, and is theirs.
        let is_batons = metadata.name == Some(bundle::deployment_name(&workload.release, &workload.name));
        is_batons.then_some((AppKey::labelled_on(metadata)?, workload))
    }
}

impl Cacheable for Pod {
    type Object = core::Pod;
    type Group = AppKey;

    fn read(pod: &core::Pod, _: Option<&Self>) -> Option<(AppKey, Self)> {
        let (metadata, status) = (&pod.metadata, pod.status.as_ref()?);
        if matches!(status.phase.as_deref(), Some("Failed" | "Succeeded")) {
            return None;
        }
        let controller = metadata.owner_references.iter().flatten().find(|it| it.controller == Some(true));
        let observed = Self {
            name: metadata.name.clone()?,
            uid: metadata.uid.clone()?,
            kind: controller.and_then(|it| WorkloadKind::parse(&it.kind)).unwrap_or_default(),
            selected_as: labels_after(metadata, keys::RELEASE_PREFIX),
            config: label(metadata, keys::CONFIG_RELEASE).map(|release| PodConfig {
                release: release.into(),
                files: file_digests(metadata),
                changed_at: annotation(metadata, keys::CONFIG_CHANGED_AT).and_then(|text| text.parse().ok()),
                was_unhealthy: annotation(metadata, keys::WAS_UNHEALTHY) == Some("true"),
            }),
            release: label(metadata, keys::RELEASE)?.to_owned(),
            workload: label(metadata, keys::WORKLOAD)?.to_owned(),
            template: label(metadata, "pod-template-hash").unwrap_or_default().to_owned(),
            on: label(metadata, keys::TRAFFIC) == Some("on"),
            in_release_service: label(metadata, keys::IN_RELEASE_SERVICE) == Some("true"),
            has_low_deletion_cost: annotation(metadata, keys::TURNING_OFF) == Some("true"),
            state: PodState::read(metadata.creation_timestamp.as_ref()?.0, status),
            deletion: metadata.deletion_timestamp.as_ref().map(|end| Deletion {
                grace: SignedDuration::from_secs(metadata.deletion_grace_period_seconds.unwrap_or_default()),
                end: end.0,
            }),
        };
        Some((AppKey::labelled_on(metadata)?, observed))
    }
}

/// One watch serves both.
pub enum AnyService {
    Shared(Arc<Service>),
    ReleaseService(Arc<ReleaseService>),
}

impl Cacheable for AnyService {
    type Object = core::Service;
    type Group = AppKey;

    fn read(service: &core::Service, _: Option<&Self>) -> Option<(AppKey, Self)> {
        let (metadata, spec) = (&service.metadata, service.spec.as_ref()?);
        let (application, name) = (AppKey::labelled_on(metadata)?, metadata.name.clone()?);
        let fields = serde_json::to_value(spec).ok()?;
        let selects = annotation(metadata, keys::SELECTS).and_then(Selects::decode);
        if let Some((service, release)) = label(metadata, keys::COPY_OF).zip(label(metadata, keys::RELEASE)) {
            let selects = selects.unwrap_or_else(|| Selects::Release(release.into()));
            let intact =
                spec.selector == Some(bundle::release_service_selector(&application.name, service, &selects));
            let release_service = ReleaseService {
                name,
                service: service.into(),
                release: release.into(),
                selects,
                intact,
                provides: Provides::of_service(&fields, true),
            };
            return Some((application, Self::ReleaseService(release_service.into())));
        }
        let intact = selects
            .as_ref()
            .is_none_or(|selects| spec.selector == Some(bundle::selector(&application.name, &name, selects)));
        let provides = Provides::of_service(&fields, selects.is_some());
        let is_overlapping = spec.selector == Some(bundle::overlapping_selector(&name));
        Some((application, Self::Shared(Service { name, selects, intact, is_overlapping, provides }.into())))
    }
}

impl Cacheable for Endpoints {
    type Object = EndpointSlice;
    type Group = AppKey;

    /// A slice carries its Service's labels.
    fn read(slice: &EndpointSlice, _: Option<&Self>) -> Option<(AppKey, Self)> {
        let ready = slice.endpoints.iter().filter(|endpoint| {
            endpoint.conditions.as_ref().and_then(|conditions| conditions.ready) != Some(false)
        });
        let endpoints = Self {
            service: label(&slice.metadata, "kubernetes.io/service-name")?.to_owned(),
            pods: ready.filter_map(|endpoint| endpoint.target_ref.as_ref()?.name.clone()).collect(),
        };
        Some((AppKey::labelled_on(&slice.metadata)?, endpoints))
    }
}
