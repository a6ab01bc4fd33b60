//! The state of the world in lines, for transcripts, for `expect`, and to compare two runs.

use std::collections::BTreeMap;

use baton_api::{Phase, WorkloadKind, keys};
use baton_core::bundle::{Form, Shared, job_name, pause_of, paused_replicas};
use baton_core::model::{ObjectId, Stage, WorkloadRef, digest, release_service_name};
use baton_core::plan::rollout::Summary;

use super::{Instance, World, pods};
use crate::cluster::{Cluster, SERVICE, is_watched};
use crate::hub::Object;

pub(super) fn headline(status: &Summary) -> String {
    let step = status.achieved.as_ref().map(|step| format!(" at {}", step.name));
    let batch = status.batch.map(|it| format!(", batch {} of {}", it.number, it.count));
    format!("{}{}{}", status.phase, step.unwrap_or_default(), batch.unwrap_or_default())
}

fn list(items: impl IntoIterator<Item = String>, separator: &str) -> String {
    Some(Vec::from_iter(items).join(separator)).filter(|text| !text.is_empty()).unwrap_or("nothing".into())
}

/// Such as `v1=4 v2=1`.
fn by_release<'a>(counts: impl Iterator<Item = (&'a String, u32)>) -> String {
    let mut totals = BTreeMap::<_, u32>::new();
    counts
        .filter(|(_, count)| *count > 0)
        .for_each(|(release, count)| *totals.entry(release).or_default() += count);
    list(totals.iter().map(|(release, total)| format!("{release}={total}")), " ")
}

fn release_lines(name: &str, Object { status, conditions, .. }: &Object) -> Vec<String> {
    let Some(status) = status else { return vec![format!("{name} has no status")] };
    let conditions = conditions.iter().filter_map(|it| match (it.type_.as_str(), it.status.as_str()) {
        ("Forced" | "GatesSkipped", "True") => Some(format!("{}({})", it.type_, it.message)),
        (_, "True") => Some(it.type_.clone()),
        ("Healthy" | "IncumbentHealthy", _) => Some(format!("{}={}", it.type_, it.reason)),
        _ => None,
    });
    let incumbent = status.incumbent.as_ref().map(|it| format!(", incumbent {it}")).unwrap_or_default();
    let clusters = status.clusters.iter().map(|it| {
        let skipped = it.skipped.as_ref().map(|why| format!(" skipped ({why})")).unwrap_or_default();
        format!("{}{}{skipped}", it.name, if it.achieved { " achieved" } else { " lags" })
    });
    let checks = status
        .checks
        .iter()
        .map(|it| format!("{} {:?} in {} ({})", it.name, it.result, it.cluster, it.failures));
    let sad_pods = status.sad_pods.iter().map(|it| format!("{} in {}", it.name, it.cluster));
    let lines = [
        Some(format!("{name} is {}{incumbent} [{}]", headline(status), Vec::from_iter(conditions).join(" "))),
        Some(format!("{name} says {}", status.message.replace('\n', " "))),
        status
            .clusters
            .iter()
            .any(|it| !it.achieved)
            .then(|| format!("{name} clusters: {}", list(clusters, ", "))),
        (!status.checks.is_empty()).then(|| format!("{name} checks: {}", list(checks, ", "))),
        (!status.sad_pods.is_empty())
            .then(|| format!("{name} lists {} pods: {}", status.sad_pods.len(), list(sad_pods, ", "))),
    ];
    lines.into_iter().flatten().collect()
}

/// Such as `shop: v1=2 v2=2, route: v1=50 v2=50`.
fn traffic(cluster: &Cluster) -> String {
    let shared = "shared".to_owned();
    let services = cluster.live.endpoints.iter().map(|slice| {
        let pods = cluster.live.pods.iter().filter(|pod| slice.pods.contains(&pod.name));
        (
            slice.service.clone(),
            by_release(pods.map(|pod| (if is_watched(pod) { &pod.release } else { &shared }, 1))),
        )
    });
    let route = cluster.route.accepted.as_ref().map(|routing| {
        let shares = routing.shares.values().flatten().filter(|share| !share.is_down);
        (
            "route".into(),
            by_release(shares.map(|share| (&share.release, share.weight))).replace("nothing", "as written"),
        )
    });
    let all = BTreeMap::from_iter(services).into_iter().chain(route);
    list(all.map(|(name, releases)| format!("{name}: {releases}")), ", ")
}

