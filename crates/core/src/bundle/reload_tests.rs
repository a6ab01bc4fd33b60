use std::collections::BTreeMap;
use std::sync::Arc;

use baton_api::WorkloadKind;
use serde_json::{from_value, json};

use super::routes::items;
use super::tests::{bundle, deployment, strategy, with, workload};
use super::*;

fn rules(data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "data": data,
           "metadata": {"name": "rules", "annotations": {"baton.dev/config-mode": "Reload"}}})
}

fn mounting(workload: Value, volumes: Value) -> Value {
    with(workload, "/spec/template/spec/volumes", volumes)
}

fn reader() -> Value {
    mounting(deployment("web"), json!([{"name": "v", "configMap": {"name": "rules"}}]))
}

/// Each file's text and mode by its volume and path, as the kubelet would write it. `data` is the ConfigMap, if the member has it.
fn on_disk(template: &Value, data: &Value) -> BTreeMap<String, (Value, Value)> {
    let mut files = BTreeMap::new();
    for volume in items(&template["spec"]["volumes"]) {
        let default = volume.get("projected").unwrap_or(&volume["configMap"]).get("defaultMode");
        let mut write = |item: &Value, text: &Value| {
            let mode = item.get("mode").or(default).cloned().unwrap_or(json!(0o644));
            files.insert(format!("{}/{}", volume["name"], item["path"]), (text.clone(), mode));
        };
        for source in items(&volume["projected"]["sources"]).chain([volume]) {
            for item in items(&source["downwardAPI"]["items"]) {
                let key = item["fieldRef"]["fieldPath"].as_str().unwrap().split('\'').nth(1).unwrap();
                write(item, &template["metadata"]["annotations"][key]);
            }
            let Some(listed) = source.get("configMap").map(|it| &it["items"]) else { continue };
            for (key, text) in data.as_object().expect("the member has no such ConfigMap") {
                match listed.get(0) {
                    None => write(&json!({"path": key}), text),
                    Some(_) => items(listed).filter(|it| it["key"] == **key).for_each(|it| write(it, text)),
                }
            }
        }
    }
    files
}

#[test]
fn any_volume_has_the_files_that_the_config_map_would_have_given_it() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let long = "k".repeat(252);
        let keys =
            ["a", ".hidden", "A", "b_.yaml-", &format!("{long}1"), &format!("{long}2")].map(String::from);
        let mut data = json!({});
        for key in &keys {
            if random.bool() {
                data[key] = String::from_iter((0..random.u8(..9)).map(|_| random.char(..))).into();
            }
        }
        let volumes = Value::from_iter((0..random.u8(1..4)).map(|name| {
            let listed = Value::from_iter((0..random.u8(..4)).map(|at| {
                let item = json!({"key": keys[random.usize(..keys.len())], "path": format!("in/{at}")});
                if random.bool() { with(item, "/mode", 0o400.into()) } else { item }
            }));
            let map = json!({"name": "rules", "optional": true, "items": listed});
            let (field, source) = match random.bool() {
                true => ("configMap", map),
                false => {
                    ("projected", json!({"sources": [{"secret": {"name": "rules"}}, {"configMap": map}]}))
                }
            };
            let source = if random.bool() { with(source, "/defaultMode", 0o555.into()) } else { source };
            json!({"name": format!("v{name}"), field: source})
        }));
        let kind = WorkloadKind::ALL[random.usize(..3)];
        let written = mounting(workload(kind, "web"), volumes);

        let stored = bundle(&[written.clone(), rules(data.clone())]).unwrap().compress().unwrap();
        let bundle = Bundle::expand(&stored).unwrap();
        let template = &bundle.manifest(kind, "web").unwrap()["spec"]["template"];
        assert_eq!(
            on_disk(template, &Value::Null),
            on_disk(&written["spec"]["template"], &data),
            "seed {seed}"
        );
        assert_eq!(bundle.check_against(&strategy("Incremental")), Ok(()), "seed {seed}");
        assert!(
            bundle.pinned.is_empty() && bundle.live.is_empty() && bundle.needs().all(|it| it.id.is_secret())
        );
        assert_eq!(bundle.original(&ObjectId::core("ConfigMap", "rules")).unwrap()["data"], data);
        for (key, _) in reload::files(bundle.manifest(kind, "web").unwrap()) {
            let name = key.strip_prefix("config.baton.dev/").unwrap();
            assert!(name.len() <= 63 && name.ends_with(char::is_alphanumeric), "{name}");
        }
    }
}

