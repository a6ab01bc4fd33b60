//! Which Release a wait is about, and when that wait is over.
//!
//! A wait keeps to the Release that it began with. The success of another is not its success.

use baton_api::{Application, Phase, Release, Template, keys};
use baton_core::model::AppKey;
use baton_core::plan::rollout::{State, findings_of};
use baton_core::plan::stamp::{Candidate, Standing, standing};
use kube::ResourceExt;

use crate::forecast::Announcement;
use crate::view::{Detail, Overview, command, is_follow, record_of, remedies};

/// Each is its exit code. 1 and 2 are errors and bad flags.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Complete = 0,
    WaitingForCommand = 3,
    Failed = 4,
    TimedOut = 5,
}

pub struct Progress {
    /// One sentence, and what to type.
    pub text: Announcement,
    /// `None` while time may still bring it further.
    pub outcome: Option<Outcome>,
}

/// `None` while time may still bring it further.
pub fn outcome_of(overview: &Overview) -> Option<Outcome> {
    use Phase::{Aborted, ContenderUnhealthy, Degraded, IncumbentUnhealthy, Invalid, Superseded};
    match overview.phase {
        _ if overview.behind => None,
        Phase::Complete => Some(Outcome::Complete),
        Phase::WaitingForCommand => Some(Outcome::WaitingForCommand),
        Invalid | ContenderUnhealthy | IncumbentUnhealthy | Degraded | Aborted | Superseded => {
            Some(Outcome::Failed)
        }
        _ => None,
    }
}

#[derive(Default)]
pub struct Follower {
    /// The Application's template when the wait began.
    template: Option<Template>,
    /// The Release's name and UID.
    followed: Option<(String, Option<String>)>,
    /// A Release of the Application that is known to be from before the change that is waited for.
    pub passed_over: Option<String>,
}

impl Follower {
    pub fn release(&self) -> Option<&str> {
        self.followed.as_ref().map(|(name, _)| name.as_str())
    }

    /// `releases` are those that the name matches, the oldest first. `None` if there is nothing to wait for.
    pub fn see(&mut self, application: Option<&Application>, releases: &[Release]) -> Option<Progress> {
        if self.followed.is_none() {
            let release = match application {
                Some(application) => match self.release_of(application, releases) {
                    Ok(release) => release,
                    Err(progress) => return Some(progress),
                },
                None if self.template.is_some() => {
                    return Some(failed("The Application was deleted.".into()));
                }
                None => releases.iter().rfind(|it| !is_follow(it)).or(releases.last())?,
            };
            self.followed = Some((release.name_any(), release.uid()));
        }
        let (name, uid) = self.followed.as_ref()?;
        let Some(release) = releases.iter().find(|it| it.name_any() == *name && it.uid() == *uid) else {
            return Some(failed(format!("{name} was deleted.")));
        };
        let has_template =
            |it: &&Application| newest_of(it, releases).is_some_and(|own| own.name_any() == *name);
        Some(match application.filter(has_template) {
            Some(application) => of_template(application, release, releases),
            None => of_release(release),
        })
    }

    /// The Release that has the template and the config of now, or else why there is none.
    fn release_of<'a>(
        &mut self,
        application: &Application,
        releases: &'a [Release],
    ) -> Result<&'a Release, Progress> {
        let said = |message: &str, outcome| Progress { text: of_application(application, message), outcome };
        if *self.template.get_or_insert_with(|| application.spec.template.clone())
            != application.spec.template
        {
            return Err(said(
                "Its template was changed again before it had a Release. The next Release has the template as it is now.",
                Some(Outcome::Failed),
            ));
        }
        let not_yet = || said("It has yet to make its Release.", None);
        let is_current =
            |it: &&baton_api::ApplicationStatus| it.observed_generation == application.metadata.generation;
        let status = application.status.as_ref().filter(is_current).ok_or_else(not_yet)?;
        let (message, named) = (status.message.as_deref().unwrap_or_default(), status.release.as_deref());
        // An older one is all that is left once the Release that it names has been deleted.
        let own = newest_of(application, releases)
            .filter(|it| revision(&it.name_any()) >= named.and_then(revision));
        if own.is_some_and(|it| it.metadata.name == self.passed_over) {
            return Err(not_yet());
        }
        let tells_of = |own: &Release| {
            let shown =
                own.status.as_ref().filter(|it| it.phase == status.phase).and_then(|it| it.message.as_ref());
            shown.is_some_and(|shown| message.ends_with(shown))
        };
        match (own, status.phase) {
            // Its status is written after its Release's, and still tells of the one before.
            (Some(own), _) if Some(own.name_any().as_str()) != named || tells_of(own) => Ok(own),
            (Some(own), _) if releases.iter().any(|it| is_follow(it) && tells_of(it)) => Ok(own),
            (_, Some(Phase::Pending | Phase::Blocked)) => Err(said(message, None)),
            (_, Some(Phase::Invalid)) | (None, Some(Phase::Aborted)) => {
                Err(said(message, Some(Outcome::Failed)))
            }
            (own, _) => own.ok_or_else(not_yet),
        }
    }
}

