//! Changes to a template's pods: another image, or a restart.
//!
//! Manifests are edited. What a chart renders cannot be, so it is patched by a last entry of `overrides`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use baton_api::{Override, Patch, PatchTarget, Template, WorkloadKind, keys};
use baton_core::bundle::{containers, merge_values};
use baton_core::model::ObjectId;
use baton_core::plan::rollout::list;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::text::did_you_mean;
use crate::view::changes::fields;

/// Tells the entry of `overrides` that these commands keep from those that a person wrote.
const MARK: &str = "baton.dev/patched-by-command";
const POD_ANNOTATIONS: &str = "/spec/template/metadata/annotations";

/// `[WORKLOAD/]CONTAINER=IMAGE`
#[derive(Clone, Debug)]
pub struct Image {
    workload: Option<String>,
    container: String,
    image: String,
}

impl std::str::FromStr for Image {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (target, image) = text.split_once('=').context("write CONTAINER=IMAGE, as in web=shop:v2")?;
        let is_reference = image.chars().all(|it| it.is_ascii_alphanumeric() || "-._:/@+[]".contains(it));
        ensure!(
            is_reference && !image.is_empty() && !image.ends_with([':', '/', '@']),
            "that is not the name of an image"
        );
        let (workload, container) =
            target.split_once('/').map_or((None, target), |(own, it)| (Some(own.into()), it));
        Ok(Self { workload, container: container.into(), image: image.into() })
    }
}

impl std::fmt::Display for Image {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let workload = self.workload.as_ref().map(|it| format!("{it}/")).unwrap_or_default();
        write!(f, "{workload}{}={}", self.container, self.image)
    }
}

/// A change of one object, as a patch whose lists merge by name.
pub struct Edit {
    id: ObjectId,
    merge: Value,
    /// The same, as the JSON pointer of a map and one entry of it.
    place: (String, &'static str, String),
    pub description: String,
    /// The image that it takes away.
    pub replaces: Option<String>,
}

/// `objects` are the manifests, or what the chart rendered.
pub fn set_images<'a>(objects: &'a [Value], images: &[Image]) -> Result<Vec<Edit>> {
    let owned = objects.iter().filter_map(|object| Some((ObjectId::of(object)?, containers(object))));
    let all =
        Vec::from_iter(owned.flat_map(|(id, own)| own.into_iter().map(move |(at, it)| (id.clone(), at, it))));
    let name_of = |container: &Value| container["name"].as_str().unwrap_or_default().to_owned();
    let mut edits = Vec::new();
    for Image { workload, container, image } in images {
        let mut found = Vec::from_iter(all.iter().filter(|(id, _, it)| {
            it["name"] == *container && workload.as_ref().is_none_or(|name| id.name == *name)
        }));
        let paths = |among: &[&(ObjectId, String, &Value)]| {
            Vec::from_iter(among.iter().map(|(id, _, it)| format!("{}/{}", id.name, name_of(it))))
        };
        if found.is_empty() {
            let (paths, typed) =
                (paths(&Vec::from_iter(&all)), workload.as_ref().map(|it| format!("{it}/{container}")));
            let suggestion = match &typed {
                Some(typed) => did_you_mean(typed, &paths),
                None => did_you_mean(container, all.iter().map(|(.., it)| name_of(it))),
            };
            bail!(
                "there is no container {}; there are {}.{suggestion}",
                typed.as_ref().unwrap_or(container),
                list(paths, ", ")
            );
        }
        // Many applications call each of their programs `server`. The image's repository then tells which is meant.
        let program = |it: &'_ (_, _, &'a Value)| repository(it.2["image"].as_str().unwrap_or_default());
        if found.iter().any(|it| program(it) == repository(image)) {
            found.retain(|it| program(it) == repository(image));
        }
        ensure!(
            BTreeSet::from_iter(found.iter().map(|it| program(it))).len() == 1,
            "the containers named {container} run different programs, so write WORKLOAD/{container}={image}: there are {}",
            paths(&found).join(", ")
        );
        for (id, at, present) in found.into_iter().filter(|(.., it)| it["image"] != *image) {
            let list = at.rsplit_once('/').map_or("", |(list, _)| list);
            let old = present["image"].as_str().unwrap_or("none");
            edits.push(Edit {
                id: id.clone(),
                merge: nested(list, json!([{"name": container, "image": image}])),
                place: (at.clone(), "image", image.clone()),
                description: format!("{id}, container {container}: {old} → {image}"),
                replaces: Some(old.into()),
            });
        }
    }
    Ok(edits)
}

/// Without its tag and its digest.
fn repository(image: &str) -> &str {
    let name = image.split('@').next().unwrap_or(image);
    name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(name, _)| name)
}

