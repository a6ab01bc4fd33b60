//! Where a Release goes from here, and what stops it on the way.

use baton_api::{Phase, Release, Step, keys};
use baton_core::plan::history::Commands;
use baton_core::plan::rollout::{Approval, Record, State, UserAnnotations, list};
use kube::ResourceExt;

use super::{Announcement, Situation, is_aborted};
use crate::view::{Detail, Overview, command, is_finishing, is_follow, outage_of, record_of, shell_word};

impl Situation {
    /// What follows a command: the Release as the command left it, with Baton's answer if that came.
    pub fn outcome(&self, release: &Release) -> Announcement {
        let is_complete = record_of(release).is_some_and(|it| it.state == State::Completed);
        let follow = match is_aborted(release) || is_complete {
            true => Announcement::default().offer("To watch it", command("status", release, " --watch")),
            false => Announcement::default().offer("To wait for it", command("wait", release, "")),
        };
        let unanswered = Overview::of(release).behind.then(|| {
            Announcement::new(
                "Baton has yet to answer, so that is not confirmed, and something else may hold it.",
            )
        });
        follow.and(self.course(release)).and(unanswered)
    }

    /// The Release's status may be from before its last change.
    pub fn course(&self, release: &Release) -> Announcement {
        let record = record_of(release);
        if is_aborted(release) {
            return self.course_of_abort(release, record);
        }
        if record.as_ref().is_some_and(|it| it.state == State::Completed) {
            let hold = self.suspension(release).or_else(|| reported_hold(release));
            return hold.unwrap_or_else(|| Announcement::new("Its rollout is complete."));
        }
        if !release.strategy().is_known() {
            return reported_hold(release)
                .unwrap_or_else(|| Announcement::new("It has yet to take its copy of the Strategy."));
        }
        // `None` until it starts, for the first time or after an abort.
        let approval = record.as_ref().and_then(|it| it.approval);
        let is_approved = approval == Some(Approval::Given)
            || release.status.as_ref().is_some_and(|it| Commands::of(release).approves(it));
        let at = record.filter(|it| it.state == State::Rolling).map(|it| it.step);
        let (target, annotations) = (release.target_index(), UserAnnotations::read(release.annotations()));
        let from = at.map_or(0, |at| at.min(target));
        let block = self.block(release, at).filter(|_| at.is_none_or(|at| at < target));
        let steps = &release.strategy().steps;
        let is_gated = |index: &usize| {
            annotations.skip_gates.is_none()
                && release.strategy().has_gate(*index)
                && !(approval.is_some() && at == Some(*index))
        };
        let needs_approval = |index: &usize| {
            steps[*index].approval
                && annotations.skip_gates.is_none()
                && !is_follow(release)
                && !(is_approved && at == Some(*index))
        };
        let first_stop = if block.is_some() {
            from
        } else {
            (from..target).find(|it| is_gated(it) || needs_approval(it)).unwrap_or(target)
        };
        let outage = self.outage(release, first_stop, &annotations);

        let known = match (self.suspension(release), block) {
            (None, None) => None,
            (suspension, block) => Some(suspension.unwrap_or_default().and(block)),
        };
        let way = known.or_else(|| reported_hold(release)).unwrap_or_else(|| {
            if at.is_none() && !Overview::of(release).behind {
                return Announcement::new("It has not started: a RolloutBlock or a RolloutBudget holds it.");
            }
            let gates = list((from..=target).filter(is_gated).map(|index| &steps[index].name), ", ");
            let mut way = Announcement::new(match target + 1 == steps.len() {
                true => format!("It goes to its last step, {}, and then serves alone.", steps[target].name),
                false => format!("It goes to step {}, and waits there for a command.", steps[target].name),
            });
            if !gates.is_empty() {
                way = way.say(format!("It has to pass the gate of {gates}."));
            }
            let approvals =
                list((from..=target).filter(needs_approval).map(|index| &steps[index].name), ", ");
            if !approvals.is_empty() {
                way = way.say(format!("It needs an approval to leave {approvals}."));
            }
            // A block shows in the status only once it is in the way.
            if from < target && !self.has_every_block {
                way = way.say("A RolloutBlock that you may not list could stop it between two steps.");
            }
            way
        });
        way.and(outage)
    }

