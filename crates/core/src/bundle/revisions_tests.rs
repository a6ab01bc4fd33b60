use baton_api::Way::{InPlace, Kept, Reload, SideBySide};
use baton_api::WorkloadKind::{self, DaemonSet, Deployment, StatefulSet};
use serde_json::json;

use super::tests::{bundle, service, with, workload};
use super::*;

/// A path under the workload's `spec`, or the name of a ConfigMap, with its new value.
type Change = (&'static str, Value);

/// A workload `web` that mounts a ConfigMap of each mode, which has that mode as its name.
fn manifests(kind: WorkloadKind, changes: &[Change]) -> Vec<Value> {
    let modes = ["pinned", "live", "reload"];
    let volumes = modes.map(|name| json!({"name": name, "configMap": {"name": name}}));
    let mut all = Vec::from_iter(modes.map(|name| {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"k": "v"},
               "metadata": {"name": name, "annotations": {"baton.dev/config-mode": name}}})
    }));
    all.push(with(workload(kind, "web"), "/spec/template/spec/volumes", json!(volumes)));
    for (path, value) in changes {
        match modes.iter().position(|it| it == path) {
            Some(at) => all[at]["data"]["k"] = value.clone(),
            None => all[3] = with(all[3].take(), &format!("/spec/{path}"), value.clone()),
        }
    }
    all
}

fn spec(kind: WorkloadKind, changes: &[Change]) -> WorkloadSpec {
    bundle(&manifests(kind, changes)).unwrap().spec(kind, "web").unwrap().clone()
}

fn image() -> Change {
    ("template/spec/containers/0/image", json!("other"))
}

#[test]
fn each_digest_changes_with_exactly_what_it_covers() {
    // Whether it is a part of the revision, of the config, and of the digest.
    let all = [
        (image(), [true, false, true]),
        (("template/metadata/labels/chart", json!("2")), [true, false, true]),
        (("template/metadata/annotations/note", json!("")), [true, false, true]),
        (("pinned", json!("other")), [true, false, true]),
        (("reload", json!("other")), [false, true, false]),
        (("live", json!("other")), [false; 3]),
        (("replicas", json!(7)), [false; 3]),
        (("minReadySeconds", json!(7)), [false, false, true]),
    ];
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let kind = WorkloadKind::ALL[random.usize(..3)];
        let chosen = Vec::from_iter(all.iter().filter(|_| random.u8(..4) == 0));
        let mut manifests = manifests(kind, &Vec::from_iter(chosen.iter().map(|it| it.0.clone())));
        manifests.push(service("shop", json!({"part": if random.bool() { "web" } else { "other" }})));
        random.shuffle(&mut manifests);
        let stored = bundle(&manifests).unwrap().marked(&seed.to_string()).compress().unwrap();
        let (new, old) = (Bundle::expand(&stored).unwrap().specs()[0].clone(), spec(kind, &[]));
        assert_eq!(
            [new.revision != old.revision, new.config != old.config, new.digest != old.digest],
            [0, 1, 2].map(|at| chosen.iter().any(|it| it.1[at])),
            "seed {seed}"
        );
    }
}

#[test]
fn the_way_follows_from_both_sides() {
    let (recreate, reload) = (|| ("strategy/type", json!("Recreate")), || ("reload", json!("other")));
    let surge = |value| ("strategy/rollingUpdate/maxSurge", value);
    let nodes = || ("template/spec/nodeSelector/pool", json!("a"));
    for (kind, old, new, way, is_one_step) in [
        (Deployment, vec![], vec![("replicas", json!(9))], Kept, false),
        (Deployment, vec![], vec![reload()], Reload, false),
        (Deployment, vec![], vec![reload(), image()], SideBySide, false),
        (Deployment, vec![], vec![nodes(), surge(json!("1%"))], SideBySide, false),
        (Deployment, vec![], vec![image(), surge(json!(0))], InPlace, false),
        (Deployment, vec![surge(json!("0%"))], vec![image()], InPlace, false),
        (Deployment, vec![recreate()], vec![image()], InPlace, true),
        (Deployment, vec![], vec![image(), recreate()], InPlace, true),
        (StatefulSet, vec![], vec![], Kept, false),
        (StatefulSet, vec![], vec![nodes()], InPlace, false),
        (DaemonSet, vec![], vec![reload()], Reload, false),
        (DaemonSet, vec![nodes()], vec![nodes(), image()], InPlace, false),
        (DaemonSet, vec![], vec![nodes()], InPlace, true),
    ] {
        let (before, after) = (spec(kind, &old), spec(kind, &new));
        let found = (after.way_from(Some(&before)).0, after.changes_in_one_step(&before));
        assert_eq!(found, (way, is_one_step), "{kind} from {old:?} to {new:?}");
    }
    assert_eq!(
        WorkloadKind::ALL.map(|kind| spec(kind, &[]).way_from(None).0),
        [SideBySide, InPlace, InPlace]
    );
}

