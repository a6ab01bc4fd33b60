//! What a Release would install, and what each step would do, against an incumbent of its own size.

use std::collections::{BTreeMap, BTreeSet};

use baton_api::{ReleaseSpec, Step, TrafficProvider};
use baton_core::bundle::{Bundle, Hook, HookPhase, Shared, Timing, Workload, deployment_name, job_name};
use baton_core::plan::replicas::percent_of;
use baton_core::plan::rollout::list;
use baton_core::plan::split::{SplitSide, split};

use super::output::table;

/// A share is far from its weight beyond this many points, or beyond this factor.
const FAR_POINTS: f64 = 10.0;
const FAR_FACTOR: f64 = 1.5;

/// `size` is for autoscaled Deployments. `incumbent` is an earlier Release of the application, with its name.
pub fn describe(
    release: &str,
    spec: &ReleaseSpec,
    bundle: &Bundle,
    incumbent: Option<&(String, Bundle)>,
    size: Option<u32>,
) -> String {
    let size_of = |it: &Workload| it.bounds.zip(size).map_or(it.full_size, |(bounds, size)| bounds.fit(size));
    let chart =
        bundle.chart.iter().map(|chart| format!("Chart version {}, {}\n", chart.version, chart.digest));
    let mut text: String =
        chart.chain(["\nObjects\n".into(), table("  ", &objects(release, bundle))]).collect();

    // Pods behind the same Services are split as one.
    let mut groups = BTreeMap::<&BTreeSet<String>, Vec<_>>::new();
    bundle.workloads.iter().for_each(|workload| groups.entry(&workload.services).or_default().push(workload));
    let mut warnings = Vec::new();
    for (services, workloads) in groups {
        let sizes: Vec<_> = workloads.iter().map(|it| size_of(it)).collect();
        let names = Vec::from_iter(workloads.iter().map(|it| it.name.as_str())).join(", ");
        let behind = Vec::from_iter(services.iter().map(String::as_str)).join(", ");
        let behind = if behind.is_empty() { "no Service".into() } else { format!("Service {behind}") };
        text += &format!("\nSteps for {names}, behind {behind}, as incumbent + contender\n");
        let has_route =
            |route: &Shared| route.backends(&bundle.namespace).any(|name| services.contains(name));
        let is_weighted = spec.strategy.traffic_provider == TrafficProvider::GatewayApi
            && bundle.shared.iter().any(has_route);
        let mut rows = vec![["STEP", "PODS", "SERVING", "WEIGHT", "REAL SHARE"].map(String::from).to_vec()];
        for step in &spec.strategy.steps {
            let Outcome { pods, serving, weight, share } = Outcome::of(step, &sizes);
            let (serving, share) = match is_weighted {
                true => (
                    (if weight < 100.0 { pods.0 } else { 0 }, if weight > 0.0 { pods.1 } else { 0 }),
                    Some(weight),
                ),
                false => (serving, share),
            };
            let pair = |(incumbent, contender): (u32, u32)| format!("{incumbent} + {contender}");
            let percents =
                |contender: f64| format!("{} + {}", percent(100.0 - contender), percent(contender));
            let name = step.name.replace(char::is_control, " ");
            let mut row = vec![
                format!("{name}{}", if step.clusters.is_some() { " (some clusters)" } else { "" }),
                pair(pods),
            ];
            if let Some(share) = share.filter(|_| !services.is_empty()) {
                row.extend([pair(serving), percents(weight), percents(share)]);
                warnings.extend(is_far(weight, share).then(|| {
                    format!("Warning: at step {name}, the contender gets {} of the traffic to {names}, and its weight is {}: there are too few pods for that split.", percent(share), percent(weight))
                }));
            }
            rows.push(row);
        }
        rows[0].truncate(if services.is_empty() { 2 } else { 5 });
        text += &table("  ", &rows);
    }

    let autoscaled = bundle.workloads.iter().filter_map(|it| {
        let bounds = it.bounds?;
        Some(format!("{} is autoscaled from {} to {} pods, and shown at {}. A rollout starts from what runs; try --size.", it.name, bounds.least, bounds.most, size_of(it)))
    });
    let wide = bundle.shared.iter().find(|it| it.id.is_cluster_scoped()).map(|it| {
        format!(
            "{} is cluster-scoped: each Cluster must list {} in spec.clusterScopedNamespaces.",
            it.id, bundle.namespace
        )
    });
    let unknown = bundle.shared.iter().filter(|it| it.is_of_unknown_kind()).map(|it| &it.id);
    let unknown = Some(list(unknown, ", ")).filter(|it| !it.is_empty()).map(|it| {
        format!("Baton cannot judge {it}. Such an object goes in first if it is new, and a change of it waits until the old pods have stopped.")
    });
    let waiting = incumbent.into_iter().flat_map(|(name, old)| waiting_changes(name, old, bundle));
    let notes: Vec<_> = autoscaled
        .chain(wide)
        .chain(unknown)
        .chain(waiting)
        .chain(pods_outside_services(spec, bundle))
        .chain(bundle.notes.iter().cloned())
        .chain(warnings)
        .collect();
    let notes = notes.iter().map(|note| note.replace(char::is_control, " ") + "\n");
    text + if notes.len() > 0 { "\n" } else { "" } + &notes.collect::<String>()
}

