//! One plan at a time, from a cluster described in a line. The simulation covers the sequences.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::*;

use crate::model::{
    Cause, Endpoints, Entry, Ledger, Pod, PodState, ReleaseRef, Selects, Service, Settings, Side,
    TrafficOptions, Workload,
};

const NOW: Timestamp = Timestamp::constant(1_000_000, 0);

fn bundle() -> Arc<Bundle> {
    let manifests = [
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {
            "replicas": 2,
            "selector": {"matchLabels": {"app": "web"}},
            "template": {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "web"}]}},
        }}),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "shop"},
            "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}}),
    ];
    Arc::new(Bundle::from_manifests("shop", "shop", &manifests).unwrap())
}

/// The contender v2 has this percent of its size and of the traffic, and the incumbent v1 the rest.
fn intent(percent: u32) -> Intent {
    let side = |sequence, percent| {
        let release = ReleaseRef { label: format!("v{sequence}"), sequence, bundle: String::new() };
        Some(Side { release, install: true, percent, weight: percent, scale: 100 })
    };
    Intent {
        contender_has_all_traffic: false,
        epoch: 2,
        latest: 2,
        stage: Stage::Rolling,
        incumbent: side(1, 100 - percent),
        contender: side(2, percent),
        contender_had_traffic: true,
        forced: false,
        suspended: false,
        incremental: false,
        canary_pods: [].into(),
        traffic: TrafficOptions::default(),
        settings: Settings {
            overlap: SignedDuration::ZERO,
            drain: SignedDuration::ZERO,
            deadline: SignedDuration::from_mins(10),
            min_ready_percent: 100,
        },
    }
}

/// `text` is what the Service selects, then the pods of v1 and of v2, a letter each: an `E`ndpoint,
/// `r`eady, ready and `o`ff, `s`tarting or `c`rashing.
fn cluster(text: &str) -> Observed {
    let [selects, v1, v2] = Vec::from_iter(text.split(' '))[..] else { panic!("{text}") };
    let (mut observed, mut serving) = (Observed::default(), Vec::new());
    for (release, letters) in [("v1", v1), ("v2", v2)] {
        let letters = letters.trim_matches('-');
        observed.workloads.push(Arc::new(Workload {
            release: release.into(),
            name: "web".into(),
            full_size: 2,
            bounds: None,
            services: ["shop".into()].into(),
            replicas: letters.len() as u32,
            scaled_at: NOW,
            min_ready: SignedDuration::ZERO,
            edited: false,
            creation_failure: None,
            ..Workload::default()
        }));
        for (index, letter) in letters.chars().enumerate() {
            let name = format!("{release}-{index}");
            serving.extend((letter == 'E').then(|| name.clone()));
            let state = PodState {
                created: NOW,
                ready_since: "Ero".contains(letter).then_some(NOW),
                failure: (letter == 'c').then(|| Cause::new("CrashLoopBackOff", "")),
                ..PodState::default()
            };
            let (release, workload, template) = (release.into(), "web".into(), String::new());
            observed.pods.push(Arc::new(Pod {
                deletion: None,
                name,
                release,
                workload,
                template,
                on: letter != 'o',
                in_release_service: true,
                state,
                ..Pod::default()
            }));
        }
    }
    let selects = Selects::decode(selects).or(Some(Selects::Release(selects.into())));
    let provides = bundle().shared[0].provides.clone();
    observed.services.push(Arc::new(Service {
        name: "shop".into(),
        selects,
        intact: true,
        is_overlapping: false,
        provides,
    }));
    observed
        .endpoints
        .push(Arc::new(Endpoints { service: "shop".into(), pods: serving.into_iter().collect() }));
    observed
}

/// The first plan that is about more than the ledger and the Service's manifest.
fn next(intent: &Intent, mut observed: Observed) -> Plan {
    let bundles = ["v1", "v2"].map(|label| (label.to_owned(), bundle())).into();
    let artifacts = Artifacts { bundles, ..Artifacts::default() };
    let (mut state, object) = (PlanState::default(), Arc::new(bundle().shared[0].clone()));
    state.record(
        &Move::Apply { release: "v1".into(), id: object.id.clone(), object, selects: None },
        Ok(()),
        NOW,
    );
    loop {
        let plan = plan(intent, &observed, &artifacts, &mut state, &Clock::at(NOW));
        let [write @ Move::WriteLedger(ledger)] = &plan.moves[..] else { return plan };
        observed.ledger = Some(ledger.clone());
        state.record(write, Ok(()), NOW);
    }
}

fn in_words(plan: &Plan) -> String {
    plan.moves.iter().map(Move::to_string).collect::<Vec<_>>().join("; ")
}

#[test]
fn a_handover_grows_waits_moves_confirms_and_only_then_shrinks() {
    for (text, expected) in [
        ("v1 EE -", "run 2 of web from v2"),
        ("v1 EE rs", ""),
        ("v1 EE rc", ""),
        ("v1 EE rr", "point Service shop at split"),
        ("split EE Er", ""),
        ("split EE EE", "point Service shop at release=v2"),
        ("v2 Er EE", ""),
        ("v2 rr EE", "run 0 of web from v1"),
        ("v2 - EE", ""),
    ] {
        let plan = next(&intent(100), cluster(text));
        assert_eq!(in_words(&plan), expected, "{text}");
        assert_eq!(plan.report.achieved(), text == "v2 - EE", "{text}");
    }
}

#[test]
fn an_abort_moves_traffic_only_onto_ready_pods() {
    for (forced, text, expected) in [
        (false, "v2 - EE", "run 2 of web from v1"),
        (false, "v2 rc EE", ""),
        (true, "v2 cc EE", ""),
        (true, "v2 rc EE", "point Service shop at split"),
        (false, "v2 rr cc", "point Service shop at split"),
    ] {
        let intent = Intent { stage: Stage::Aborting, forced, ..intent(0) };
        assert_eq!(in_words(&next(&intent, cluster(text))), expected, "{text}, forced: {forced}");
    }
}