#[test]
fn a_claim_is_exclusive_unless_it_is_known_to_be_shared_or_only_read() {
    for (mode, read_only, expected) in [
        (Some("ReadWriteOnce"), true, Some(Exclusive::Claim("disk".into()))),
        (Some("ReadWriteOncePod"), false, Some(Exclusive::Claim("disk".into()))),
        (Some("ReadWriteMany"), false, None),
        (None, false, Some(Exclusive::UnknownClaim("disk".into()))),
        (None, true, None),
    ] {
        let volume =
            json!({"name": "v", "persistentVolumeClaim": {"claimName": "disk", "readOnly": read_only}});
        let mut manifests =
            vec![with(workload(Deployment, "web"), "/spec/template/spec/volumes", json!([volume]))];
        manifests.extend(mode.map(|mode| {
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "disk"}, "spec": {"accessModes": [mode]}})
        }));
        assert_eq!(bundle(&manifests).unwrap().specs()[0].exclusive, expected, "{mode:?}");
    }
}

#[test]
fn max_unavailable_is_rounded_as_kubernetes_does_and_is_at_least_one() {
    for (kind, written, expected) in [
        (Deployment, Value::Null, 2),
        (Deployment, json!(0), 1),
        (Deployment, json!("39%"), 3),
        (StatefulSet, Value::Null, 1),
        (StatefulSet, json!(4), 4),
        (StatefulSet, json!("5%"), 1),
        (DaemonSet, Value::Null, 1),
        (DaemonSet, json!("31%"), 4),
        (DaemonSet, json!("900%"), 10),
        (DaemonSet, json!("many"), 1),
        (DaemonSet, json!(-3), 1),
    ] {
        let path = match kind {
            Deployment => "strategy/rollingUpdate/maxUnavailable",
            _ => "updateStrategy/rollingUpdate/maxUnavailable",
        };
        assert_eq!(spec(kind, &[(path, written.clone())]).max_unavailable(10), expected, "{kind} {written}");
    }
}

#[test]
fn a_config_trial_lasts_until_the_slowest_probe_could_have_failed() {
    let ready = |probe| ("template/spec/containers/0/readinessProbe", probe);
    let alive = |probe| ("template/spec/containers/0/livenessProbe", probe);
    for (changes, seconds) in [
        (vec![], 5),
        (vec![("minReadySeconds", json!(9))], 9),
        (vec![ready(json!({"periodSeconds": 0}))], 31),
        (vec![ready(json!({"periodSeconds": 1, "failureThreshold": 1}))], 5),
        (
            vec![ready(json!({"periodSeconds": 2})), alive(json!({"periodSeconds": 2, "timeoutSeconds": 4}))],
            16,
        ),
        (vec![alive(json!({"periodSeconds": i32::MAX}))], u32::MAX.into()),
    ] {
        assert_eq!(spec(Deployment, &changes).config_trial.as_secs(), seconds, "{changes:?}");
    }
}

#[test]
fn a_stateful_set_starts_within_its_autoscalers_bounds() {
    let scaler = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "db"},
        "spec": {"minReplicas": 3, "maxReplicas": 6, "scaleTargetRef": {"kind": "StatefulSet", "name": "db"}}});
    let [name, release, owner, config_owner] = ["db", "v1", "v1", "v1"].map(String::from);
    let version = crate::model::WorkloadRef { kind: StatefulSet, name, release, owner, config_owner };
    for (written, created) in [(None, 3), (Some(0), 3), (Some(4), 4), (Some(9), 6)] {
        let set = with(workload(StatefulSet, "db"), "/spec/replicas", json!(written));
        let object = bundle(&[set, scaler.clone()]).unwrap().workload_object("shop", &version).unwrap();
        assert_eq!(object["spec"]["replicas"], created, "{written:?}");
    }
}

#[test]
fn a_set_has_its_own_services_size_and_order_and_a_shared_one_has_no_spec() {
    let scaler = |kind: &str, name: &str| {
        json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": name},
               "spec": {"maxReplicas": 9, "scaleTargetRef": {"kind": kind, "name": name}}})
    };
    let parallel = with(workload(StatefulSet, "cache"), "/spec/podManagementPolicy", "Parallel".into());
    let bundle = bundle(&[
        with(workload(StatefulSet, "db"), "/spec/ordinals/start", 2.into()),
        parallel,
        workload(DaemonSet, "agent"),
        with(workload(StatefulSet, "shared"), "/metadata/annotations", json!({"baton.dev/shared": "true"})),
        scaler("Deployment", "db"),
        scaler("StatefulSet", "cache"),
        service("db", json!({"part": "db"})),
        with(service("outside", json!({"part": "db"})), "/spec/type", "ExternalName".into()),
        service("none", json!({})),
    ])
    .unwrap();
    let found = bundle
        .specs()
        .iter()
        .map(|it| (&*it.name, it.replicas, it.is_ordered, it.first_ordinal, it.services.len()));
    assert_eq!(
        Vec::from_iter(found),
        [("db", Some(3), true, 2, 1), ("cache", None, false, 0, 0), ("agent", None, false, 0, 0)]
    );
}

#[test]
fn a_snapshot_has_the_revisions_that_it_was_given() {
    let mut snapshot = bundle(&[workload(Deployment, "web"), workload(StatefulSet, "web")]).unwrap();
    snapshot.revisions.insert("StatefulSet web".into(), "given".into());
    assert_eq!(Vec::from_iter(snapshot.specs().iter().map(|it| it.revision == "given")), [false, true]);
}
