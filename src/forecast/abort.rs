//! Where an abort leads, and whether to ask first.

use baton_api::Release;
use baton_core::model::ReleaseRef;
use baton_core::plan::rollout::{Record, State, list};
use kube::ResourceExt;

use super::course::reported_hold;
use super::health::Health;
use super::{Announcement, Situation, Warning, is_aborted};
use crate::view::{Overview, command, is_follow, record_of};

fn distinct_incumbents(record: &Record) -> Vec<ReleaseRef> {
    let mut all = Vec::from_iter(record.incumbents().cloned());
    all.sort_by_key(|it| (it.sequence, it.label.clone()));
    // What was adopted has a snapshot of its own in each cluster.
    all.dedup_by_key(|it| (it.sequence, it.label.clone()));
    all
}

impl Situation {
    /// What it replaces, or would replace if it started now. That can differ from cluster to cluster.
    pub(super) fn incumbents(&self, release: &Release) -> Vec<ReleaseRef> {
        match (record_of(release), self.current()) {
            (None, _) if is_follow(release) => Vec::new(),
            (None, Some((_, current))) if current.state == State::Completed => vec![current.release],
            (None, Some((_, record))) | (Some(record), _) => distinct_incumbents(&record),
            (None, None) => Vec::new(),
        }
    }

    /// Where an abort ends. An incumbent that is aborted too passes everything on to its own.
    fn destinations(&self, record: &Record) -> Vec<ReleaseRef> {
        let end = |incumbent: ReleaseRef| {
            let passes_on = |(release, older): &(&Release, Record)| {
                release.spec.aborted == Some(true) && older.release.sequence < record.release.sequence
            };
            let further = self.find(&incumbent).filter(passes_on).map(|(_, older)| self.destinations(&older));
            further.filter(|it| !it.is_empty()).unwrap_or_else(|| vec![incumbent])
        };
        distinct_incumbents(record).into_iter().flat_map(end).collect()
    }

    fn names_of(&self, releases: &[ReleaseRef]) -> String {
        list(releases.iter().map(|it| self.name_of(it)), ", ")
    }

    /// Of a Release that is not aborted yet. An error is why it cannot be.
    pub fn before_abort(&self, release: &Release) -> Result<Warning, Announcement> {
        let (name, mut warning) = (release.name_any(), Warning::default());
        let Some(record) = record_of(release) else { return Ok(warning) };
        let destinations = self.destinations(&record);
        if destinations.is_empty() && record.state == State::Completed {
            let refusal = format!("{name} has no earlier release to go back to: apply a corrected Release.");
            return Err(Announcement::new(refusal).offer_status(release).and(self.offer_earlier(release)));
        }
        for destination in &destinations {
            let (health, other) = (self.health_of(destination), self.name_of(destination));
            warning.asks |= health.is_bad();
            warning.text = match health {
                Health::Healthy => warning.text,
                Health::Unhealthy(_) => {
                    warning.text.say("The incumbent cannot take everything back.").say(health.tell(&other))
                }
                _ => warning.text.say(health.tell(&other)),
            };
        }
        if warning.asks {
            warning.text = warning.text.say(match record.incremental {
                true => format!(
                    "Pods of {name} that serve side by side stay until others are ready. \
                     What it changed in place is changed back, with no spare pods."
                ),
                false => format!("Pods of {name} that serve stay until others are ready."),
            });
        }
        if let Some(other) = self.follow_release_under_way().filter(|_| !is_follow(release)) {
            let sentence = format!(
                "This takes {name} back in every cluster, and not only where {} is moving it.",
                other.name_any()
            );
            warning.text = warning.text.say(sentence).offer("To stop only that", command("abort", other, ""));
            warning.asks = true;
        }
        let clusters = || record.clusters.iter().filter(|_| !destinations.is_empty());
        let left =
            clusters().filter(|(_, it)| it.incumbent.is_some() && !it.placed && (it.left || record.vacating));
        let joined = clusters().filter(|(_, it)| it.incumbent.is_none() && it.placed);
        let (left, joined) = (list(left.map(|it| it.0), ", "), list(joined.map(|it| it.0), ", "));
        if !left.is_empty() {
            warning.text = warning
                .text
                .say(format!("The abort puts the application back in {left}, which {name} left."));
        }
        if !joined.is_empty() {
            warning.text = warning
                .text
                .say(format!("The abort takes the application out of {joined}, which {name} added."));
        }
        Ok(warning)
    }

    pub(super) fn course_of_abort(&self, release: &Release, record: Option<Record>) -> Announcement {
        if is_follow(release) {
            let sentence =
                "The application goes from the clusters that it was joining, and stays in all the others.";
            let delete = format!(
                "kubectl -n {} delete release {}",
                release.namespace().unwrap_or_default(),
                release.name_any()
            );
            return Announcement::new(sentence).offer("To have it try again", delete);
        }
        let current = self.current().filter(|(it, _)| it.metadata.name != release.metadata.name);
        let Some(record) = record else {
            let other = current.map(|(it, _)| {
                let sentence = format!(
                    "The Release that decides what runs is {}, which is {}.",
                    it.name_any(),
                    Overview::of(it).phase
                );
                Announcement::new(sentence).offer_status(it)
            });
            return Announcement::new("It had not started, so whatever rolls or serves goes on.").and(other);
        };
        let destinations = self.destinations(&record);
        let back = self.names_of(&destinations);
        if record.state == State::Completed && destinations.is_empty() {
            return Announcement::new("Nothing moves, as it has no earlier release to go back to.");
        }
        let unfinished = |(it, own): &(&Release, Record)| !(is_aborted(it) && own.state == State::Aborted);
        if let Some((contender, _)) = current.filter(unfinished).filter(|_| record.state == State::Completed)
        {
            let (other, phase) = (contender.name_any(), Overview::of(contender).phase);
            let text = Announcement::new(format!(
                "Nothing moves yet: it is the incumbent of {other}, which is {phase}."
            ));
            return match is_aborted(contender) {
                true => {
                    text.say(format!("Its abort begins once {other} is Aborted.")).offer_status(contender)
                }
                false => text
                    .say(format!("Its abort takes effect only if {other} is aborted too."))
                    .offer("To take this abort back", command("retry", release, ""))
                    .offer(&format!("To go back to {back}"), command("abort", contender, "")),
            };
        }
        self.suspension(release).or_else(|| reported_hold(release)).unwrap_or_else(|| {
            let first = self.names_of(&distinct_incumbents(&record));
            let clusters = release.status.iter().flat_map(|status| &status.clusters);
            let lagging = list(clusters.filter(|it| it.skipped.is_some()).map(|it| &it.name), ", ");
            Announcement::new(match record.state {
                _ if destinations.is_empty() => {
                    "It has no incumbent, so it goes to zero, and nothing serves from this application."
                        .into()
                }
                _ if first != back => {
                    format!("As {first} is aborted too, everything returns to that and then to {back}.")
                }
                State::Aborted if !lagging.is_empty() => {
                    format!("The abort has returned to {back}, except in {lagging}, which is skipped.")
                }
                State::Aborted => format!("The abort, which returns to {back}, is done."),
                _ if record.incremental => {
                    format!("What it changed returns to {back}, and the other workloads keep their pods.")
                }
                _ => format!("Everything returns to {back}, as soon as its pods are ready."),
            })
        })
    }
}
