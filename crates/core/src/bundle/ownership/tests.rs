use super::*;

/// Each owner is as in `Update/helm`.
fn live(kind: &str, mut object: Value, owners: &[(&str, Value)]) -> Value {
    let entries = owners.iter().map(|(owner, fields)| {
        let (operation, manager) = owner.split_once('/').unwrap();
        json!({"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": fields})
    });
    object["metadata"]["managedFields"] = entries.collect();
    manifest(kind, object)
}

fn manifest(kind: &str, mut fields: Value) -> Value {
    (fields["apiVersion"], fields["kind"], fields["metadata"]["name"]) =
        ("v1".into(), kind.into(), "it".into());
    fields
}

fn entries(owners: &[(&str, Value)]) -> Value {
    live("", json!({}), owners)["metadata"]["managedFields"].take()
}

fn keys_of(map: &str, keys: &[&str]) -> Value {
    json!({format!("f:{map}"): Value::from_iter(keys.iter().map(|key| (format!("f:{key}"), json!({}))))})
}

fn data(keys: &[&str]) -> Value {
    json!({"data": Value::from_iter(keys.iter().map(|key| (*key, "eA==")))})
}

#[test]
fn an_edited_key_goes_with_its_source_and_an_added_one_only_from_a_copy_of_the_hubs() {
    let owners =
        [("Apply/baton", keys_of("data", &["kept"])), ("Update/edit", keys_of("data", &["edited", "added"]))];
    let live = live("ConfigMap", data(&["kept", "edited", "added", "unowned"]), &owners);
    let (last, next) = (data(&["kept", "edited"]), data(&["kept"]));
    assert_eq!(
        reclaimed(&live, &next, Replaces::Manifest(&last)),
        Some(entries(&[
            ("Update/edit", keys_of("data", &["added"])),
            ("Apply/baton", keys_of("data", &["kept", "edited"]))
        ]))
    );
    assert_eq!(
        reclaimed(&live, &next, Replaces::AllData),
        Some(entries(&[("Apply/baton", keys_of("data", &["kept", "edited", "added", "unowned"]))]))
    );
    assert_eq!(reclaimed(&live, &last, Replaces::Manifest(&last)), None);
}

#[test]
fn what_an_apply_removes_by_itself_costs_no_write() {
    let live = live("Secret", data(&["a", "b"]), &[("Apply/baton", keys_of("data", &["a", "b"]))]);
    for replaces in [Replaces::AllData, Replaces::Manifest(&data(&["a", "b"]))] {
        assert_eq!(reclaimed(&live, &data(&["a"]), replaces), None);
    }
}

#[test]
fn keys_from_string_data_go_unless_they_are_a_programs() {
    let theirs = ("Apply/program", keys_of("stringData", &["theirs"]));
    let owners = [theirs.clone(), ("Apply/baton", keys_of("stringData", &["old"]))];
    let live = live("Secret", data(&["old", "older", "theirs"]), &owners);
    let mut own = keys_of("stringData", &["old"]);
    add(&mut own, &keys_of("data", &["old", "older"]));
    assert_eq!(
        reclaimed(&live, &data(&[]), Replaces::Manifest(&Value::Null)),
        Some(entries(&[theirs, ("Apply/baton", own)]))
    );

    let both = manifest("Secret", json!({"data": {"a": "eA==", "b": "eA=="}, "stringData": {"b": "y"}}));
    assert_eq!(without_string_data(both), manifest("Secret", json!({"data": {"a": "eA==", "b": "eQ=="}})));
}

#[test]
fn a_value_that_a_program_put_in_an_empty_place_stays() {
    let owners = [
        ("Update/program", keys_of("data", &["filled", "edited"])),
        ("Apply/baton", keys_of("data", &["own"])),
    ];
    let live = live("Secret", data(&["filled", "edited", "own"]), &owners);
    let last = manifest("Secret", json!({"data": {"filled": "", "edited": "eQ==", "own": "eA=="}}));
    let next = manifest("Secret", json!({"data": {"filled": "", "edited": "", "own": ""}}));
    assert_eq!(filled_in(&live, &next, Replaces::Manifest(&last)), [("filled".into(), "eA==".into())]);
    assert_eq!(filled_in(&live, &next, Replaces::AllData), []);
    assert_eq!(reclaimed(&live, &data(&["edited", "own"]), Replaces::Manifest(&last)), None);
}

