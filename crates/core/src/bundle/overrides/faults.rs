//! What a patch can do to an object that only a member would refuse, once earlier batches had rolled out.

use serde_json::Value;

use crate::bundle::unknown::{UNKNOWN_FIELD, unknown_paths};
use crate::model::ObjectId;

/// A fault that `written` has too is no patch's doing.
pub fn first_new(written: &Value, patched: &Value) -> Option<String> {
    let (known, id) = (faults(written), ObjectId::of(patched)?);
    faults(patched).into_iter().find(|it| !known.contains(it)).map(|fault| format!("in {id}, {fault}"))
}

fn faults(manifest: &Value) -> Vec<String> {
    let mut faults =
        Vec::from_iter(unknown_paths(manifest).into_iter().map(|path| format!("{path} is {UNKNOWN_FIELD}")));
    let kind = manifest["kind"].as_str().unwrap_or_default();
    let template = match kind {
        "Deployment" | "StatefulSet" | "DaemonSet" | "Job" => &manifest["spec"]["template"],
        "CronJob" => &manifest["spec"]["jobTemplate"]["spec"]["template"],
        _ => &Value::Null,
    };
    for list in ["containers", "initContainers"] {
        let containers = template["spec"][list].as_array().into_iter().flatten().enumerate();
        let imageless = containers.filter(|(_, it)| it["image"].as_str().is_none_or(str::is_empty));
        faults.extend(
            imageless.map(|(index, _)| format!("{list}[{index}] has no image: is its name mistyped?")),
        );
    }
    let labels =
        [manifest, template].into_iter().flat_map(|it| it["metadata"]["labels"].as_object()).flatten();
    let wrong = labels.filter(|(_, value)| value.as_str().is_some_and(|it| !is_label_value(it)));
    faults.extend(
        wrong.map(|(key, _)| format!("the label {key:.320} has a value that Kubernetes does not allow")),
    );
    faults
}

fn is_label_value(text: &str) -> bool {
    let is_mark = |letter: char| "-_.".contains(letter);
    text.len() <= 63
        && text.chars().all(|it| it.is_ascii_alphanumeric() || is_mark(it))
        && text.trim_matches(is_mark) == text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::bundle::tests::{deployment, with};

    #[test]
    fn a_fault_counts_only_if_the_patch_brings_it() {
        for (place, value, expected) in [
            ("/spec/replicas", json!(3), None),
            ("/spec/replica", json!(3), Some("spec.replica is no field")),
            (
                "/spec/template/spec/initContainers",
                json!([{"name": "wbe"}]),
                Some("initContainers[0] has no image"),
            ),
            ("/spec/template/metadata/labels/at", json!("eu-1.a_b"), None),
            ("/spec/template/metadata/labels/at", json!(""), None),
            ("/spec/template/metadata/labels/at", json!("a b"), Some("the label at")),
            ("/metadata/labels", json!({"at": "-a"}), Some("the label at")),
        ] {
            let patched = with(deployment("web"), place, value);
            let found = first_new(&deployment("web"), &patched);
            assert_eq!(
                found.as_ref().map(|it| expected.is_some_and(|text| it.contains(text))),
                expected.map(|_| true),
                "{found:?}"
            );
            assert_eq!(first_new(&patched, &patched), None);
        }
    }
}