#[test]
fn a_sick_incumbent_holds_only_a_step_that_needs_it_and_only_until_force() {
    for (percent, forced, holds, expected) in [
        (50, false, vec![Hold::Incumbent { sick: true }], ""),
        (50, true, vec![Hold::Contender], "run 2 of web from v2"),
        (100, false, vec![Hold::Contender], "run 2 of web from v2"),
    ] {
        let plan = next(&Intent { forced, ..intent(percent) }, cluster("v1 cc r"));
        assert_eq!(
            (in_words(&plan), plan.report.holds),
            (expected.into(), holds),
            "{percent}, forced: {forced}"
        );
    }
}

#[test]
fn a_release_that_served_and_has_no_healthy_pod_is_unhealthy_long_before_its_deadline() {
    for (settled, text, expected) in
        [("v1", "v1 ss -", true), ("v1", "v1 Es -", false), ("v2", "v1 ss -", false)]
    {
        let mut observed = cluster(text);
        observed.ledger = Some(Arc::new(Ledger { settled: Some(settled.into()), ..Ledger::default() }));
        let clock = Clock::at(NOW + SignedDuration::from_secs(30));
        let intent = Intent { contender: None, ..intent(0) };
        let report =
            plan(&intent, &observed, &Artifacts::default(), &mut PlanState::default(), &clock).report;
        assert_eq!(report.release("v1").unwrap().trouble.is_some(), expected, "{settled}, {text}");
    }
}

#[test]
fn nothing_is_written_while_suspended_or_where_the_member_is_ahead() {
    assert_eq!(next(&Intent { suspended: true, ..intent(100) }, cluster("v1 EE -")).moves, []);
    let ledger = Some(Arc::new(Ledger { epoch: 3, ..Ledger::default() }));
    let plan = next(&intent(100), Observed { ledger, ..cluster("v1 EE -") });
    assert_eq!((plan.moves, plan.report.holds), (vec![], vec![Hold::Ahead]));
}

/// As [`cluster`], with v1 settled, both sides autoscaled within 1 to 3, and this in the ledger.
fn autoscaled(text: &str, has_autoscaler: bool, size: Option<u32>) -> (Observed, Artifacts) {
    let scaler = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "shop"},
        "spec": {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "maxReplicas": 3}});
    let manifests = [bundle().workloads[0].manifest.clone(), bundle().shared[0].manifest.clone(), scaler];
    let bundle = Arc::new(Bundle::from_manifests("shop", "shop", &manifests).unwrap());
    let objects = bundle.shared.iter().filter(|it| has_autoscaler || it.scales.is_none()).map(|it| Entry {
        base: None,
        is_copy: false,
        id: it.id.clone(),
        digest: Some(it.digest.clone()),
        provides: it.provides.clone(),
        users: ["v1".into()].into(),
        scales: it.scales.is_some(),
    });
    let sizes = size.map(|size| [("web".into(), size)].into());
    let ledger =
        Ledger { settled: Some("v1".into()), objects: objects.collect(), sizes, ..Ledger::default() };
    let bundles = ["v1", "v2"].map(|label| (label.to_owned(), bundle.clone())).into();
    (
        Observed { ledger: Some(Arc::new(ledger)), ..cluster(text) },
        Artifacts { bundles, ..Artifacts::default() },
    )
}

fn after_the_ledger(intent: &Intent, (mut observed, artifacts): (Observed, Artifacts)) -> Plan {
    loop {
        let plan = plan(intent, &observed, &artifacts, &mut PlanState::default(), &Clock::at(NOW));
        let [Move::WriteLedger(ledger)] = &plan.moves[..] else { return plan };
        observed.ledger = Some(ledger.clone());
    }
}

#[test]
fn the_autoscaler_goes_before_anything_is_scaled_and_comes_back_after() {
    for (percent, text, has_autoscaler, size, expected) in [
        (0, "v1 EEE -", true, None, ""),
        (100, "v1 EEE -", true, None, "remove HorizontalPodAutoscaler shop"),
        (100, "v1 EEE -", false, None, "run 3 of web from v2"),
        (100, "v1 EEEEE -", false, None, "run 3 of web from v2"),
        (100, "v1 EEE -", false, Some(1), "run 1 of web from v2"),
        (0, "v1 E -", false, Some(3), "run 3 of web from v1"),
        (0, "v1 EEE -", false, Some(3), "apply HorizontalPodAutoscaler shop from v1"),
    ] {
        let plan = after_the_ledger(&intent(percent), autoscaled(text, has_autoscaler, size));
        assert_eq!(in_words(&plan), expected, "{percent}, {text}, {size:?}");
    }
}

#[test]
fn nothing_is_scaled_while_an_autoscaler_is_installed() {
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut pods = |least| {
            (0..random.usize(least..5))
                .map(|_| random.choice(['E', 'r', 'o', 's', 'c']).unwrap())
                .collect::<String>()
        };
        let text = format!("v1 {} {}-", pods(1), pods(0));
        let stage = random.choice([Stage::Rolling, Stage::Aborting, Stage::Complete]).unwrap();
        let intent =
            Intent { stage, forced: random.bool(), ..intent(random.choice([0, 1, 50, 100]).unwrap()) };
        let plan = after_the_ledger(&intent, autoscaled(&text, true, None));
        assert!(
            !plan.moves.iter().any(|it| matches!(it, Move::ApplyWorkload { .. })),
            "seed {seed}: {}",
            in_words(&plan)
        );
    }
}
