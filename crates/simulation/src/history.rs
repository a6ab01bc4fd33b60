//! What people do to an application, and when.

use std::sync::{Arc, LazyLock};

use baton_api::{Placement, Strategy};
use baton_core::bundle::Bundle;
use fastrand::Rng;
use serde_json::{Value, from_value, json};

pub const CLUSTERS: [&str; 2] = ["early", "late"];
pub const WEB: &str = "web";
pub const SERVICE: &str = "shop";
pub const DRAIN_SECONDS: i64 = 5;
const SIZES: [u32; 5] = [1, 2, 3, 4, 7];
const MOST_RELEASES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Breakage {
    EveryPod,
    /// The pods that run go on, and no new one starts.
    NewPods,
}

#[derive(Clone, Debug)]
pub struct Draft {
    pub version: usize,
    pub size: u32,
    pub has_worker: bool,
    pub strategy: usize,
    pub placement: usize,
    pub target_step: usize,
}

/// Releases are named by their version: v0, v1 and so on.
#[derive(Clone, Debug)]
pub enum Act {
    Release(Draft),
    Target(usize, usize),
    Abort(usize, bool),
    Force(usize, bool),
    Delete(usize),
    Break { version: usize, cluster: usize, how: Breakage },
    RepairWorkload,
}

#[derive(Clone, Copy, Debug)]
pub enum When {
    Settled,
    /// After this many events, but before Baton records an outcome: who won that race is a fact of
    /// the history, and faults must not change it.
    After(u32),
}

pub struct History {
    pub acts: Vec<(When, Act)>,
    /// The smallest full size of its releases.
    pub floor: u32,
}

impl History {
    pub fn of(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (usual_size, has_worker, moves_house) =
            (SIZES[rng.usize(..SIZES.len())], rng.u8(..4) == 0, rng.u8(..5) == 0);
        let draft = |rng: &mut Rng, version| {
            let strategy = rng.usize(..STRATEGIES.len());
            Draft {
                version,
                size: if rng.u8(..5) == 0 { SIZES[rng.usize(..SIZES.len())] } else { usual_size },
                has_worker,
                strategy,
                placement: if moves_house { rng.usize(..PLACEMENTS.len()) } else { 0 },
                target_step: rng.usize(..=3).min(STRATEGIES[strategy].steps.len() - 1),
            }
        };
        let mut drafts = vec![Draft { strategy: 0, target_step: 0, ..draft(&mut rng, 0) }];
        let mut acts = vec![(When::Settled, Act::Release(drafts[0].clone()))];
        let mut broken = false;
        for _ in 0..rng.usize(2..=7) {
            let newest = drafts.len() - 1;
            let any = if rng.bool() { newest } else { rng.usize(..=newest) };
            let act = match if newest == 0 { 0 } else { rng.u8(..16) } {
                0..=2 if drafts.len() < MOST_RELEASES => {
                    drafts.push(draft(&mut rng, newest + 1));
                    Act::Release(drafts[newest + 1].clone())
                }
                0..=6 => Act::Target(newest, rng.usize(..STRATEGIES[drafts[newest].strategy].steps.len())),
                7..=9 => Act::Abort(newest, rng.u8(..4) > 0),
                10 => Act::Delete(any),
                11 | 12 if broken => Act::Force(newest, rng.u8(..5) > 0),
                13 if broken => Act::RepairWorkload,
                _ => Act::Break {
                    version: rng.usize(..=newest + 1),
                    cluster: rng.usize(..CLUSTERS.len()),
                    how: if rng.bool() { Breakage::EveryPod } else { Breakage::NewPods },
                },
            };
            // How far a rollout got before its pods broke decides whether it can finish, and faults
            // may delay it. So only what starts the steps afresh comes in mid-flight then.
            let starts_afresh = matches!(act, Act::Release(_) | Act::Abort(_, true));
            broken |= matches!(act, Act::Break { .. });
            let hasty = newest > 0 && (starts_afresh || !broken) && rng.u8(..3) > 0;
            broken &= !matches!(act, Act::RepairWorkload);
            acts.push((if hasty { When::After(rng.u32(..120)) } else { When::Settled }, act));
        }
        acts.push((When::Settled, Act::RepairWorkload));
        // Where a cluster has no incumbent, an overtaken release serves on at whatever size it had
        // reached, which faults may change. So these histories end with one that takes over.
        if moves_house {
            drafts.push(Draft { strategy: 0, target_step: 0, ..draft(&mut rng, drafts.len()) });
            acts.push((When::Settled, Act::Release(drafts[drafts.len() - 1].clone())));
        }
        Self { acts, floor: drafts.iter().map(|draft| draft.size).min().unwrap() }
    }
}