fn sizes(cluster: &Cluster) -> String {
    let unmanaged = "unmanaged".to_owned();
    let others = cluster.unmanaged.iter().map(|(_, pods)| (&unmanaged, pods.len() as u32));
    let deployments = cluster.live.workloads.iter().filter(|it| it.kind.is_deployment());
    by_release(deployments.map(|it| (&it.release, it.replicas)).chain(others))
}

fn describe(release: &str, object: &Shared) -> String {
    let (id, spec) = (&object.id, &object.manifest["spec"]);
    let paused =
        paused_replicas(&pause_of(&object.manifest)).map(|it| format!(" paused at {it}")).unwrap_or_default();
    match (&object.form, id.kind.as_str()) {
        (Form::Copy, "HorizontalPodAutoscaler") => {
            format!("{id} from {} to {}", spec["minReplicas"], spec["maxReplicas"])
        }
        _ if object.scales.is_some() => format!("{id} for {release}{paused}"),
        (Form::Adapted { .. }, "PodDisruptionBudget") => {
            let releases =
                spec["selector"]["matchExpressions"][0]["values"].to_string().replace(['"', '[', ']'], "");
            let on =
                if spec["selector"]["matchLabels"][keys::TRAFFIC].is_string() { " that are on" } else { "" };
            format!("{id} for {} pods of {releases}{on}", spec["minAvailable"])
        }
        (Form::Adapted { .. }, _) => format!("{id} adapted"),
        _ if spec["of"].is_string() => format!("{id} of {release}"),
        _ => id.to_string(),
    }
}

fn objects(cluster: &Cluster) -> String {
    let live = &cluster.live;
    let mut all = Vec::from_iter(
        live.workloads.iter().map(|it| WorkloadRef::own(it.kind, &it.name, &it.release).object().to_string()),
    );
    all.extend(cluster.objects.values().map(|(release, object)| describe(release, object)));
    all.extend(live.release_services.iter().map(|it| format!("Service {}", it.name)));
    all.extend(cluster.jobs.keys().map(|(release, hook)| format!("Job {}", job_name(release, hook))));
    all.extend(live.pinned.iter().map(ToString::to_string));
    all.extend(live.live.iter().map(|(id, copy)| match copy.digest.as_str() {
        "" => format!("{id} of sequence {}", copy.sequence),
        value => format!("{id}={value}"),
    }));
    all.sort();
    list(all, ", ")
}

/// Between two releases, these belong to whichever last ran alone.
fn depends_on_order(id: &ObjectId) -> bool {
    matches!(id.kind.as_str(), "NetworkPolicy" | "Gadget" | "Role")
}

impl World {
    /// With `is_brief`, what all of an application's clusters have in common is said once, of `each`.
    pub(super) fn state(&self, is_brief: bool) -> Vec<String> {
        let mut lines = Vec::new();
        for (index, app) in self.apps.iter().enumerate() {
            lines.extend(app.objects.iter().flat_map(|(name, object)| release_lines(name, object)));
            let instances = Vec::from_iter(self.instances.iter().filter(|instance| instance.app == index));
            for (verb, describe) in
                [("runs", sizes as fn(&Cluster) -> String), ("serves", traffic), ("has", objects)]
            {
                let texts = Vec::from_iter(instances.iter().map(|instance| describe(&instance.cluster)));
                if is_brief && texts.iter().all(|text| *text == texts[0]) {
                    lines.push(format!(
                        "{} {verb} {}",
                        instances[0].title.replace(&instances[0].cluster_name, "each"),
                        texts[0]
                    ));
                } else {
                    lines.extend(
                        instances
                            .iter()
                            .zip(texts)
                            .map(|(instance, text)| format!("{} {verb} {text}", instance.title)),
                    );
                }
            }
            let own = Vec::from_iter(
                instances.iter().filter(|it| it.has_ways()).map(|it| (*it, pods::lines(&it.cluster))),
            );
            for (position, (instance, texts)) in own.iter().enumerate() {
                for text in texts {
                    if !is_brief || !own.iter().all(|(_, other)| other.contains(text)) {
                        lines.push(format!("{} {text}", instance.title));
                    } else if position == 0 {
                        lines.push(format!(
                            "{} {text}",
                            instance.title.replace(&instance.cluster_name, "each")
                        ));
                    }
                }
            }
        }
        for (name, budget) in self.queue.budgets() {
            let (usage, queued) = (self.queue.tally(budget), self.queue.queued_under(name));
            let [moving, failing] =
                [usage.moving, usage.failing].map(|keys| list(keys.iter().map(ToString::to_string), " "));
            lines.push(format!(
                "{name} moving: {moving}, failing: {failing}, queued: {queued}, halted: {}",
                usage.halted
            ));
        }
        lines
    }

