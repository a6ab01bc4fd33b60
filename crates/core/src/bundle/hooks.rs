//! Helm's hooks. Jobs around an install or an upgrade are run, and what they need is installed.

use std::collections::BTreeSet;

use baton_api::keys;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::decode::Object;
use crate::model::fit_label;

const HOOK: &str = "helm.sh/hook";
const WEIGHT: &str = "helm.sh/hook-weight";
const RUN: [&str; 4] = ["pre-install", "pre-upgrade", "post-install", "post-upgrade"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hook {
    /// Unique in its bundle.
    pub name: String,
    pub moment: HookPhase,
    pub on_install: bool,
    pub on_upgrade: bool,
    pub manifest: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum HookPhase {
    Pre,
    Post,
}

fn events(manifest: &Value) -> BTreeSet<String> {
    let listed = manifest["metadata"]["annotations"][HOOK].as_str().unwrap_or_default().split(',');
    listed.map(|event| event.trim().to_lowercase()).filter(|event| !event.is_empty()).collect()
}

/// Gives the manifests that are used, with their index, and a note on each hook that is not run.
pub fn drop_unsupported_hooks(manifests: &[Value]) -> (Vec<(usize, Value)>, Vec<String>) {
    let (mut kept, mut notes) = (Vec::new(), Vec::new());
    for (index, manifest) in manifests.iter().enumerate() {
        let events = events(manifest);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (kind, mut manifest) = (text(&manifest["kind"]), manifest.clone());
        let is_run = |event: &&String| kind != "Pod" && RUN.contains(&event.as_str());
        let unrun = events.iter().filter(|event| !is_run(event) && !event.starts_with("test"));
        let unrun = Vec::from_iter(unrun.map(String::as_str)).join(", ");
        // Helm gives a hook's Job a name where it has only the start of one.
        if !events.is_empty() && manifest["metadata"]["name"].is_null() {
            manifest["metadata"]["name"] =
                text(&manifest["metadata"]["generateName"]).trim_end_matches('-').into();
        }
        if !unrun.is_empty() {
            let name = text(&manifest["metadata"]["name"]);
            notes.push(format!(
                "{kind:.63} {name:.253} is a hook for {unrun:.200}, which Baton does not run."
            ));
        }
        if events.is_empty() || events.iter().any(|event| is_run(&event)) {
            kept.push((index, manifest));
        }
    }
    (kept, notes)
}

pub fn is_hook_job(object: &Object) -> bool {
    object.id.is("batch", "Job") && !events(&object.manifest).is_empty()
}

/// In Helm's order: by weight, and then by name.
pub fn in_order(mut jobs: Vec<Object>) -> Vec<Hook> {
    jobs.sort_by_cached_key(|Object { id, manifest }| {
        let weight =
            manifest["metadata"]["annotations"][WEIGHT].as_str().and_then(|it| it.parse::<i64>().ok());
        (weight.unwrap_or(0), id.name.clone())
    });
    let at = |moment, prefix: &'static str| {
        jobs.iter().filter_map(move |Object { id, manifest }| {
            let is_for = |event: &str| events(manifest).contains(&format!("{prefix}-{event}"));
            let (on_install, on_upgrade) = (is_for("install"), is_for("upgrade"));
            let name = format!("{prefix}-{}", id.name);
            (on_install || on_upgrade).then(|| Hook {
                name,
                moment,
                on_install,
                on_upgrade,
                manifest: manifest.clone(),
            })
        })
    };
    at(HookPhase::Pre, "pre").chain(at(HookPhase::Post, "post")).collect()
}

pub fn job_name(release: &str, hook: &str) -> String {
    fit_label(&format!("{release}-{hook}"))
}

impl Hook {
    pub fn for_release(&self, application: &str, release: &str) -> Value {
        let mut job = self.manifest.clone();
        job["metadata"]["name"] = job_name(release, &self.name).into();
        for (key, value) in [(keys::APPLICATION, application), (keys::RELEASE, release), (keys::HOOK, "true")]
        {
            job["metadata"]["labels"][key] = json!(value);
            job["spec"]["template"]["metadata"]["labels"][key] = json!(value);
        }
        // A Job that went before its end was seen would be run again.
        if let Some(spec) = job["spec"].as_object_mut() {
            spec.remove("ttlSecondsAfterFinished");
        }
        job
    }
}
