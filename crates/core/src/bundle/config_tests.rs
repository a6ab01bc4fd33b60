use std::sync::Arc;

use serde_json::{from_value, json};

use super::tests::{deployment, with};
use super::*;

fn object(kind: &str, name: &str, fields: Value) -> Value {
    let mut object = fields;
    (object["apiVersion"], object["kind"]) = ("v1".into(), kind.into());
    with(object, "/metadata/name", name.into())
}

fn reader(volume: Value) -> Value {
    with(deployment("web"), "/spec/template/spec/volumes", json!([volume]))
}

fn build(application: &str, key: &[u8], manifests: &[Value]) -> Result<Bundle, BundleError> {
    ParsedRelease::read("shop", application, manifests, &[])?.bundle(&Sources::new(), &Key(key.into()))
}

#[test]
fn all_22_references_are_found_and_rewritten_in_every_kind_of_workload() {
    let all: Value =
        serde_saphyr::from_str(include_str!("../../../../tests/fixtures/all-config-references.yaml"))
            .unwrap();
    assert_eq!(references(all.clone()).len(), 22);
    let job = json!({"spec": {"template": all["spec"]["template"]}});
    let cron = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "cron"},
        "spec": {"schedule": "@daily", "jobTemplate": job}});
    let pinned = json!({"annotations": {"baton.dev/config-mode": "Pinned"}});
    let map = object("ConfigMap", "cm", json!({"data": {"k": "v"}}));
    let secret = object("Secret", "sec", json!({"metadata": pinned, "stringData": {"k": "v"}}));

    let bundle = build("shop", b"key", &[all, cron, map, secret]).unwrap();
    for manifest in [&bundle.workloads[0].manifest, &bundle.shared[0].manifest] {
        // Counted in the text, so that a place that the walker does not know would show.
        let count = |name: &str| manifest.to_string().matches(&format!(":\"{name}\"")).count();
        let copies: Vec<_> = bundle.pinned.iter().map(|copy| count(&copy.id.name)).collect();
        assert_eq!((count("cm"), count("sec"), copies), (0, 0, vec![6, 16]));
    }
}

#[test]
fn a_copy_is_named_by_its_content_its_application_and_for_a_secret_the_key() {
    let name = |application, key: &[u8], kind, fields| {
        let volume = json!({"name": "v", "projected": {"sources": [{"configMap": {"name": "it"}}, {"secret": {"name": "it"}}]}});
        build(application, key, &[reader(volume), object(kind, "it", fields)]).unwrap().pinned[0]
            .id
            .name
            .clone()
    };
    let text = || json!({"data": {"k": "YQ=="}});
    let (map, secret) = (name("shop", b"1", "ConfigMap", text()), name("shop", b"1", "Secret", text()));
    assert_eq!(map, name("shop", b"1", "ConfigMap", with(text(), "/metadata/labels", json!({"a": "b"}))));
    assert_ne!(map, name("shop", b"1", "ConfigMap", with(text(), "/binaryData", json!({"b": "AA=="}))));
    assert_ne!(map, name("shop", b"1", "ConfigMap", json!({"binaryData": {"k": "YQ=="}})));
    assert_ne!(map, name("bank", b"1", "ConfigMap", text()));
    assert_eq!(secret, name("shop", b"1", "Secret", json!({"type": "Opaque", "stringData": {"k": "a"}})));
    assert_eq!(secret, name("shop", b"1", "Secret", json!({"data": {"k": "YQ\r\n==\n"}})));
    assert_ne!(secret, name("shop", b"2", "Secret", text()));
}

#[test]
fn the_longest_name_leaves_room_for_its_digest() {
    let name = format!("{}.{}", "a".repeat(235), "b".repeat(17));
    let manifests =
        [reader(json!({"name": "v", "configMap": {"name": name}})), object("ConfigMap", &name, json!({}))];
    let copy = build("shop", b"", &manifests).unwrap().pinned.remove(0).id.name;
    assert!(copy.len() <= 253 && !copy.contains(".-"), "{copy}");
}

#[test]
fn the_mode_is_the_entrys_then_the_annotations_then_the_default() {
    let mounted = || reader(json!({"name": "v", "secret": {"secretName": "it"}}));
    let pulling = || with(deployment("web"), "/spec/template/spec/imagePullSecrets", json!([{"name": "it"}]));
    let annotated = |mode: &str| json!({"metadata": {"annotations": {"baton.dev/config-mode": mode}}});
    for (workload, fields, entry, expected) in [
        (mounted(), json!({}), json!({}), "pinned, restarts"),
        (mounted(), json!({"type": "kubernetes.io/tls"}), json!({}), "live"),
        (mounted(), json!({"type": "kubernetes.io/tls"}), json!({"mode": "Pinned"}), "pinned, restarts"),
        (pulling(), json!({}), json!({}), "live"),
        (deployment("web"), json!({}), json!({}), "live"),
        (mounted(), annotated(" live"), json!({}), "live"),
        (mounted(), annotated("Live"), json!({"mode": "Pinned"}), "pinned, restarts"),
        (mounted(), json!({}), json!({"restart": true}), "live, restarts"),
        (mounted(), annotated("hot"), json!({}), "neither Pinned nor Live nor Reload"),
        (deployment("web"), json!({}), json!({"mode": "Pinned"}), "make it Live"),
    ] {
        let entry = with(with(entry, "/kind", "Secret".into()), "/name", "it".into());
        let parsed =
            ParsedRelease::read("shop", "shop", &[workload], &[from_value(entry.clone()).unwrap()]).unwrap();
        let id = parsed.sources().next().unwrap().clone();
        let source = Arc::new(Source::read(&id.id, &object("Secret", "it", fields)).unwrap());
        let found = parsed.bundle(&[(id, source)].into(), &Key(Vec::new())).map(|bundle| {
            let restarts = if bundle.fingerprint.is_empty() { "" } else { ", restarts" };
            format!("{}{restarts}", if bundle.live.is_empty() { "pinned" } else { "live" })
        });
        let found = found.unwrap_or_else(|error| error.to_string());
        assert!(found.ends_with(expected), "{entry}: {found}");
    }
}

