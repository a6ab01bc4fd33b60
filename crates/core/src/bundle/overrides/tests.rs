use fastrand::Rng;
use serde_json::from_value;

use super::*;
use crate::bundle::{Bundle, Key, Origin, Source, SourceId, Sources};

fn cluster(name: &str, spec: Value) -> ClusterInfo {
    ClusterInfo::new(name, [("example.com/tier".into(), "gold".into())].into(), from_value(spec).unwrap())
}

fn spec(overrides: Value) -> Arc<ContentSpec> {
    let container = json!({"name": "main", "image": "shop", "envFrom": [{"secretRef": {"name": "db"}}]});
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}});
    let spec = json!({"replicas": 4, "selector": {"matchLabels": {"app": "web"}}, "template": template});
    let object = |api_version, kind, name| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    let mut manifests = vec![object("apps/v1", "Deployment", "web"), object("v1", "ConfigMap", "notes")];
    manifests[0]["spec"] = spec;
    Arc::new(ContentSpec { manifests, overrides: from_value(overrides).unwrap(), ..ContentSpec::default() })
}

fn build(variant: &Variant, sources: &Sources) -> Result<Bundle, BundleError> {
    let parsed = variant.parse("shop", "shop", &variant.patch("shop", &variant.spec.manifests)?)?;
    parsed.bundle(sources, &Key(Vec::new())).map_err(|why| variant.blame(why))
}

fn on_web(field: &str, patch: Value) -> Value {
    json!({"patches": [{"target": {"kind": "Deployment", "name": "web"}, field: patch}]})
}

#[test]
fn each_mistake_names_the_entry_the_cluster_and_the_path() {
    let replace = |path: &str| on_web("json", json!([{"op": "replace", "path": path, "value": "hunter2"}]));
    let label = |text: &str| on_web("merge", json!({"metadata": {"labels": {"a": text}}}));
    let config = |name: &str, from: &str| json!({"config": [{"kind": "Secret", "name": name, "from": from}]});
    let doubling = Vec::from_iter(
        (0..40).map(|at| json!({"op": "copy", "from": "/spec", "path": format!("/spec/{at}")})),
    );
    let twice = json!([{"name": "main"}, {"name": "main"}]);
    for (entry, expected) in [
        (
            json!({"patches": [{"target": {"kind": "Service"}, "merge": {}}]}),
            "patches[0].target: there is no Service",
        ),
        (
            replace("/spec/nothing"),
            "patches[0].json[0]: at /spec/nothing, the object has no such path (Deployment web)",
        ),
        (on_web("json", json!([{"op": "hunter2", "path": ""}])), "patches[0].json[0]: it needs an op"),
        (
            on_web("json", json!([{"op": "test", "path": "/kind", "value": "hunter2"}])),
            "at /kind, value did not match",
        ),
        (on_web("json", doubling.into()), "the object grows past 3 MiB"),
        (replace(""), "patches[0]: manifests[0] has no apiVersion"),
        (
            on_web("merge", json!({"spec": {"replicas": -1}})),
            "patches[0]: Deployment web cannot be decoded: spec.replicas",
        ),
        (on_web("merge", json!({"metadata": {"namespace": "other"}})), "a Release reaches only its own"),
        (
            on_web("merge", json!({"spec": {"template": {"spec": {"containers": twice}}}})),
            "containers[0]: two items",
        ),
        (label("${cluster.vars.db}"), "merge.metadata.labels.a: the Cluster has no spec.vars.db"),
        (label("${cluster.labels.env}"), "the Cluster has no label env"),
        (label("${cluster.region}"), "the Cluster has no spec.region"),
        (label("${cluster.name.}"), "unknown variable"),
        (label("${hunter2}"), "unknown variable"),
        (label("hunter2${"), "a ${ with no }"),
        (label(&"${cluster.vars.long}".repeat(300)), "add up to more than 4 MiB"),
        (on_web("merge", json!({"eu-1": 1, "${cluster.name}": 2})), "this key is there twice"),
        (config("dbb", "db-eu"), "config[0].name: the Release has no Secret dbb"),
        (config("db", "../other/secrets/db"), "config[0].from: Kubernetes allows no such name"),
        (config("db", "db-eu"), "Secret shop/db-eu is not on the hub"),
    ] {
        let eu = cluster("eu-1", json!({"vars": {"long": "x".repeat(16_000)}}));
        let built = spec(json!([{}, entry])).variants([&eu]).and_then(|it| build(&it[0], &Sources::new()));
        let why = built.map(drop).expect_err(expected).to_string();
        let is_named = ["cluster eu-1", "overrides[1]", expected].iter().all(|it| why.contains(it));
        assert!(is_named && !why.contains("hunter2"), "{expected}: {why:.500}");
    }
}

