use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::watcher::Event;
use serde_json::{from_value, json};

use super::*;

struct Present;

impl Cacheable for Present {
    type Object = ConfigMap;
    type Group = ();

    fn read(_: &ConfigMap, _: Option<&Self>) -> Option<((), Self)> {
        Some(((), Self))
    }

    fn index_keys(&self) -> Vec<String> {
        vec!["key".into()]
    }
}

fn object(uid: &str, version: u64) -> ConfigMap {
    from_value(json!({"metadata": {"name": "it", "uid": uid, "resourceVersion": version.to_string()}}))
        .unwrap()
}

/// Each word is a letter for what happens, and the version that it happens at.
fn version_after(script: &str) -> Option<u64> {
    let cache = Cache::<Present>::default();
    for message in script.split(' ') {
        let (verb, version) = message.split_at(1);
        let at = |uid| object(uid, version.parse().unwrap());
        let events = match verb {
            "w" => vec![Event::Apply(Guarded(Ok(at("first"))))],
            "d" => vec![Event::Delete(Guarded(Ok(at("first"))))],
            "l" => vec![Event::Init, Event::InitApply(Guarded(Ok(at("first")))), Event::InitDone],
            "b" => vec![Event::Init],
            "p" => vec![Event::InitApply(Guarded(Ok(at("first"))))],
            "z" => vec![Event::InitDone],
            "e" => vec![Event::Init, Event::InitDone],
            _ => vec![],
        };
        events.into_iter().for_each(|event| drop(cache.store.lock().apply(event)));
        match verb {
            "a" => cache.update(&at("first")),
            "c" => cache.update(&at("second")),
            "f" => cache.evict(None, &cache.get(None, "it").unwrap()),
            _ => {}
        }
    }
    assert_eq!(cache.has_index_key("key"), cache.get(None, "it").is_some(), "{script}");
    cache.get(None, "it").map(|item| item.version)
}

#[test]
fn a_cache_never_goes_back_behind_a_write_that_it_was_told_of() {
    for (case, script, expected) in [
        ("a late watch event", "w1 a3 w2", Some(3)),
        ("a late reply", "w1 w3 a2", Some(3)),
        ("a reply after the deletion", "w1 d3 a2", None),
        ("a late event for what was deleted", "w1 f w2", None),
        ("the deletion of what was since created anew", "w1 f c3 d2", Some(3)),
        ("a list that lacks it", "w1 e", None),
        ("a list from a restored server", "w9 l2", Some(2)),
        ("a page from before a change", "b w3 p2 z", Some(3)),
        ("a page from before the deletion", "b d3 p2 z", None),
        ("a page from after it was created anew", "b d3 p4 z", Some(4)),
        ("a reply during a list, from before the deletion", "b d3 a2 z", None),
        ("what only the watch beside a list has named", "b w3 z", Some(3)),
    ] {
        assert_eq!(version_after(script), expected, "{case}");
    }
}
