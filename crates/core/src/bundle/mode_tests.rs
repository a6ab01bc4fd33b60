use baton_api::WorkloadKind::{DaemonSet, StatefulSet};
use serde_json::json;

use super::tests::{bundle, deployment, strategy, with, workload};
use super::*;

fn database() -> Value {
    let claim = json!({"metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1.5Gi"}}}});
    with(workload(StatefulSet, "db"), "/spec/volumeClaimTemplates", json!([claim]))
}

fn changed(mut manifest: Value, changes: &[(&str, Value)]) -> Value {
    for (path, value) in changes {
        manifest = with(
            manifest,
            &format!("/spec/{}", path.replace("claim/", "volumeClaimTemplates/0/")),
            value.clone(),
        );
    }
    manifest
}

#[test]
fn a_release_needs_one_workload_of_any_kind() {
    for kind in [StatefulSet, DaemonSet] {
        let alone = bundle(&[workload(kind, "db")]).unwrap();
        assert!(alone.is_incremental(&strategy("Full")) && alone.check_against(&strategy("Full")).is_ok());
        let shared = with(workload(kind, "db"), "/metadata/annotations", json!({"baton.dev/shared": "true"}));
        assert_eq!(bundle(&[shared]), Err(Invalid::NoWorkload.into()));
    }
}

#[test]
fn a_set_is_checked_only_where_it_takes_steps() {
    let two =
        |object: Value| ["a", "b"].map(|name| with(object.clone(), "/metadata/name", name.into())).to_vec();
    let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "spec": {"selector": {"matchLabels": {"part": "db"}}}});
    let scaler = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler",
        "spec": {"maxReplicas": 3, "scaleTargetRef": {"kind": "StatefulSet", "name": "db"}}});
    let faulty = |path, value| vec![changed(database(), &[(path, value)])];
    for (manifests, cause) in [
        (faulty("selector/matchLabels/part", json!("bd")), "spec.selector does not match"),
        (faulty("template/spec/containers", json!([])), "containers is empty"),
        (faulty("replicas", json!(-1)), "negative"),
        (vec![with(database(), "/spec", Value::Null)], "it has no spec"),
        (vec![with(workload(DaemonSet, "db"), "/metadata/name", "a".repeat(64).into())], "more than 63"),
        (vec![with(database(), "/metadata/name", "a".repeat(53).into())], "more than 52"),
        ([vec![database()], two(budget)].concat(), "StatefulSet db is under both PodDisruptionBudget a and"),
        ([vec![database()], two(scaler)].concat(), "is under both HorizontalPodAutoscaler a and"),
    ] {
        let bundle = bundle(&[&manifests[..], &[deployment("web")]].concat()).unwrap();
        assert_eq!(bundle.check_against(&strategy("Full")), Ok(()));
        let error = bundle.check_against(&strategy("Incremental")).unwrap_err().to_string();
        assert!(error.contains(cause), "{error} should say {cause}");
    }
    let misspelt = unknown_fields(&changed(database(), &[("servicename", json!("db"))]));
    assert!(misspelt[0].contains("StatefulSet db has spec.servicename"), "{misspelt:?}");
}

/// What an API server may return for [`database`], and what a rollout may change.
fn harmless() -> Vec<(&'static str, Value)> {
    vec![
        ("serviceName", json!("")),
        ("podManagementPolicy", json!("OrderedReady")),
        ("ordinals/start", json!(0)),
        ("selector/matchExpressions", json!([])),
        ("claim/apiVersion", json!("v1")),
        ("claim/kind", json!("PersistentVolumeClaim")),
        ("claim/status/phase", json!("Pending")),
        ("claim/metadata/creationTimestamp", Value::Null),
        ("claim/metadata/labels", json!({})),
        ("claim/spec/volumeMode", json!("Filesystem")),
        ("claim/spec/resources/requests/storage", json!("1536Mi")),
        ("claim/spec/resources/requests/storage", json!(1_610_612_736)),
        ("replicas", json!(9)),
        ("template/spec/containers/0/image", json!("other")),
        ("updateStrategy/type", json!("OnDelete")),
        ("persistentVolumeClaimRetentionPolicy/whenScaled", json!("Delete")),
    ]
}