impl Draft {
    pub fn bundle(&self) -> &'static (String, Arc<Bundle>) {
        static BUNDLES: LazyLock<Vec<(String, Arc<Bundle>)>> = LazyLock::new(|| {
            let kinds = (0..=MOST_RELEASES).flat_map(|version| SIZES.map(|size| (version, size)));
            let manifests = kinds
                .flat_map(|(version, size)| [false, true].map(|worker| manifests(version, size, worker)));
            let bundles =
                manifests.map(|manifests| Bundle::from_manifests("shop", "shop", &manifests).unwrap());
            bundles
                .enumerate()
                .map(|(index, bundle)| (index.to_string(), Arc::new(bundle.marked(&index.to_string()))))
                .collect()
        });
        let size = SIZES.iter().position(|size| *size == self.size).unwrap();
        &BUNDLES[(self.version * SIZES.len() + size) * 2 + usize::from(self.has_worker)]
    }
}

fn manifests(version: usize, size: u32, has_worker: bool) -> Vec<Value> {
    let deployment = |name: &str| {
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": {
            "replicas": size,
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [{"name": name, "image": format!("shop:v{version}"), "envFrom": [{"configMapRef": {"name": "settings"}}]}]},
            },
        }})
    };
    let account = |name: String| json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "labels": {"of": format!("v{version}")}}});
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": SERVICE},
        "spec": {"selector": {"app": WEB}, "ports": [{"port": 80}]}});
    // Each version of the config is shared by two releases.
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"},
        "data": {"version": version.div_ceil(2).to_string()}});
    let mut manifests = vec![deployment(WEB), service, settings];
    manifests.extend(
        has_worker
            .then(|| [deployment("worker"), account(format!("account-{}", version / 2))])
            .into_iter()
            .flatten(),
    );
    manifests
}

pub static STRATEGIES: LazyLock<Vec<Arc<Strategy>>> = LazyLock::new(|| {
    let step = |name, capacity: [u32; 2], traffic: [u32; 2]| {
        json!({
            "name": name,
            "capacity": {"incumbent": capacity[0], "contender": capacity[1]},
            "traffic": {"incumbent": traffic[0], "contender": traffic[1]},
        })
    };
    let (staging, half, full) = (
        step("staging", [100, 1], [100, 0]),
        step("half", [50, 50], [50, 50]),
        step("full", [0, 100], [0, 100]),
    );
    let mut wave = step("wave", [0, 100], [0, 100]);
    wave["clusters"] = json!({"matchLabels": {"name": CLUSTERS[0]}});
    let strategies = [
        ("Hold", json!([full])),
        ("Hold", json!([staging, half, full])),
        ("Abort", json!([staging, half, full])),
        ("Hold", json!([step("blue", [100, 100], [100, 0]), step("green", [100, 100], [0, 100]), full])),
        ("Hold", json!([step("tenth", [100, 100], [90, 10]), step("most", [30, 70], [30, 70]), full])),
        ("Hold", json!([wave, half, full])),
    ];
    let strategy = |(on_failure, steps)| {
        Arc::new(
            from_value(
                json!({"drain": format!("{DRAIN_SECONDS}s"), "onFailure": on_failure, "steps": steps}),
            )
            .unwrap(),
        )
    };
    strategies.into_iter().map(strategy).collect()
});

pub static PLACEMENTS: LazyLock<Vec<Placement>> = LazyLock::new(|| {
    let only = |name| from_value(json!({"selector": {"matchLabels": {"name": name}}})).unwrap();
    vec![Placement::default(), only(CLUSTERS[0]), only(CLUSTERS[1])]
});