    /// What faults must not change: each phase, and what runs, serves and is installed in each cluster.
    pub fn outcome(&self) -> String {
        // How many follow Releases a change takes depends on when each cluster could be reached.
        let objects =
            self.apps.iter().flat_map(|app| &app.objects).filter(|(_, it)| it.draft.spec.follow.is_none());
        let phases =
            objects.map(|(name, it)| format!("{name} is {:?}", it.status.as_ref().map(|it| it.phase)));
        let instances = self.instances.iter().map(|instance| {
            if instance.has_ways() {
                return self.incremental_outcome(instance);
            }
            // A definition is never deleted, so it tells only whether a rollout got as far as that.
            let objects = instance.cluster.objects.iter().filter(|(id, _)| !id.is_definition());
            let pods = &instance.cluster.live.pods;
            let is_shared = pods.iter().any(|pod| pod.release != pods[0].release);
            let objects = objects.filter(|(id, _)| !(is_shared && depends_on_order(id)));
            let versions = list(
                objects.map(|(id, (release, it))| match it.form {
                    Form::AsWritten => format!("{id} {:.6}", it.digest),
                    _ => describe(release, it),
                }),
                ", ",
            );
            format!(
                "{} runs {}, serves {}, has {versions}",
                instance.title,
                sizes(&instance.cluster),
                traffic(&instance.cluster)
            )
        });
        // A label may have a sequence number in it, and faults use up numbers.
        let releases = self.apps.iter().flat_map(|app| &app.application.releases);
        let labels = releases.filter_map(|it| Some((&it.record()?.release.label, &it.name)));
        labels.fold(list(phases.chain(instances), "\n"), |text, (label, name)| {
            let services = [label, name].map(|release| release_service_name(SERVICE, release));
            text.replace(&services[0], &services[1]).replace(label, name)
        })
    }

    /// It goes by content, since a race may decide which release brought a revision or last wrote an object.
    fn incremental_outcome(&self, instance: &Instance) -> String {
        let Instance { title, cluster, app, .. } = instance;
        let mut phases = self.apps[*app].objects.values().flat_map(|it| &it.status).map(|it| it.phase);
        let has_arrived = |phase| {
            matches!(
                phase,
                Phase::Complete
                    | Phase::WaitingForCommand
                    | Phase::Aborted
                    | Phase::Superseded
                    | Phase::Invalid
            )
        };
        // How many pods had changed in place before a rollout was held is a matter of timing.
        if !phases.all(has_arrived) {
            return format!("{title} is held");
        }
        let is_split = instance.intent.as_ref().is_some_and(|it| it.stage == Stage::Rolling);
        // An abort may come before or after a shared StatefulSet or DaemonSet is taken over as a workload.
        let is_compared = |id: &ObjectId| !id.is_definition() && WorkloadKind::parse(&id.kind).is_none();
        let objects = cluster.objects.values().map(|(_, it)| it).filter(|it| is_compared(&it.id));
        let objects = objects.filter(|it| !(is_split && depends_on_order(&it.id))).map(|it| match it.form {
            Form::AsWritten => format!("{} {:.6}", it.id, digest(it.manifest.to_string())),
            _ => it.id.kind.clone(),
        });
        format!("{title} runs {}, has {}", pods::contents(cluster), list(objects, ", "))
    }

    pub(super) fn log_traffic(&mut self, index: usize) {
        if let Some(transcript) = &mut self.transcript {
            let instance = &self.instances[index];
            transcript.log(self.now, &instance.title, format!("serves {}", traffic(&instance.cluster)));
        }
    }
}