fn failed(sentence: String) -> Progress {
    Progress { text: Announcement::new(sentence), outcome: Some(Outcome::Failed) }
}

fn of_application(application: &Application, message: &str) -> Announcement {
    let findings = format!("Application {}: {}", application.name_any(), findings_of(message));
    Announcement::of_message(findings, remedies(message, &[]))
}

fn revision(name: &str) -> Option<u64> {
    name.rsplit('-').next()?.parse().ok()
}

/// The newest of the Releases that the Application made.
fn newest_of<'a>(application: &Application, releases: &'a [Release]) -> Option<&'a Release> {
    let is_own = |it: &&Release| {
        let (name, mut owners) = (it.name_any(), it.owner_references().iter());
        it.annotations().contains_key(keys::STAMP)
            && revision(&name)
                .is_some_and(|revision| name == format!("{}-{revision}", application.name_any()))
            && owners.all(|owner| {
                owner.controller != Some(true) || Some(&owner.uid) == application.metadata.uid.as_ref()
            })
    };
    releases.iter().filter(is_own).max_by_key(|it| revision(&it.name_any()))
}

fn of_release(release: &Release) -> Progress {
    let mut detail = Detail::of(release, None, None);
    detail.next.retain(|it| it.verb != "wait");
    let Overview { name, phase, findings, behind, .. } = &detail.overview;
    let did_complete =
        *phase == Phase::Superseded && record_of(release).is_some_and(|it| it.state == State::Completed);
    let ways_on = detail.ways_on();
    let text = match behind {
        true => Announcement::new(format!("{name}: Baton has yet to answer its latest change.")),
        false => Announcement::of_message(format!("{name} is {phase}: {findings}"), ways_on.clone()),
    };
    Progress {
        text: if *behind || ways_on.is_empty() { text.offer_status(release) } else { text },
        outcome: if did_complete { Some(Outcome::Complete) } else { outcome_of(&detail.overview) },
    }
}