fn waiting_changes(incumbent: &str, old: &Bundle, new: &Bundle) -> Vec<String> {
    let changes = new.shared.iter().filter(|it| it.scales.is_none()).filter_map(|object| {
        let verdict = match old.object(&object.id) {
            Some(old) => object.judge_against(old),
            None => object.judge_as_new(new, &[old]),
        };
        let when = match verdict.timing {
            Timing::First => return None,
            Timing::WithTraffic => "when the contender takes all the traffic",
            Timing::AfterPods => "when the old pods have stopped",
        };
        let why = verdict.unjudged.map(|field| format!(" Baton cannot judge the change of {field}."));
        Some(format!("After {incumbent}, {} takes this form {when}.{}", object.id, why.unwrap_or_default()))
    });
    changes.collect()
}

fn pods_outside_services(spec: &ReleaseSpec, bundle: &Bundle) -> Option<String> {
    let step =
        spec.strategy.steps.iter().find(|it| it.capacity.contender > 0 && it.traffic.contender == 0)?;
    let needs_service = |it: &&Workload| {
        let has_gate = it.manifest["spec"]["template"]["spec"]["readinessGates"][0].is_object();
        it.services.iter().any(|name| has_gate || bundle.service(name).is_some_and(Shared::is_for_peers))
    };
    let workload = bundle.workloads.iter().find(needs_service)?;
    Some(format!(
        "Warning: the pods of {} may become Ready only behind a Service, and the weight of 0 at step {} keeps them out.",
        workload.name, step.name
    ))
}

#[derive(Debug, PartialEq)]
struct Outcome {
    pods: (u32, u32),
    serving: (u32, u32),
    /// The contender's, in percent.
    weight: f64,
    share: Option<f64>,
}

impl Outcome {
    fn of(Step { capacity, traffic, .. }: &Step, sizes: &[u32]) -> Self {
        let pods = |percent| sizes.iter().map(|size| percent_of(*size, percent)).fold(0, u32::saturating_add);
        let (incumbent, contender) = (pods(capacity.incumbent), pods(capacity.contender));
        let serving = split(
            SplitSide { pods: incumbent, weight: traffic.incumbent },
            SplitSide { pods: contender, weight: traffic.contender },
            pods(100),
        );
        let part = |(incumbent, contender): (u32, u32)| {
            (incumbent > 0 || contender > 0)
                .then(|| 100.0 * f64::from(contender) / (f64::from(incumbent) + f64::from(contender)))
        };
        Self {
            pods: (incumbent, contender),
            serving,
            weight: part((traffic.incumbent, traffic.contender)).unwrap_or_default(),
            share: part(serving),
        }
    }
}

fn is_far(weight: f64, share: f64) -> bool {
    let is_off = |a: f64, b: f64| a.max(b) > a.min(b) * FAR_FACTOR;
    (weight - share).abs() > FAR_POINTS || is_off(weight, share) || is_off(100.0 - weight, 100.0 - share)
}

fn percent(value: f64) -> String {
    format!("{}%", format!("{value:.1}").trim_end_matches(".0"))
}

fn objects(release: &str, bundle: &Bundle) -> Vec<Vec<String>> {
    let hook = |hook: &Hook| {
        let when = if hook.moment == HookPhase::Pre { "before the first pod" } else { "after the last step" };
        let only = match (hook.on_install, hook.on_upgrade) {
            (true, true) => "",
            (true, false) => " of an install",
            (false, _) => " of an upgrade",
        };
        vec![format!("Job {}", job_name(release, &hook.name)), format!("hook, {when}{only}")]
    };
    let workloads = bundle
        .workloads
        .iter()
        .map(|it| vec![format!("Deployment {}", deployment_name(release, &it.name)), "per release".into()]);
    let shared = bundle.shared.iter().map(|it| {
        vec![
            it.id.to_string(),
            if it.scales.is_some() && it.id.is_autoscaler() {
                "autoscaler, one for each side in a rollout"
            } else {
                "shared"
            }
            .into(),
        ]
    });
    let pinned = bundle
        .pinned
        .iter()
        .map(|it| vec![format!("{} {}-<digest>", it.id.kind, it.name), "pinned config".into()]);
    let live = bundle.live.iter().map(|it| vec![it.id.to_string(), "live config".into()]);
    workloads.chain(pinned).chain(live).chain(shared).chain(bundle.hooks.iter().map(hook)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_far_by_points_or_by_factor_on_either_side() {
        for (weight, share, expected) in [
            (0.0, 0.0, false),
            (10.0, 9.1, false),
            (50.0, 57.1, false),
            (1.0, 9.1, true),
            (50.0, 33.3, true),
            (99.0, 90.9, true),
        ] {
            assert_eq!(is_far(weight, share), expected, "{weight}, {share}");
        }
    }
}
