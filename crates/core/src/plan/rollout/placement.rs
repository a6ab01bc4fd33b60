//! Choosing a release's clusters.

use std::collections::BTreeSet;

use baton_api::Placement;

use super::application::{Application, Member};
use super::record::{ClusterRecord, Record};
use crate::model::{ClusterInfo, digest};

/// Why a release fits nowhere.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unplaced {
    #[error("there is no Cluster")]
    NoClusters,
    #[error("no Cluster matches placement.selector")]
    Selector,
    #[error("no matching Cluster has the capabilities {0}")]
    Capabilities(String),
    #[error("every matching Cluster is unschedulable or draining")]
    Unschedulable,
    #[error("the region {region} needs {wanted} and has {found} schedulable matching Clusters")]
    Region { region: String, wanted: usize, found: usize },
}

impl Unplaced {
    pub fn explain(&self, app: &Application) -> String {
        let disallowed = (!app.disallowed.is_empty()).then(|| {
            format!(
                " The namespace {} is not in spec.namespaces of Cluster {}.",
                app.namespace,
                super::list(&app.disallowed, ", ")
            )
        });
        let duplicates = left_out(app, |_| true).map(|note| format!(" {note}"));
        format!(
            "Waiting for a place to run: {self}.{}",
            String::from_iter(disallowed.into_iter().chain(duplicates))
        )
    }
}

/// A sentence on the duplicates among some Clusters.
pub fn left_out(app: &Application, is_concerned: impl Fn(&str) -> bool) -> Option<String> {
    let concerned = app.duplicates.iter().filter(|(name, _)| is_concerned(name));
    let each = super::list(concerned.map(|(name, first)| format!("{name} is a duplicate of {first}")), ", ");
    (!each.is_empty()).then(|| format!("Left out: Cluster {each}."))
}

/// A duplicate comes back into use when the first Cluster is deleted. If the record then had it leave, or go
/// back to another incumbent, it would remove what serves on that server.
pub fn forget_duplicates(app: &Application, record: &mut Record) {
    for (name, first) in &app.duplicates {
        let agrees = |own: &ClusterRecord| {
            own.placed && record.clusters.get(first).is_none_or(|first| first.incumbent == own.incumbent)
        };
        if !record.clusters.get(name).is_none_or(agrees) {
            record.clusters.remove(name);
        }
    }
}

/// `runs_there` says where the application runs now.
pub fn place(
    app: &Application,
    placement: &Placement,
    runs_there: impl Fn(&str) -> bool,
) -> Result<BTreeSet<String>, Unplaced> {
    place_among(app, placement, runs_there, |_| true)
}