    fn block(&self, release: &Release, at: Option<usize>) -> Option<Announcement> {
        let overrides = UserAnnotations::read(release.annotations()).overrides;
        let holding = self.blocks.iter().filter(|block| !overrides.contains(&block.id));
        let names = String::from_iter(holding.clone().map(|block| format!(" {}", shell_word(&block.id))));
        let holding = Some(list(holding, "; ")).filter(|it| !it.is_empty())?;
        let stop = match at.and_then(|at| release.strategy().steps.get(at)) {
            Some(step) => format!("It goes no further than step {}", step.name),
            None => "It does not start".into(),
        };
        let sentence = format!("{stop}, as it is held by RolloutBlock {holding}.");
        Some(Announcement::new(sentence).offer("To pass the block", command("override", release, &names)))
    }

    /// Says so if the Release comes to a stop with no traffic, beside an incumbent that is unhealthy.
    fn outage(&self, release: &Release, stop: usize, annotations: &UserAnnotations) -> Option<Announcement> {
        let incumbent = self.incumbents(release).into_iter().find(|it| self.health_of(it).is_bad_now())?;
        let (name, steps) = (release.name_any(), &release.strategy().steps);
        let step = &steps[stop].name;
        let has_named_pods =
            !annotations.canary_pods.is_empty() && record_of(release).is_some_and(|it| it.incremental);
        let gets = match reach(&steps[..=stop]) {
            Reach::Everywhere => return None,
            Reach::Nowhere if has_named_pods => {
                format!(
                    "At step {step}, {name} gets traffic only in the pods that {} names",
                    keys::CANARY_PODS
                )
            }
            Reach::Nowhere => format!("At step {step}, {name} gets no traffic"),
            Reach::Waves => format!("At step {step}, {name} gets traffic only in the clusters of its waves"),
        };
        let text = Announcement::new(match release.status.as_ref().and_then(outage_of) {
            Some(clusters) => format!("{gets}. Nothing is serving in {clusters} until it gets some there."),
            None => format!("{gets}. The rest stays with {}, which is unhealthy.", self.name_of(&incumbent)),
        });
        if is_finishing(release) || Detail::of(release, None, None).trouble.is_some() {
            return Some(text);
        }
        let reason = annotations.force.as_deref().map_or("\"<why>\"".into(), shell_word);
        let purpose = format!("To give {name} all the traffic now, with no soak or check");
        Some(text.offer(&purpose, command("force", release, &format!(" --reason={reason} --finish"))))
    }
}

enum Reach {
    Nowhere,
    Waves,
    Everywhere,
}

/// Where the contender has traffic after these steps. Each cluster follows the last one that selects it.
fn reach(taken: &[Step]) -> Reach {
    let for_all = taken.iter().rposition(|step| step.clusters.is_none());
    let mut weights = taken[for_all.unwrap_or(0)..].iter().map(|step| step.traffic.contender);
    match weights.clone().max() {
        None | Some(0) => Reach::Nowhere,
        _ if for_all.is_some() && weights.all(|weight| weight > 0) => Reach::Everywhere,
        _ => Reach::Waves,
    }
}

/// The hold in its status, unless a command that Baton has yet to answer ends that.
pub(super) fn reported_hold(release: &Release) -> Option<Announcement> {
    use Phase::{
        Blocked, ClusterUnreachable, ContenderUnhealthy, Degraded, IncumbentUnhealthy, Invalid, Pending,
        Queued,
    };
    let (phase, detail) = (release.status.as_ref()?.phase?, Detail::of(release, None, None));
    let (is_answered, annotations) = (!detail.overview.behind, UserAnnotations::read(release.annotations()));
    let turns = |record: Record| record.is_undoing() || release.target_index() < record.step;
    let goes_on = !is_aborted(release) && !record_of(release).is_some_and(turns);
    let holds = match phase {
        ClusterUnreachable => true,
        Invalid | Pending | Blocked | Degraded => is_answered || goes_on,
        Queued | IncumbentUnhealthy => is_answered || (goes_on && annotations.force.is_none()),
        ContenderUnhealthy => {
            is_answered || (goes_on && (detail.trouble.is_some() || annotations.skip_gates.is_none()))
        }
        _ => false,
    };
    let findings = format!("It is {phase}: {}", detail.overview.findings);
    holds.then(|| Announcement::of_message(findings, detail.ways_on()))
}
