//! Whether an Application's template is what serves, or is on its way to that.

use baton_api::{Phase, Placement};

use crate::model::AppKey;
use crate::plan::rollout::{Record, State};

/// One of the application's Releases, whoever made it.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub name: &'a str,
    pub bundle_of: Option<&'a str>,
    pub placement: &'a Placement,
    pub record: Option<&'a Record>,
}

#[derive(Debug, PartialEq)]
pub enum Standing<'a> {
    /// This Release has the template, and its status tells how that fares.
    With(&'a str),
    /// No Release will bring the template back by itself.
    NotServing { phase: Phase, message: String },
}

fn newest<'a>(all: &[Candidate<'a>], states: &[State]) -> Option<Candidate<'a>> {
    let live = all.iter().filter(|it| it.record.is_some_and(|it| !it.retired && states.contains(&it.state)));
    live.max_by_key(|it| it.record.map(|record| record.release.sequence)).copied()
}

/// The Release that completed last, and was not aborted.
pub fn serving<'a>(all: &[Candidate<'a>]) -> Option<Candidate<'a>> {
    newest(all, &[State::Completed])
}

/// `own` is the newest Release that the Application made.
pub fn standing<'a>(key: &AppKey, own: Candidate<'a>, all: &[Candidate<'a>]) -> Standing<'a> {
    let Some(record) = own.record.filter(|it| it.retired || !it.is_undoing()) else {
        return Standing::With(own.name);
    };
    let latest = newest(all, &[State::Rolling, State::Completed]);
    let has_template = |it: &Candidate| {
        let source_of = |name: &&str| all.iter().find(|it| it.name == *name)?.bundle_of;
        // Names can be used again, so the chain could be a loop.
        let mut sources = std::iter::successors(Some(it.name), source_of).take(all.len());
        it.placement == own.placement && sources.any(|name| name == own.name)
    };
    if let Some(latest) = latest.filter(has_template) {
        return Standing::With(latest.name);
    }

    let instead = latest.map_or("no Release manages what runs".into(), |it| {
        let rollback = it.bundle_of.map(|source| format!(", a rollback to {source},")).unwrap_or_default();
        let is_rolling = it.record.is_some_and(|it| it.state == State::Rolling);
        format!("{}{rollback} {}", it.name, if is_rolling { "is taking over" } else { "serves" })
    });
    let AppKey { namespace, name } = key;
    let remedy = if record.release.sequence == 0 {
        to_edit(key)
    } else {
        let has_moved = serving(all).or(latest).is_some_and(|it| it.placement != own.placement);
        format!(
            "To ship it again now: baton -n {namespace} rollback application/{name} --to {}{}",
            own.name,
            if has_moved { " --old-placement" } else { "" }
        )
    };
    Standing::NotServing {
        phase: if record.is_undoing() { Phase::Aborted } else { Phase::Superseded },
        message: format!(
            "The template, in {}, is not what serves: {instead}. \
             The next change of the template or its config ships the template. {remedy}",
            own.name
        ),
    }
}

/// The way on where no Release holds the template's objects.
pub fn to_edit(AppKey { namespace, name }: &AppKey) -> String {
    format!("To change the template: kubectl -n {namespace} edit applications.baton.dev {name}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ReleaseRef;

    /// Each Release is `name state`, then any of `retired`, `unstarted`, `moved` and `of=SOURCE`.
    fn standing_among(releases: &[&str]) -> String {
        let (here, there) =
            (Placement::default(), Placement { capabilities: vec!["gpu".into()], ..Default::default() });
        let record = |(words, sequence): (&&str, i64)| {
            let states = [State::Rolling, State::Completed, State::Aborted];
            let state = states.into_iter().find(|it| words.contains(&format!("{it:?}")))?;
            let sequence = if words.contains("unstarted") { 0 } else { sequence };
            let release = ReleaseRef { label: String::new(), sequence, bundle: String::new() };
            Some(Record { state, retired: words.contains("retired"), ..Record::new("", release) })
        };
        let records = Vec::from_iter(releases.iter().zip(1..).map(record));
        let all = Vec::from_iter(releases.iter().zip(&records).map(|(words, record)| Candidate {
            name: words.split(' ').next().unwrap(),
            bundle_of: words.split(' ').find_map(|it| it.strip_prefix("of=")),
            placement: if words.contains("moved") { &there } else { &here },
            record: record.as_ref(),
        }));
        let own = *all.iter().find(|it| it.name == "own").unwrap();
        match standing(&AppKey { namespace: "ns".into(), name: "shop".into() }, own, &all) {
            Standing::With(name) => format!("with {name}."),
            Standing::NotServing { phase, message } => format!("{phase}: {message}."),
        }
    }

    #[test]
    fn the_template_serves_only_through_its_own_release_or_a_rollback_to_that() {
        let again = "baton -n ns rollback application/shop --to own.";
        for (releases, expected) in [
            (&["own Completed"][..], &["with own."][..]),
            (&["hand Completed", "own"], &["with own."]),
            (&["old Completed", "own Aborted"], &["with own."]),
            (&["own Completed", "back of=old"], &["with own."]),
            (&["own Completed", "back Aborted of=old"], &["with own."]),
            (
                &["own Completed", "back Rolling of=old"],
                &["Superseded", "rollback to old, is taking over", again],
            ),
            (&["own Completed", "back Completed of=old"], &["Superseded", "rollback to old, serves", again]),
            (&["own Completed", "hand Completed", "next Aborted"], &["Superseded", "hand serves"]),
            (&["old Completed", "own Rolling retired", "hand Aborted"], &["Superseded", "old serves"]),
            (&["own Aborted retired", "hand Completed"], &["Aborted", "hand serves", again]),
            (&["own Completed retired"], &["Superseded", "no Release manages"]),
            (&["own Rolling retired unstarted", "hand Completed"], &["edit applications.baton.dev shop"]),
            (&["own Completed", "hand Completed moved"], &["--to own --old-placement"]),
            (&["own Completed", "hand Completed", "back Rolling of=own"], &["with back."]),
            (&["own Completed", "a Completed of=own", "b Completed of=a"], &["with b."]),
            (&["own Completed", "back Completed of=own moved"], &["Superseded"]),
            (&["own Completed", "a Completed of=b", "b Completed of=a"], &["Superseded"]),
        ] {
            let said = standing_among(releases);
            assert!(expected.iter().all(|it| said.contains(it)), "{releases:?}: {said}");
        }
    }
}