/// As if the members that are no candidates did not exist, unless the application runs there.
pub fn place_among(
    app: &Application,
    placement: &Placement,
    runs_there: impl Fn(&str) -> bool,
    is_candidate: impl Fn(&Member) -> bool,
) -> Result<BTreeSet<String>, Unplaced> {
    let members = app.members.iter().filter(|(name, member)| is_candidate(member) || runs_there(name));
    let mut fit = Vec::from_iter(members.map(|(name, member)| (name, &*member.info)));
    let mut keep = |test: &dyn Fn(&str, &ClusterInfo) -> bool, otherwise| {
        fit.retain(|(name, info)| test(name, info));
        if fit.is_empty() { Err(otherwise) } else { Ok(()) }
    };
    keep(&|name, _| !app.duplicates.contains_key(name), Unplaced::NoClusters)?;
    keep(
        &|_, it| placement.selector.iter().all(|selector| selector.matches(&it.labels)),
        Unplaced::Selector,
    )?;
    keep(
        &|_, it| placement.capabilities.iter().all(|needed| it.spec.capabilities.contains(needed)),
        Unplaced::Capabilities(super::text::quote(&placement.capabilities.join(", "))),
    )?;
    keep(
        &|name, it| !(it.spec.unschedulable || it.is_draining()) || runs_there(name),
        Unplaced::Unschedulable,
    )?;
    // A draining cluster is used only where the application would otherwise have too few.
    let all_that_stay = |clusters: &[(&String, &ClusterInfo)]| {
        let staying = clusters.iter().filter(|(_, it)| !it.is_draining()).count();
        if staying > 0 { staying } else { clusters.len().max(1) }
    };
    if placement.regions.is_empty() {
        fit.sort_by_key(|(_, it)| it.is_draining());
        return Ok(fit.iter().take(all_that_stay(&fit)).map(|(name, _)| (*name).clone()).collect());
    }

    // Rendezvous hashing: a cluster's rank does not depend on the others, so adding one moves little.
    fit.sort_by_cached_key(|(name, it)| {
        (it.is_draining(), !runs_there(name), digest(format!("{}/{}/{name}", app.namespace, app.name)))
    });
    let mut chosen = BTreeSet::new();
    for region in &placement.regions {
        let inside = Vec::from_iter(
            fit.iter().copied().filter(|(_, it)| it.spec.region.as_ref() == Some(&region.name)),
        );
        let (found, wanted) = (inside.len(), region.count.map_or(all_that_stay(&inside), |it| it as usize));
        if found < wanted {
            return Err(Unplaced::Region { region: region.name.clone(), wanted, found });
        }
        chosen.extend(inside.into_iter().take(wanted).map(|(name, _)| name.clone()));
    }
    Ok(chosen)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, from_value, json};

    use super::super::application::Connectivity;
    use super::*;

    fn fleet(name: &str, clusters: impl IntoIterator<Item = (String, Value)>) -> Application {
        let member = |(name, spec): (String, Value)| {
            let labels = [("name".into(), name.clone())].into();
            let info = Arc::new(ClusterInfo::new(&name, labels, from_value(spec).unwrap()));
            (name, Member { info, connectivity: Connectivity::Connecting { slow: false } })
        };
        Application {
            name: name.into(),
            members: clusters.into_iter().map(member).collect(),
            ..Default::default()
        }
    }

    #[test]
    fn every_part_of_a_placement_narrows_it_and_the_part_that_leaves_nothing_is_named() {
        let clusters = [
            ("a", json!({"region": "eu", "capabilities": ["gpu"]})),
            ("b", json!({"region": "eu"})),
            ("c", json!({"region": "us", "unschedulable": true})),
        ];
        let app = fleet("shop", clusters.map(|(name, spec)| (name.into(), spec)));
        let named = |name: &str| json!({"selector": {"matchLabels": {"name": name}}});
        let too_few =
            |region: &str, wanted, found| Err(Unplaced::Region { region: region.into(), wanted, found });
        for (placement, cluster_of, expected) in [
            (json!({}), "", Ok("ab")),
            (json!({}), "c", Ok("abc")),
            (named("b"), "a", Ok("b")),
            (named("x"), "", Err(Unplaced::Selector)),
            (named("c"), "", Err(Unplaced::Unschedulable)),
            (json!({"capabilities": ["gpu"]}), "b", Ok("a")),
            (json!({"capabilities": ["gpu", "ssd"]}), "", Err(Unplaced::Capabilities("gpu, ssd".into()))),
            (json!({"regions": [{"name": "eu", "count": 1}]}), "a", Ok("a")),
            (json!({"regions": [{"name": "eu", "count": 1}]}), "b", Ok("b")),
            (json!({"regions": [{"name": "eu", "count": 3}]}), "", too_few("eu", 3, 2)),
            (json!({"regions": [{"name": "eu"}, {"name": "us"}]}), "", too_few("us", 1, 0)),
        ] {
            let placed = place(&app, &from_value(placement.clone()).unwrap(), |name| name == cluster_of);
            assert_eq!(
                placed.map(String::from_iter),
                expected.map(String::from),
                "{placement} at home in {cluster_of}"
            );
        }
    }

    #[test]
    fn a_draining_cluster_is_used_only_where_the_application_runs_and_has_too_few_others() {
        let clusters = [
            ("a", json!({"region": "eu", "draining": "closing"})),
            ("b", json!({"region": "eu", "draining": " "})),
            ("c", json!({"region": "us", "draining": "closing"})),
        ];
        let app = fleet("shop", clusters.map(|(name, spec)| (name.into(), spec)));
        let labelled = |key: &str, value: &str| json!({"selector": {"matchLabels": {key: value}}});
        for (placement, runs_in, expected) in [
            (json!({}), "", Some("b")),
            (json!({}), "abc", Some("b")),
            (labelled("baton.dev/cluster", "a"), "a", Some("a")),
            (labelled("baton.dev/cluster", "a"), "", None),
            (labelled("baton.dev/region", "eu"), "a", Some("b")),
            (json!({"regions": [{"name": "eu", "count": 1}]}), "a", Some("b")),
            (json!({"regions": [{"name": "eu", "count": 2}]}), "a", Some("ab")),
            (json!({"regions": [{"name": "eu", "count": 2}]}), "b", None),
            (json!({"regions": [{"name": "eu"}, {"name": "us"}]}), "abc", Some("bc")),
        ] {
            let placed = place(&app, &from_value(placement.clone()).unwrap(), |name| runs_in.contains(name));
            assert_eq!(placed.map(String::from_iter).ok().as_deref(), expected, "{placement} in {runs_in}");
        }
    }

    #[test]
    fn applications_spread_over_a_region_and_a_new_cluster_takes_only_its_share() {
        let placement = from_value(json!({"regions": [{"name": "eu", "count": 1}]})).unwrap();
        let cluster_of = |app: usize, clusters: usize| {
            let clusters = (0..clusters).map(|index| (index.to_string(), json!({"region": "eu"})));
            String::from_iter(place(&fleet(&app.to_string(), clusters), &placement, |_| false).unwrap())
        };
        let moved: Vec<_> = (0..400).filter(|app| cluster_of(*app, 3) != cluster_of(*app, 4)).collect();
        assert!(moved.iter().all(|app| cluster_of(*app, 4) == "3"));
        assert!((60..140).contains(&moved.len()), "{} of 400 moved", moved.len());
    }

    #[test]
    fn a_record_keeps_a_duplicate_only_where_that_could_take_over_safely() {
        let app = Application { duplicates: [("b".into(), "a".into())].into(), ..Application::default() };
        let v1 = json!({"label": "v1", "sequence": 1, "bundle": ""});
        let (placed, former) = (json!({"placed": true, "incumbent": v1}), json!({"incumbent": v1}));
        for (clusters, expected) in [
            (json!({"a": placed, "b": placed}), "ab"),
            (json!({"b": placed}), "b"),
            (json!({"a": placed, "b": former, "c": former}), "ac"),
            (json!({"a": placed, "b": {"placed": true}}), "a"),
        ] {
            let mut record = Record::new("", from_value(v1.clone()).unwrap());
            record.clusters = from_value(clusters.clone()).unwrap();
            forget_duplicates(&app, &mut record);
            assert_eq!(String::from_iter(record.clusters.into_keys()), expected, "{clusters}");
        }
    }
}