#[test]
fn an_immutable_field_is_named_whatever_defaults_either_side_has() {
    let changes = [
        ("serviceName", json!("peers")),
        ("podManagementPolicy", json!("Parallel")),
        ("ordinals/start", json!(1)),
        ("selector/matchLabels/more", json!("")),
        ("volumeClaimTemplates", json!([])),
        ("claim/spec/resources/requests/storage", json!("1.5G")),
        ("claim/spec/storageClassName", json!("")),
        ("claim/spec/volumeMode", json!("Block")),
        ("claim/metadata/labels/chart", json!("2.0")),
    ];
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let [old, new] = [(); 2]
            .map(|()| changed(database(), &Vec::from_iter(harmless().into_iter().filter(|_| random.bool()))));
        assert_eq!(immutable_change(&old, &new), None, "seed {seed}");
        for change in &changes {
            let field = change.0.replace("claim/", "volumeClaimTemplates/");
            let field = format!("spec.{}", field.split('/').next().unwrap());
            let new = changed(new.clone(), std::slice::from_ref(change));
            assert_eq!(immutable_change(&old, &new), Some(&*field), "seed {seed}");
            assert_eq!(immutable_change(&new, &old), Some(&*field), "seed {seed}");
        }
    }
}

#[test]
fn only_incremental_mode_refuses_an_immutable_change_and_a_new_name_is_none() {
    let old = bundle(&[deployment("web"), database()]).unwrap();
    let moved = changed(database(), &[("serviceName", json!("peers"))]);
    let check = |set: Value, mode| {
        bundle(&[deployment("web"), set]).unwrap().check_change_from(&old, &strategy(mode))
    };
    let error = check(moved.clone(), "Incremental").unwrap_err().to_string();
    assert!(error.starts_with("StatefulSet db changes spec.serviceName") && error.ends_with("another name"));
    assert_eq!(check(moved.clone(), "Full"), Ok(()));
    assert_eq!(check(with(moved, "/metadata/name", "db2".into()), "Incremental"), Ok(()));
}

#[test]
fn each_mode_has_its_own_notes_whichever_the_bundle_was_first_shipped_in() {
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "disk"},
        "spec": {"accessModes": ["ReadWriteOnce"]}});
    let mounts = |names: &[&str]| {
        let volumes =
            names.iter().map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
        ("template/spec/volumes", Value::from_iter(volumes))
    };
    let (recreate, no_surge) =
        (("strategy/type", json!("Recreate")), ("strategy/rollingUpdate/maxSurge", json!(0)));
    let overridden = [
        ("persistentVolumeClaimRetentionPolicy/whenScaled", json!("Delete")),
        ("updateStrategy/rollingUpdate/partition", json!(2)),
    ];
    let mut bundle = bundle(&[
        changed(deployment("a"), std::slice::from_ref(&recreate)),
        changed(deployment("b"), &[recreate, mounts(&["other", "disk"])]),
        changed(deployment("c"), &[no_surge, mounts(&["other"])]),
        changed(database(), &overridden),
        changed(workload(StatefulSet, "plain"), &[("updateStrategy/rollingUpdate/partition", json!(0))]),
        claim,
    ])
    .unwrap();
    let full = [
        "Warning: Deployment a has the strategy Recreate",
        "Warning: Deployment b mounts the ReadWriteOnce claim disk",
    ];
    let incremental =
        ["StatefulSet db has the claim retention policy Delete", "StatefulSet db has the partition 2"];
    for (mode, expected) in [("Full", full), ("Incremental", incremental), ("Full", full)] {
        bundle.advise(&strategy(mode), None);
        assert_eq!(Vec::from_iter(bundle.notes.iter().filter_map(|it| it.split(',').next())), expected);
    }
}

#[test]
fn a_workload_that_writes_to_a_claim_cannot_be_renamed() {
    let writer = |name: &str, claim: Value| {
        with(
            deployment(name),
            "/spec/template/spec/volumes",
            json!([{"name": "v", "persistentVolumeClaim": claim}]),
        )
    };
    let data = json!({"claimName": "data"});
    let old = bundle(&[writer("db", data.clone())]).unwrap();
    for (manifests, mode, is_refused) in [
        (vec![writer("db2", data.clone())], "Incremental", true),
        (vec![with(writer("db", data.clone()), "/kind", "StatefulSet".into())], "Incremental", true),
        (vec![writer("db2", data.clone())], "Full", false),
        (vec![writer("db", data.clone()), writer("db2", data.clone())], "Incremental", false),
        (vec![writer("db2", json!({"claimName": "other"}))], "Incremental", false),
        (vec![writer("db2", json!({"claimName": "data", "readOnly": true}))], "Incremental", false),
    ] {
        let said = bundle(&manifests)
            .unwrap()
            .check_change_from(&old, &strategy(mode))
            .err()
            .map(|it| it.to_string());
        assert_eq!(
            said.is_some_and(|it| it.contains("beside Deployment db, and both write to the claim data")),
            is_refused,
            "{manifests:?}"
        );
    }
}