#[test]
fn clusters_with_equal_overrides_are_one_variant_and_equal_content_is_one_bundle() {
    let sized = |region: &str, replicas: u32| {
        let mut entry = on_web("merge", json!({"spec": {"replicas": replicas}}));
        entry["clusters"] = json!({"matchLabels": {"baton.dev/region": region}});
        entry
    };
    let spec = spec(json!([
        sized("0", 9),
        sized("1", 9),
        sized("2", 4),
        sized("3", 1),
        sized("3", 2),
        sized("typo", 1)
    ]));
    let clusters =
        Vec::from_iter((0..200).map(|it| cluster(&it.to_string(), json!({"region": (it % 5).to_string()}))));
    let (variants, mut set) = (spec.variants(&clusters).unwrap(), BundleSet::new("first"));
    variants.iter().for_each(|it| set.add(it, build(it, &Sources::new()).unwrap()));
    assert_eq!((variants.len(), set.bundles.len()), (4, 3));
    let size = |cluster: &str| set.bundle_in(cluster).unwrap().workloads[0].full_size;
    assert_eq!(["0", "1", "2", "3", "4", "198"].map(size), [9, 9, 4, 2, 4, 2]);

    set.write_index(&spec, false, spec.unused_overrides(&clusters));
    assert_eq!(set.to_store().last().unwrap().0, "first");
    let stored = |name: &str| Some(Arc::new(Bundle::expand(&set.bundles[name].compress().unwrap()).unwrap()));
    let loaded = BundleSet::load("first", [].into(), stored).unwrap();
    assert_eq!((&loaded.clusters, &loaded.bundles), (&set.clusters, &set.bundles));
    assert_eq!(loaded.first().unwrap().notes, ["None of the clusters that it began with gets overrides[5]."]);
}

#[test]
fn config_comes_from_another_object_under_the_name_that_the_pods_know() {
    let entries = [("Secret", "db"), ("ConfigMap", "notes")];
    let config = entries.map(|(kind, name)| json!({"kind": kind, "name": name, "from": "${cluster.name}"}));
    let sources = Sources::from(entries.map(|(kind, _)| {
        let id = ObjectId::core(kind, "eu-1");
        let source = Source::read(&id, &json!({"data": {"key": "ZXU="}})).unwrap();
        (SourceId { namespace: "shop".into(), id }, Arc::new(source))
    }));
    let variants = spec(json!([{"config": config}])).variants([&cluster("eu-1", json!({}))]).unwrap();
    let bundle = build(&variants[0], &sources).unwrap();
    assert_eq!((bundle.pinned[0].name.as_str(), bundle.live[0].id.name.as_str()), ("db", "notes"));
    assert!(matches!(&bundle.live[0].origin, Origin::Hub(source) if source.id.name == "eu-1"));
    assert!(bundle.workloads[0].manifest.to_string().contains(&bundle.pinned[0].id.name));
    assert!(
        bundle.pinned_sources().all(|(id, it)| sources[&id] == it) && bundle.pinned_sources().count() == 1
    );
}

#[test]
fn values_join_as_helm_joins_two_files() {
    let mut spec = (*spec(json!([{"values": {"a": {"b": null, "c": [2]}}}, {"values": {"d": "${cluster.labels.example.com/tier}"}}]))).clone();
    spec.values = Some(json!({"a": {"b": 1, "c": [1, 1], "kept": 1}, "d": {"e": 1}}));
    let variants = Arc::new(spec).variants([&cluster("eu-1", json!({}))]).unwrap();
    assert_eq!(variants[0].values().unwrap(), json!({"a": {"b": null, "c": [2], "kept": 1}, "d": "gold"}));
}