#[test]
fn what_cannot_be_reloaded_is_refused_with_the_reason() {
    let plain = || rules(json!({"a": "1"}));
    let using = |field: &str, value: Value| {
        let container = json!([{"name": "app", field: [value]}]);
        vec![with(reader(), "/spec/template/spec/containers", container), plain()]
    };
    let beside = |other: Value| vec![reader(), plain(), with(other, "/metadata/name", "other".into())];
    let job =
        json!({"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": reader()["spec"]["template"]}});
    let cron = json!({"apiVersion": "batch/v1", "kind": "CronJob", "spec": {"schedule": "@daily", "jobTemplate": {"spec": job["spec"]}}});
    let secret = with(rules(json!({"a": "aHVudGVyMg=="})), "/kind", "Secret".into());
    let sources = json!([{"configMap": {"name": "rules"}}, {"secret": {"name": "s", "items": [{"key": "k", "path": "a"}]}}]);
    let many = Value::from_iter((0..9000).map(|key| (key.to_string(), "")));
    for (manifests, reason) in [
        (
            vec![
                mounting(deployment("web"), json!([{"name": "v", "secret": {"secretName": "rules"}}])),
                secret,
            ],
            "could read its values",
        ),
        (vec![reader(), with(plain(), "/binaryData", json!({"b": "AA=="}))], "it has binaryData"),
        (vec![reader(), rules(json!({"../a": ""}))], "does not allow its key ../a"),
        (vec![deployment("web"), plain()], "no pod mounts it"),
        (using("envFrom", json!({"configMapRef": {"name": "rules"}})), "through env"),
        (
            using(
                "env",
                json!({"name": "A", "valueFrom": {"configMapKeyRef": {"name": "rules", "key": "a"}}}),
            ),
            "through env",
        ),
        (using("volumeMounts", json!({"name": "v", "mountPath": "/a", "subPath": "a"})), "with subPath"),
        (
            using("volumeMounts", json!({"name": "v", "mountPath": "/a", "subPathExpr": "$(A)"})),
            "with subPath",
        ),
        (beside(job.clone()), "Job other uses it"),
        (
            beside(with(job, "/metadata/annotations", json!({"helm.sh/hook": "pre-install"}))),
            "Job other uses it",
        ),
        (beside(cron), "CronJob other uses it"),
        (
            beside(with(reader(), "/metadata/annotations", json!({"baton.dev/shared": "true"}))),
            "Deployment other uses it",
        ),
        (
            vec![
                mounting(deployment("web"), json!([{"name": "v", "projected": {"sources": sources}}])),
                plain(),
            ],
            "two files at a",
        ),
        (
            vec![reader(), rules(json!({"a": "x".repeat(200 << 10), "b": "x"}))],
            "204801 bytes of Reload config",
        ),
        (vec![reader(), rules(many)], "bytes of annotations"),
    ] {
        let error = bundle(&manifests).unwrap_err().to_string();
        assert!(error.contains("rules cannot have the mode Reload") && error.contains(reason), "{error}");
    }
    bundle(&using("volumeMounts", json!({"name": "v", "mountPath": "/a", "subPath": ""}))).unwrap();
    bundle(&[reader(), rules(json!({"a": "x".repeat(200 << 10)}))]).unwrap();
}

#[test]
fn reload_config_needs_incremental_mode_and_no_check_job_can_have_it() {
    let said = |manifests: &[Value], strategy| {
        bundle(manifests).unwrap().check_against(&strategy).err().map(|it| it.to_string()).unwrap_or_default()
    };
    let manifests = [reader(), rules(json!({"a": "1"}))];
    assert!(said(&manifests, strategy("Full")).contains("needs strategy.mode: Incremental"));
    let set = with(reader(), "/kind", "DaemonSet".into());
    assert_eq!(said(&[set, manifests[1].clone()], strategy("Full")), "");

    let mut checked = strategy("Incremental");
    let check = json!({"name": "smoke", "job": {"template": reader()["spec"]["template"]}});
    checked.steps[0].checks.push(from_value(check).unwrap());
    assert!(said(&manifests, checked).contains("the Job of the check smoke uses it"));

    let own =
        [with(deployment("web"), "/spec/template/metadata/annotations", json!({"config.baton.dev/a": ""}))];
    assert!(said(&own, strategy("Incremental")).contains("starts with config.baton.dev/"));
    assert_eq!(said(&own, strategy("Full")), "");
}

#[test]
fn the_hubs_text_and_its_mode_count_in_the_fingerprint() {
    let build = |mut entry: Value, annotation: &str, text: &str| {
        (entry["kind"], entry["name"]) = ("ConfigMap".into(), "rules".into());
        let parsed = ParsedRelease::read("shop", "shop", &[reader()], &[from_value(entry).unwrap()]).unwrap();
        let id = parsed.sources().next().unwrap().clone();
        let map = with(
            rules(json!({"a": text})),
            "/metadata/annotations",
            json!({"baton.dev/config-mode": annotation}),
        );
        let source = Arc::new(Source::read(&id.id, &map).unwrap());
        parsed.bundle(&[(id, source)].into(), &Key(Vec::new())).unwrap()
    };
    let reloaded = build(json!({"mode": "Reload"}), "Live", "1");
    assert!(reloaded.has_hub_content() && reloaded.pinned.is_empty() && reloaded.live.is_empty());
    assert_eq!(reloaded, build(json!({}), "reload", "1"));
    assert_ne!(reloaded.fingerprint, build(json!({}), "Reload", "2").fingerprint);
    assert_ne!(reloaded.fingerprint, build(json!({}), "Pinned", "1").fingerprint);
    assert_eq!(build(json!({"restart": true}), "Reload", "1").live.len(), 1);
}

#[test]
fn a_note_says_why_pods_are_replaced_exactly_when_their_files_come_or_go() {
    let listing = mounting(
        deployment("web"),
        json!([{"name": "v", "configMap": {"name": "rules", "items": [{"key": "a", "path": "a"}]}}]),
    );
    for (workload, data, expected) in [
        (reader(), json!({"a": "2", "b": "2"}), None),
        (reader(), json!({"a": "1"}), Some("Deployment web loses b of ConfigMap rules. ")),
        (reader(), json!({"a": "1", "c": "1"}), Some("gains c of ConfigMap rules, and loses b of")),
        (listing, json!({"a": "1", "c": "1"}), None),
    ] {
        let old = bundle(&[workload.clone(), rules(json!({"a": "1", "b": "1"}))]).unwrap();
        let mut new = bundle(&[workload, rules(data)]).unwrap();
        new.advise(&strategy("Incremental"), Some(&old));
        assert_eq!(new.specs()[0].revision != old.specs()[0].revision, expected.is_some());
        assert_eq!(new.notes.len(), expected.iter().len());
        assert!(expected.is_none_or(|words| new.notes[0].contains(words)), "{:?}", new.notes);
    }
}
