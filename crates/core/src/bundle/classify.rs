//! Sorts objects into those that each release has a copy of, and those that releases share.

use super::decode::Object;
use super::invalid::Invalid;
use super::references::has_pods;
use super::targeting::{self, covers, pod_selector, scaled_deployment};
use super::{Form, Key, Needs, Shared, Workload};
use crate::model::{Bounds, Provides, digest, fit_label};

pub fn is_per_release(object: &Object) -> bool {
    object.id.is("apps", "Deployment") && !object.is_marked_shared()
}

pub fn check(objects: &[Object]) -> Result<(), Invalid> {
    let (deployments, shared): (Vec<_>, Vec<_>) = objects.iter().partition(|object| is_per_release(object));
    for deployment in &deployments {
        for service in shared.iter().filter(|service| selects(service, deployment)) {
            // Baton's selector would silently cut the shared workload off.
            if let Some(other) = shared.iter().find(|other| selects(service, other)) {
                let (service, deployment) = (service.id.name.clone(), deployment.id.name.clone());
                return Err(Invalid::MixedService { service, deployment, shared: other.id.clone().into() });
            }
        }
        // Two autoscalers fight, and a pod under two budgets can never be evicted.
        let scalers =
            shared.iter().filter(|it| scales(it, deployment) && Bounds::of(&it.id, &it.manifest).is_some());
        let budgets = shared.iter().filter(|it| covers(&it.manifest, &deployment.manifest));
        for rivals in [Vec::from_iter(scalers), Vec::from_iter(budgets)] {
            if let [first, second, ..] = rivals[..] {
                return Err(Invalid::contested(&deployment.id, &first.id, &second.id));
            }
        }
    }
    if objects.iter().any(|it| it.workload_kind().is_some()) { Ok(()) } else { Err(Invalid::NoWorkload) }
}

pub fn classify(objects: Vec<(Object, Needs)>, key: &Key) -> (Vec<Workload>, Vec<Shared>) {
    let (deployments, shared): (Vec<_>, Vec<_>) = objects.into_iter().partition(|(it, _)| is_per_release(it));
    // A budget that covers a shared workload too keeps its selector, as those pods have none of Baton's labels.
    let is_per_release_budget = |budget: &&Object| {
        !shared.iter().any(|(other, _)| other.id.group == "apps" && covers(&budget.manifest, &other.manifest))
    };
    let workload = |(deployment, needs): (Object, Needs)| {
        let others = || shared.iter().map(|(object, _)| object);
        let bounds =
            others().filter(|it| scales(it, &deployment)).find_map(|it| Bounds::of(&it.id, &it.manifest));
        let budget =
            others().find(|it| covers(&it.manifest, &deployment.manifest)).filter(is_per_release_budget);
        let replicas = deployment.manifest["spec"]["replicas"].as_u64().unwrap_or(1) as u32;
        let services = shared.iter().filter(|(service, _)| selects(service, &deployment));
        Workload {
            name: fit_label(&deployment.id.name),
            full_size: bounds.map_or(replicas, |bounds| bounds.fit(replicas)),
            bounds,
            has_stable_selector: bounds.is_none() && others().any(|it| scales(it, &deployment)),
            budget: budget.map(|budget| budget.id.name.clone()),
            services: services.map(|(service, _)| service.id.name.clone()).collect(),
            needs,
            manifest: deployment.manifest,
        }
    };
    let workloads: Vec<_> = deployments.into_iter().map(workload).collect();

    let is_backed = |service: &Object| {
        workloads.iter().any(|it| it.services.contains(&service.id.name) && it.full_size > 0)
            || shared.iter().any(|(other, _)| selects(service, other))
    };
    let share = |(object, needs): &(Object, Needs)| {
        let selects_nothing =
            object.id.is_service() && pod_selector(&object.manifest).is_some() && !is_backed(object);
        let (Object { id, manifest }, needs) = (object.clone(), needs.clone());
        let routed = id.is_service() && workloads.iter().any(|workload| workload.services.contains(&id.name));
        Shared {
            digest: if id.is_secret() { key.digest(&manifest) } else { digest(manifest.to_string()) },
            provides: Provides::of(&id, &manifest, routed),
            selects_nothing,
            scales: scaled_deployment(&manifest)
                .map(fit_label)
                .filter(|name| workloads.iter().any(|it| it.name == *name)),
            is_pods_budget: id.is("policy", "PodDisruptionBudget")
                && workloads.iter().any(|workload| workload.budget.as_ref() == Some(&id.name)),
            needs: has_pods(&manifest).then_some(needs),
            id,
            manifest,
            form: Form::AsWritten,
        }
    };
    let shared = shared.iter().map(share).collect();
    (workloads, shared)
}

/// Warns of each Deployment that has both kinds of autoscaler.
pub fn scaled_twice(objects: &[Object]) -> impl Iterator<Item = String> {
    let scaled_twice = objects
        .iter()
        .filter(|it| is_per_release(it) && objects.iter().filter(|scaler| scales(scaler, it)).count() > 1);
    scaled_twice.map(|it| {
        format!("Warning: {} is scaled horizontally too, so its VerticalPodAutoscaler starts each release with no history.", it.id)
    })
}

fn scales(autoscaler: &Object, deployment: &Object) -> bool {
    targeting::scales(&autoscaler.manifest, &deployment.id)
}

fn selects(service: &Object, workload: &Object) -> bool {
    workload.id.group == "apps"
        && service.id.is_service()
        && targeting::selects(&service.manifest, &workload.manifest)
}