/// `only` names workloads. Empty is all.
pub fn restart(objects: &[Value], only: &[String], now: Timestamp) -> Result<Vec<Edit>> {
    let ids = objects.iter().filter_map(ObjectId::of);
    let all = Vec::from_iter(ids.filter(|id| id.group == "apps" && WorkloadKind::parse(&id.kind).is_some()));
    let names = Vec::from_iter(all.iter().map(|id| &id.name));
    if let Some(name) = only.iter().find(|name| !names.contains(name)) {
        bail!("there is no workload {name}; there are {}.{}", list(&names, ", "), did_you_mean(name, &names));
    }
    let time = format!("{now:.3}");
    let edit = |id: &ObjectId| Edit {
        id: id.clone(),
        merge: nested(POD_ANNOTATIONS, json!({keys::RESTARTED_AT: time})),
        place: (POD_ANNOTATIONS.into(), keys::RESTARTED_AT, time.clone()),
        description: format!("{id} gets new pods."),
        replaces: None,
    };
    Ok(all.iter().filter(|id| only.is_empty() || only.contains(&id.name)).map(edit).collect())
}

fn nested(pointer: &str, value: Value) -> Value {
    pointer.rsplit('/').filter(|it| !it.is_empty()).fold(value, |inner, field| json!({field: inner}))
}

pub fn apply(template: &mut Template, edits: Vec<Edit>) {
    if template.chart.is_some() {
        return edits.into_iter().for_each(|edit| patch(template, edit));
    }
    for Edit { id, merge, place: (at, field, value), .. } in edits {
        for manifest in template.manifests.iter_mut().filter(|it| ObjectId::of(it).as_ref() == Some(&id)) {
            match manifest.pointer_mut(&at).and_then(Value::as_object_mut) {
                Some(fields) => _ = fields.insert(field.into(), value.as_str().into()),
                None => merge_values(manifest, &merge),
            }
        }
    }
}

/// It takes the place of an earlier patch for the same field.
fn patch(template: &mut Template, Edit { id, mut merge, place: (_, field, _), .. }: Edit) {
    let mut patches = take_patches(template);
    let mark =
        format!("{field} {}", container_in(&merge).and_then(|it| it["name"].as_str()).unwrap_or_default());
    let target = PatchTarget { kind: id.kind, name: Some(id.name) };
    patches.retain(|it| it.target != target || mark_of(it) != Some(mark.trim()));
    merge["metadata"]["annotations"][MARK] = mark.trim().into();
    patches.push(Patch { target, merge: Some(merge), json: None });
    put_patches(template, patches);
}

fn container_in(merge: &Value) -> Option<&Value> {
    merge.get(0).or_else(|| merge.as_object()?.values().find_map(container_in))
}

fn mark_of(patch: &Patch) -> Option<&str> {
    patch.merge.as_ref()?["metadata"]["annotations"][MARK].as_str()
}

fn take_patches(template: &mut Template) -> Vec<Patch> {
    let is_own =
        |it: &mut Override| !it.patches.is_empty() && it.patches.iter().all(|it| mark_of(it).is_some());
    template.overrides.extract_if(.., is_own).flat_map(|it| it.patches).collect()
}

fn put_patches(template: &mut Template, patches: Vec<Patch>) {
    template.overrides.extend((!patches.is_empty()).then(|| Override { patches, ..Override::default() }));
}

/// Whether an override that a person wrote may put another image in the place of the manifests'.
pub fn has_image_override(template: &Template) -> bool {
    let patches = json!(template.overrides).to_string();
    template.chart.is_none() && (patches.contains("\"image\"") || patches.contains("/image\""))
}

/// For a template that has just been given a source again. The mark of a restart stays, since its loss would be
/// another. So does a chart's patched image, until the chart or a value about images changes. Gives a note on that.
pub(super) fn carry_over(before: &Template, after: &mut Template) -> Option<String> {
    let mut patches = take_patches(after);
    let is_image = |it: &Patch| mark_of(it) != Some(keys::RESTARTED_AT);
    let images = patches.iter().filter_map(|it| container_in(it.merge.as_ref()?)?["image"].as_str());
    let images = list(BTreeSet::from_iter(images), ", ");
    let [old, new] = [&before.values, &after.values].map(|it| json!(it));
    let changes = json!(fields(String::new(), &old, &new)).to_string().to_lowercase();
    let has_new_images = ["image", "tag\"", "digest"].iter().any(|it| changes.contains(it));
    // Another chart may lack the workload that a patch names.
    patches.retain(|it| {
        after.chart.is_some() && before.chart == after.chart && !(is_image(it) && has_new_images)
    });
    let note = (!images.is_empty()).then(|| match patches.iter().any(is_image) {
        true => format!("Still in place of the chart's images, from baton set image: {images}."),
        false => format!("The images from baton set image give way to those that you ship: {images}."),
    });
    put_patches(after, patches);

    let mark = |it: &Value| Some(it.pointer(POD_ANNOTATIONS)?.get(keys::RESTARTED_AT)?.clone());
    let marks =
        BTreeMap::from_iter(before.manifests.iter().filter_map(|it| Some((ObjectId::of(it)?, mark(it)?))));
    for manifest in after.manifests.iter_mut().filter(|it| mark(it).is_none()) {
        if let Some(time) = ObjectId::of(manifest).and_then(|id| marks.get(&id)) {
            merge_values(manifest, &nested(POD_ANNOTATIONS, json!({keys::RESTARTED_AT: time})));
        }
    }
    note
}

