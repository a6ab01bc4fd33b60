//! What a change brings about that the person did not ask for.

use baton_api::{ConfigKind, Phase, Release, keys};
use baton_controller::runtime::deadline;
use baton_core::bundle::authorship::gitops_tool;
use baton_core::plan::rollout::findings_of;
use kube::ResourceExt;
use kube::api::ListParams;
use serde_json::json;

use super::change::Change;
use crate::forecast::{Announcement, Situation, Warning};
use crate::hub::HubClient;

/// How much of the template the person has spoken of.
pub enum Extent {
    /// Files, or a chart with its values.
    Whole,
    /// These images are replaced.
    Images(Vec<String>),
    Settings,
    /// Nothing: they expect new pods of what serves.
    Restart,
}

pub async fn warning(
    hub: &HubClient,
    change: &Change<'_>,
    situation: &Situation,
    extent: &Extent,
) -> Warning {
    let mut warning = not_serving(change, situation, extent);
    let tool = change.before.as_ref().and_then(|it| gitops_tool(&json!({"metadata": it.metadata})));
    if let Some(tool) = tool.filter(|_| change.changes_template()) {
        let name = &change.name;
        warning.text = warning.text.say(format!("Warning: {tool} manages {name}, and will undo this at its next sync. Make the same change in Git."));
    }
    if let Some((release, size)) = scaled(situation).filter(|_| change.makes_release()) {
        let sentence = format!(
            "{} is scaled to {size}. The new Release is too, until baton scale --undo.",
            release.name_any()
        );
        warning.text = warning.text.say(sentence);
    }
    let changed =
        Vec::from_iter(change.secrets.iter().filter(|(_, it)| it.patch.is_some()).map(|(it, _)| &it.id));
    if !changed.is_empty()
        && let Ok(all) = deadline(hub.applications().list(&ListParams::default())).await
    {
        for other in all.iter().filter(|it| it.name_any() != change.name) {
            let config = other
                .spec
                .template
                .config
                .iter()
                .filter(|it| it.kind == ConfigKind::Secret && it.namespace.is_none());
            for id in config.filter_map(|entry| changed.iter().find(|id| id.name == entry.name)) {
                let text = warning
                    .text
                    .say(format!("Warning: the application {} gets the new {id} too.", other.name_any()));
                warning = Warning { text, asks: true };
            }
        }
    }
    warning
}

/// The Release that has pods and a `baton.dev/scale`. A fix in an incident must not take the extra pods away.
pub fn scaled(situation: &Situation) -> Option<(&Release, &String)> {
    situation.sides().into_iter().find_map(|it| Some((it, it.annotations().get(keys::SCALE)?)))
}

/// A Release ships the whole template, with whatever was aborted or rolled back.
fn not_serving(change: &Change, situation: &Situation, extent: &Extent) -> Warning {
    let Some(status) = change.before.as_ref().and_then(|it| it.status.as_ref()) else {
        return Warning::default();
    };
    let Some(phase) = status.phase else { return Warning::default() };
    let images =
        |release: Option<&Release>| release.and_then(|it| it.status.clone()).unwrap_or_default().images;
    let mut undone = images(situation.releases.iter().find(|it| it.metadata.name == status.release));
    let serving = images(situation.sides().last().copied());
    undone.retain(|it| !serving.contains(it));
    let Some(asks) = asks(phase, extent, &undone) else { return Warning::default() };

    let findings = findings_of(status.message.as_deref().unwrap_or_default());
    let text = Announcement::new(format!("Application {} is {phase}: {findings}", change.name));
    let text = text.say(match extent {
        Extent::Whole => "This is compared with that template, and not with what serves. The hub's Secrets ship as they are now.",
        _ => "The new Release ships the whole template, and not what serves.",
    });
    Warning { text, asks }
}

/// `None` if there is nothing to say. `undone` are the images that the template has and what serves lacks.
fn asks(phase: Phase, extent: &Extent, undone: &[String]) -> Option<bool> {
    let was_undone = matches!(phase, Phase::Aborting | Phase::Aborted | Phase::Superseded);
    match extent {
        Extent::Restart => (!matches!(phase, Phase::Complete | Phase::Degraded)).then_some(true),
        _ if !was_undone => None,
        Extent::Whole => Some(false),
        // With no such image, the fault was in something else.
        Extent::Images(replaced) => Some(undone.is_empty() || !undone.iter().all(|it| replaced.contains(it))),
        Extent::Settings => Some(true),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_undone_ships_again_only_on_a_persons_word() {
        let replacing = |image: &str| Extent::Images(vec![image.into()]);
        for (phase, extent, undone, expected) in [
            (Phase::Complete, Extent::Restart, "", None),
            (Phase::WaitingForCommand, Extent::Restart, "web:2", Some(true)),
            (Phase::WaitingForCommand, replacing("cart:1"), "web:2", None),
            (Phase::Aborted, replacing("web:2"), "web:2", Some(false)),
            (Phase::Aborted, replacing("web:2"), "web:2 cart:2", Some(true)),
            (Phase::Superseded, replacing("cart:1"), "web:2", Some(true)),
            (Phase::Aborted, replacing("web:1"), "", Some(true)),
            (Phase::Aborted, Extent::Settings, "web:2", Some(true)),
            (Phase::Aborted, Extent::Whole, "web:2", Some(false)),
        ] {
            let undone = Vec::from_iter(undone.split_whitespace().map(String::from));
            assert_eq!(asks(phase, &extent, &undone), expected, "{phase} {undone:?}");
        }
    }
}