fn awkward_text(rng: &mut Rng) -> String {
    let pieces = [
        "\"",
        "'",
        "\n",
        "{",
        "}",
        "${",
        "$",
        "$${",
        "\\",
        "/",
        "~",
        ": ",
        "${cluster.name}",
        "é",
        "\0",
        "1",
    ];
    (0..rng.usize(..8)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

#[test]
fn a_variable_stays_one_string_and_one_step_of_a_path_whatever_it_holds() {
    for seed in 0..2000 {
        let mut rng = Rng::with_seed(seed);
        let (value, literal) = (awkward_text(&mut rng), awkward_text(&mut rng) + "-");
        let text = format!("{}${{cluster.vars.it}}!", literal.replace("${", "$${"));
        let add = json!([{"op": "add", "path": "/extra/${cluster.vars.it}", "value": [text]}]);
        let spec = spec(json!([
            on_web("merge", json!({"extra": {"a ${cluster.vars.it}": text}})),
            on_web("json", add)
        ]));
        let variants = spec.variants([&cluster("eu-1", json!({"vars": {"it": value}}))]).unwrap();
        let mut expected = spec.manifests.clone();
        let filled = format!("{literal}{value}!");
        expected[0]["extra"] = json!({format!("a {value}"): filled, &value: [filled]});
        assert_eq!(variants[0].patch("shop", &spec.manifests).unwrap(), expected, "seed {seed}");
    }
}

/// With `named`, each list has items with distinct names. Otherwise none has a name.
fn any_json(rng: &mut Rng, depth: u8, named: bool) -> Value {
    let mut keys = ["a", "b", "c", "d"];
    rng.shuffle(&mut keys);
    let (keys, kind) = (&keys[..rng.usize(..4)], rng.u8(..if depth == 0 { 2 } else { 6 }));
    let mut inner = || any_json(rng, depth.saturating_sub(1), named);
    match kind {
        0 if !named => Value::Null,
        0 | 1 => keys.len().into(),
        2 | 3 if named => keys.iter().map(|name| json!({"name": name, "value": inner()})).collect(),
        2 => keys.iter().map(|_| inner()).collect(),
        _ => keys.iter().map(|key| (*key, inner())).collect(),
    }
}

#[test]
fn without_named_lists_a_merge_is_that_of_rfc_7386() {
    for seed in 0..5000 {
        let mut rng = Rng::with_seed(seed);
        let (mut own, patch) = (any_json(&mut rng, 3, false), any_json(&mut rng, 3, false));
        let mut expected = own.clone();
        json_patch::merge(&mut expected, &patch);
        patch::merge(&mut own, &patch).unwrap();
        assert_eq!(own, expected, "seed {seed}");
    }
}

#[test]
fn a_merge_by_name_has_all_of_the_patch_keeps_the_other_items_in_order_and_is_the_same_twice() {
    let names = |list: &Value| Vec::from_iter(list.as_array().unwrap().iter().map(|it| it["name"].clone()));
    let mut merged_lists = 0;
    for seed in 0..5000 {
        let mut rng = Rng::with_seed(seed);
        let (before, patch) = (any_json(&mut rng, 3, true), any_json(&mut rng, 3, true));
        let mut once = before.clone();
        patch::merge(&mut once, &patch).unwrap();
        let mut twice = once.clone();
        patch::merge(&mut twice, &patch).unwrap();
        assert!(once == twice && crate::bundle::authorship::holds(&once, &patch), "seed {seed}");
        if [&before, &patch].iter().all(|it| it.as_array().is_some_and(|items| !items.is_empty())) {
            let mut untouched =
                before.as_array().unwrap().iter().filter(|it| !names(&patch).contains(&it["name"]));
            assert!(names(&once).starts_with(&names(&before)), "seed {seed}");
            assert!(untouched.all(|it| once.as_array().unwrap().contains(it)), "seed {seed}");
            merged_lists += 1;
        }
    }
    assert!(merged_lists > 100);
}
