//! Which way each workload goes, and why: as it is foreseen, and in few lines.

use std::collections::{BTreeMap, BTreeSet};

use baton_api::{Way, WorkloadKind};
use baton_core::bundle::WorkloadSpec;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WorkloadWay {
    pub kind: WorkloadKind,
    pub name: String,
    pub way: Way,
    pub why: String,
}

/// The workloads of one kind that go the same way for the same reason.
#[derive(Debug, PartialEq, Serialize)]
pub struct WayGroup {
    pub kind: WorkloadKind,
    pub names: Vec<String>,
    pub way: Way,
    pub why: String,
    /// Empty, unless these workloads go another way in some other cluster.
    pub clusters: Vec<String>,
}

impl WorkloadWay {
    /// From the incumbent's workloads to the contender's. In Full mode, a StatefulSet or DaemonSet is a shared object.
    pub fn foresee(new: &[WorkloadSpec], old: &[WorkloadSpec], is_incremental: bool) -> Vec<Self> {
        let own = new.iter().map(|spec| (spec, spec.way_from(namesake(spec, old))));
        let removed = old.iter().filter(|spec| namesake(spec, new).is_none());
        let removed = removed.map(|spec| {
            (spec, (spec.way_from(None).0, "the contender does not have it, so it goes at completion".into()))
        });
        let all = own.chain(removed).filter(|(spec, _)| is_incremental || spec.kind.is_deployment());
        let all = all.map(|(spec, found)| {
            let (way, why) =
                if is_incremental { found } else { (Way::SideBySide, "the mode is Full".into()) };
            Self { kind: spec.kind, name: spec.name.clone(), way, why }
        });
        all.collect()
    }
}

pub fn namesake<'a>(spec: &WorkloadSpec, others: &'a [WorkloadSpec]) -> Option<&'a WorkloadSpec> {
    others.iter().find(|it| it.kind == spec.kind && it.name == spec.name)
}

/// Takes each workload with the name of its cluster. What is kept comes last.
pub fn group<'a>(workloads: impl IntoIterator<Item = (&'a str, &'a WorkloadWay)>) -> Vec<WayGroup> {
    let mut variants = BTreeMap::<_, BTreeMap<_, (Way, BTreeSet<_>)>>::new();
    for (cluster, it) in workloads {
        let own = variants.entry((it.kind, &it.name)).or_default();
        own.entry((it.way.to_string(), &it.why)).or_insert((it.way, BTreeSet::new())).1.insert(cluster);
    }
    let mut groups = Vec::<WayGroup>::new();
    for ((kind, name), own) in variants {
        let differs = own.len() > 1;
        for ((_, why), (way, clusters)) in own {
            let clusters = Vec::from_iter(clusters.into_iter().filter(|_| differs).map(String::from));
            match groups
                .iter_mut()
                .find(|it| (it.kind, it.way, &it.why, &it.clusters) == (kind, way, why, &clusters))
            {
                Some(group) => group.names.push(name.clone()),
                None => {
                    groups.push(WayGroup { kind, names: vec![name.clone()], way, why: why.clone(), clusters })
                }
            }
        }
    }
    groups.sort_by_key(|it| it.way == Way::Kept);
    groups
}