fn ports(owned: &[(u32, Value)]) -> Value {
    let items = owned
        .iter()
        .map(|(port, fields)| (format!(r#"k:{{"port":{port},"protocol":"TCP"}}"#), fields.clone()));
    json!({"f:spec": {"f:ports": Value::from_iter(items)}})
}

#[test]
fn an_item_goes_with_all_its_fields_and_others_annotations_stay() {
    let (item, name) = (json!({".": {}, "f:port": {}}), json!({"f:name": {}}));
    let annotated = |keys: &[&str]| json!({"f:metadata": keys_of("annotations", keys)});
    let mut edits = ports(&[(1, name.clone()), (2, name.clone()), (3, item.clone())]);
    add(&mut edits, &annotated(&["edited", "added"]));
    let live = live(
        "Service",
        json!({}),
        &[("Update/edit", edits), ("Apply/baton", ports(&[(1, item.clone()), (2, item.clone())]))],
    );
    let last =
        json!({"metadata": {"annotations": {"edited": "a"}}, "spec": {"ports": [{"port": 1}, {"port": 2}]}});

    let (mut left, mut own) = (annotated(&["added"]), annotated(&["edited"]));
    add(&mut left, &ports(&[(1, name), (3, item.clone())]));
    add(&mut own, &ports(&[(1, item), (2, json!({".": {}, "f:port": {}, "f:name": {}}))]));
    assert_eq!(
        reclaimed(&live, &json!({"spec": {"ports": [{"port": 1}]}}), Replaces::Manifest(&last)),
        Some(entries(&[("Update/edit", left), ("Apply/baton", own)]))
    );
}

#[test]
fn what_baton_patched_or_created_goes_but_for_its_own_marks() {
    let mark = json!({"f:metadata": keys_of("annotations", &[keys::ADOPTED_FROM])});
    let mut patched = mark.clone();
    add(&mut patched, &keys_of("spec", &["selector"]));
    let object =
        json!({"metadata": {"annotations": {keys::ADOPTED_FROM: "a"}}, "spec": {"selector": {"a": "b"}}});
    let live = live("Service", object, &[("Update/baton", patched)]);
    assert_eq!(
        reclaimed(&live, &json!({"spec": {}}), Replaces::Manifest(&Value::Null)),
        Some(entries(&[("Update/baton", mark), ("Apply/baton", keys_of("spec", &["selector"]))]))
    );
}

#[test]
fn adoption_takes_what_the_last_manifest_had_from_people_and_not_from_controllers() {
    let controller = ("Update/a-controller", keys_of("data", &["managed"]));
    let owners = [("Update/kubectl-edit", keys_of("data", &["edited", "added"])), controller.clone()];
    let source = manifest("ConfigMap", data(&["edited", "managed"]));
    let expected = entries(&[
        ("Update/kubectl-edit", keys_of("data", &["added"])),
        controller,
        ("Apply/baton", keys_of("data", &["edited"])),
    ]);
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": source.to_string()});
    let by_kubectl = live("ConfigMap", json!({"metadata": {"annotations": annotations}}), &owners);
    assert_eq!(with_source_taken_over(&by_kubectl, &[]), expected);
    let recorded = [manifest("Secret", data(&["added"])), source];
    assert_eq!(with_source_taken_over(&live("ConfigMap", json!({}), &owners), &recorded), expected);
}

#[test]
fn only_a_map_that_an_apply_would_leave_empty_is_emptied_first() {
    let maps = ["cleared", "dropped", "changed", "theirs", "defaulted"];
    let mut own = json!({});
    maps.iter().for_each(|map| add(&mut own, &fields_at(&["spec", map, "a"])));
    let others = json!({"f:spec": {"f:dropped": {".": {}}, "f:theirs": {"f:a": {}}}});
    let mut spec = Value::from_iter(maps.map(|map| (map, json!({"a": 1}))));
    spec["defaulted"]["b"] = 2.into();
    let live = live("Widget", json!({"spec": spec}), &[("Apply/baton", own), ("Update/other", others)]);
    let next = json!({"spec": {"cleared": {}, "changed": {"a": 2}}});
    assert_eq!(
        emptied(&live, &next).unwrap()["spec"],
        json!({"cleared": {}, "changed": {"a": 1}, "theirs": {"a": 1}, "defaulted": {"a": 1, "b": 2}})
    );
    assert_eq!(emptied(&live, &live), None);
}

#[test]
fn a_null_removes_batons_value_and_not_one_that_was_put_in_its_place() {
    let theirs = ("Update/injector", keys_of("spec", &["filled"]));
    let owners = [theirs.clone(), ("Update/baton", keys_of("spec", &["own"]))];
    let live = live("Widget", json!({"spec": {"own": 1, "filled": 1}}), &owners);
    let (last, next) =
        (json!({"spec": {"own": 1, "filled": null}}), json!({"spec": {"own": null, "filled": null}}));
    assert_eq!(
        reclaimed(&live, &next, Replaces::Manifest(&last)),
        Some(entries(&[theirs, ("Apply/baton", keys_of("spec", &["own"]))]))
    );
}