/// `own` has the template. That it completed once is not enough, if another Release has taken its place.
fn of_template(application: &Application, own: &Release, releases: &[Release]) -> Progress {
    let releases = Vec::from_iter(releases.iter().filter(|it| !is_follow(it)).cloned());
    let read = Vec::from_iter(
        releases
            .iter()
            .map(|it| (it, it.name_any(), it.spec.placement.clone().unwrap_or_default(), record_of(it))),
    );
    let all = Vec::from_iter(read.iter().map(|(it, name, placement, record)| Candidate {
        name,
        bundle_of: it.spec.bundle_of.as_deref(),
        placement,
        record: record.as_ref(),
    }));
    let Some(at) = all.iter().position(|it| it.name == own.name_any()) else { return of_release(own) };
    let key = AppKey { namespace: application.namespace().unwrap_or_default(), name: application.name_any() };
    let (progress, is_settled) = match standing(&key, all[at], &all) {
        Standing::With(name) => {
            let release = releases.iter().find(|it| it.name_any() == name).unwrap_or(own);
            let progress = of_release(release);
            let is_complete = progress.outcome == Some(Outcome::Complete);
            // The Release that has replaced it has yet to show its record.
            if is_complete && Overview::of(release).phase == Phase::Superseded {
                return Progress { outcome: None, ..progress };
            }
            (progress, is_complete)
        }
        Standing::NotServing { message, .. } => {
            (Progress { text: of_application(application, &message), outcome: Some(Outcome::Failed) }, true)
        }
    };
    // Such as a rollback of a moment ago. Whether the template serves is open until that starts.
    let is_about_to_start = |it: &&Release| {
        let Overview { phase, behind, .. } = Overview::of(it);
        record_of(it).is_none()
            && (behind || matches!(phase, Phase::Pending | Phase::Queued | Phase::Blocked))
    };
    match releases[at + 1..].iter().rfind(is_about_to_start).filter(|_| is_settled) {
        None => progress,
        Some(next) => {
            let message = format!("{}, which it did not make, is waiting to take over.", next.name_any());
            let text = of_application(application, &message).offer("To see why", command("status", next, ""));
            Progress { text, outcome: None }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::forecast::tests::releases;

    /// `phase release image`, where the image tells one template from another.
    fn application(words: &str) -> Option<Application> {
        let [phase, release, image] = *Vec::from_iter(words.split(' ')) else { return None };
        let template = json!({"manifests": [{"image": image}], "strategy": {"steps": []}});
        let message = if image == "follows" { "So it stands." } else { "Its own." };
        let status = json!({"observedGeneration": 1, "phase": phase, "release": release, "message": message});
        let metadata = json!({"name": "shop", "namespace": "ns", "generation": 1});
        Some(
            from_value(json!({"metadata": metadata, "spec": {"template": template}, "status": status}))
                .unwrap(),
        )
    }

    #[test]
    fn a_wait_succeeds_only_for_what_it_began_with() {
        // Each poll is the Application, if there is one, and the Releases. The last gives the exit code.
        let rolling = ("", "v1 Complete; v2 Progressing");
        let settling = ("Pending shop-1 b", "shop-1 Complete");
        let shipping = ("Progressing shop-2 b", "shop-1 Complete; shop-2 Progressing");
        let serves = "Complete shop-2 b";
        for (polls, expected) in [
            (&[rolling, ("", "v1 Superseded; v2 Complete")][..], Some(0)),
            (&[rolling, ("", "v1 Superseded; v2 Superseded overtaken; v3 Complete")], Some(4)),
            (&[rolling, ("", "v1 Superseded; v2 Superseded; v3 Degraded")], Some(0)),
            (&[rolling, ("", "v1 Complete; v2 Progressing; v3 Invalid unstarted")], None),
            (&[rolling, ("", "v1 Complete")], Some(4)),
            (&[rolling, ("", "v1 Superseded; v3 Complete")], Some(4)),
            (&[settling], None),
            (&[settling, ("Pending shop-1 b", "shop-1 Superseded; shop-2 Complete")], Some(0)),
            (&[settling, ("Complete shop-2 c", "shop-1 Superseded; shop-2 Complete")], Some(4)),
            (&[settling, ("", "shop-1 Complete")], Some(4)),
            (&[("Pending shop-1 b", "shop-1 Pending unstarted"), (serves, "shop-2 Complete")], Some(0)),
            (&[shipping, ("Complete shop-3 c", "shop-2 Superseded overtaken; shop-3 Complete")], Some(4)),
            (&[shipping, ("Complete shop-3 c", "shop-2 Superseded; shop-3 Complete")], Some(0)),
            (&[(serves, "shop-2 Superseded; back Complete of=shop-1")], Some(4)),
            (&[(serves, "shop-2 Complete; hand Progressing")], Some(4)),
            (&[(serves, "shop-2 Complete; back Blocked unstarted of=shop-1")], None),
            (&[(serves, "shop-2 Complete; hand Invalid unstarted")], Some(0)),
            (&[(serves, "shop-2 Complete; hand Aborted")], Some(0)),
            (&[(serves, "shop-2 Superseded; hand Superseded; back Complete of=shop-2")], Some(0)),
            (&[("Invalid shop-1 follows", "shop-1 Complete; join Invalid unstarted follow")], Some(0)),
            (&[("", "v1 Complete; join ContenderUnhealthy follow")], Some(0)),
            (&[("Invalid shop-9 b", "shop-9 Complete")], Some(4)),
            (&[("Invalid shop-9 b", "shop-10 Complete")], Some(0)),
            (&[("Aborted shop-10 b", "shop-9 Complete")], Some(4)),
            (&[("Aborted shop-9 b", "shop-10 Complete")], Some(0)),
            (&[("Aborted shop-1 b", "")], Some(4)),
        ] {
            let mut follower = Follower::default();
            let see =
                |(own, all): &(&str, &str)| follower.see(application(own).as_ref(), &releases(all)).unwrap();
            let mut outcomes = Vec::from_iter(polls.iter().map(see).map(|it| it.outcome.map(|it| it as u8)));
            assert_eq!(outcomes.pop().unwrap(), expected, "{polls:?}");
            assert!(outcomes.iter().all(Option::is_none), "{polls:?}");
        }
    }
}