#[cfg(test)]
mod tests {
    use serde_json::from_value;

    use super::super::manifests::tests::deployment;
    use super::*;

    fn objects() -> Vec<Value> {
        let mut web = deployment(
            "web",
            json!([{"name": "server", "image": "web:1"}, {"name": "proxy", "image": "a:5000/envoy:1"}]),
        );
        web["spec"]["template"]["spec"]["initContainers"] = json!([{"name": "migrate", "image": "web:1"}]);
        vec![
            web,
            deployment(
                "cart",
                json!([{"name": "proxy", "image": "a:5000/envoy"}, {"name": "server", "image": "cart:1"}]),
            ),
        ]
    }

    fn edits(text: &str) -> Result<Vec<Edit>> {
        set_images(&objects(), &text.split(' ').map(str::parse).collect::<Result<Vec<_>>>()?)
    }

    #[test]
    fn an_image_goes_to_the_containers_that_run_that_program() {
        for (text, expected) in [
            ("web/server=web:2 migrate=web:2", Ok("web:2 a:5000/envoy:1 web:2 a:5000/envoy cart:1")),
            ("proxy=envoy:2", Ok("web:1 envoy:2 web:1 envoy:2 cart:1")),
            ("server=cart:2", Ok("web:1 a:5000/envoy:1 web:1 a:5000/envoy cart:2")),
            ("server=other:2", Err("there are web/server, cart/server")),
            ("prxy=envoy:2", Err("Did you mean proxy?")),
            ("crat/server=cart:2", Err("Did you mean cart/server?")),
            ("web:2", Err("CONTAINER=IMAGE")),
            ("proxy=envoy:", Err("not the name of an image")),
            ("proxy=", Err("not the name of an image")),
        ] {
            let mut template = from_value(json!({"manifests": objects()})).unwrap();
            match (edits(text), expected) {
                (Ok(edits), Ok(expected)) => {
                    apply(&mut template, edits);
                    let all = template.manifests.iter().flat_map(containers);
                    assert_eq!(
                        Vec::from_iter(all.filter_map(|(_, it)| it["image"].as_str())).join(" "),
                        expected
                    );
                }
                (Err(error), Err(why)) => assert!(error.to_string().contains(why), "{error}"),
                _ => panic!("{text}"),
            }
        }
        assert!(edits("migrate=web:1").unwrap().is_empty());
    }

    #[test]
    fn a_charts_patches_replace_their_like_and_last_until_other_images_are_shipped() {
        let chart = json!({"repository": "oci://charts.example", "name": "shop"});
        let mut template: Template =
            from_value(json!({"chart": chart, "overrides": [{"values": {"a": 1}}]})).unwrap();
        for text in ["web/server=web:2", "migrate=web:2", "web/server=web:3"] {
            apply(&mut template, edits(text).unwrap());
            apply(&mut template, restart(&objects(), &["cart".into()], Timestamp::UNIX_EPOCH).unwrap());
        }
        let counts = |it: &Template| Vec::from_iter(it.overrides.iter().map(|it| it.patches.len()));
        assert_eq!(counts(&template), [0, 3]);
        assert_eq!(json!(template.overrides).to_string().matches("web:2").count(), 1);

        let values = |values: Value| Template { values: Some(values), ..template.clone() };
        for (mut after, expected, note) in [
            (template.clone(), &[0, 3][..], "Still in place"),
            (values(json!({"replicaCount": 3})), &[0, 3], "web:2, web:3"),
            (values(json!({"web": {"tag": "4"}})), &[0, 1], "give way"),
            (Template { chart: None, ..template.clone() }, &[0], "give way"),
        ] {
            assert!(carry_over(&template, &mut after).unwrap().contains(note));
            assert_eq!(counts(&after), expected);
        }
    }
}