#[test]
fn what_is_not_optional_must_be_in_the_bundle_or_is_left_for_the_member() {
    let volume = |optional| {
        reader(
            json!({"name": "v", "configMap": {"name": "it", "optional": optional, "items": [{"key": "k", "path": "p"}]}}),
        )
    };
    let needs = |optional| build("shop", b"", &[volume(optional)]).unwrap().workloads.remove(0).needs.0;
    assert_eq!(needs(false), [Need { id: ObjectId::core("ConfigMap", "it"), keys: ["k".into()].into() }]);
    assert_eq!(needs(true), []);

    let with_empty_map =
        |optional| build("shop", b"", &[volume(optional), object("ConfigMap", "it", json!({}))]);
    assert_eq!(
        with_empty_map(false).unwrap_err().to_string(),
        "ConfigMap it has no key k, which a pod needs"
    );
    assert_eq!(with_empty_map(true).unwrap().pinned.len(), 1);
}

#[test]
fn a_source_is_shared_with_the_namespaces_that_it_lists() {
    for (list, expected) in
        [("shop", true), ("bank, shop\n", true), ("*", true), ("shop-2", false), ("sh*", false), ("", false)]
    {
        let secret =
            object("Secret", "it", json!({"metadata": {"annotations": {"baton.dev/share-with": list}}}));
        let source = Source::read(&ObjectId::core("Secret", "it"), &secret).unwrap();
        assert_eq!(source.is_shared_with("shop"), expected, "{list:?}");
    }
}

#[test]
fn an_empty_secret_is_live_and_a_key_that_it_lacks_is_left_for_the_member() {
    let volume = json!({"name": "v", "secret": {"secretName": "it", "items": [{"key": "k", "path": "p"}]}});
    let build = |fields| build("shop", b"", &[reader(volume.clone()), object("Secret", "it", fields)]);
    for fields in
        [json!({}), json!({"data": null}), json!({"data": {"k": null}}), json!({"stringData": {"k": ""}})]
    {
        let bundle = build(fields).unwrap();
        assert_eq!((bundle.pinned.len(), bundle.live.len(), bundle.needs().count()), (0, 1, 1));
    }
    let pinned = json!({"metadata": {"annotations": {"baton.dev/config-mode": "Pinned"}}, "data": {"k": ""}});
    for fields in [pinned, json!({"stringData": {"k": null, "other": "a"}})] {
        assert_eq!(build(fields).unwrap().pinned.len(), 1);
    }
}

#[test]
fn only_text_that_an_earlier_version_changed_has_a_copy_of_another_name() {
    for (text, is_as_before) in [("é", true), ("x\u{85}y", false), ("x\u{2028} y", false)] {
        let content = Content::ConfigMap { data: [("k".into(), text.into())].into(), binary_data: [].into() };
        let before = format!("it-{:.16}", digest(json!(["shop", "it", content]).to_string()));
        let copy = Pinned::new("shop", &ObjectId::core("ConfigMap", "it"), &content, None, &Key(Vec::new()));
        assert_eq!(copy.id.name == before, is_as_before, "{text:?}");
    }
}

#[test]
fn any_text_and_any_bytes_come_out_of_a_stored_bundle_as_they_went_in() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let text = String::from_iter(
            (0..random.u8(..)).map(|at| random.char(..=['\u{ff}', char::MAX][usize::from(at % 2)])),
        );
        let bytes = json!(k8s_openapi::ByteString((0..random.u8(..)).map(|_| random.u8(..)).collect()));
        let fields = json!({"data": {"text": text}, "binaryData": {"bytes": bytes}});
        let manifests = [
            reader(json!({"name": "v", "configMap": {"name": "it"}})),
            object("ConfigMap", "it", fields.clone()),
        ];
        let stored = build("shop", b"", &manifests).unwrap().compress().unwrap();
        let copy = Bundle::expand(&stored).unwrap().pinned[0].content.manifest(json!({"name": "it"}));
        assert_eq!(copy, object("ConfigMap", "it", fields), "seed {seed}");
    }
}
