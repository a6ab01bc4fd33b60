//! A model of one application on the hub: its Releases, as people and the controller edit them.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use baton_api::{CheckResult, ClusterSpec, Labels, Phase, keys};
use baton_core::bundle::BundleSet;
use baton_core::model::{AppKey, CheckRequest, Clock, ClusterInfo, Measurement};
use baton_core::plan::conditions;
use baton_core::plan::rollout::follow::{self, ClusterSettling};
use baton_core::plan::rollout::{
    Application, Bundled, Connectivity, FollowSpec, Member, Record, ReleaseInfo, State, Summary,
    UserAnnotations, describe, required,
};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::script::{Draft, Edit};

pub struct App {
    pub key: AppKey,
    pub application: Application,
    /// The rest of each Release, by name.
    pub objects: BTreeMap<String, Object>,
    /// When the hub is to decide again.
    pub due: Option<Timestamp>,
    pub check_requests: Vec<CheckRequest>,
    /// The serving Release was deleted, so the hub no longer knows all that the members run.
    pub has_forgotten: bool,
    /// Its Application's, if that follows its placement.
    pub settle: Option<SignedDuration>,
    settling: ClusterSettling,
    follow_releases: u32,
    created: u32,
}

pub struct Object {
    pub draft: Arc<Draft>,
    /// Without overrides, this has only the name of its bundle.
    pub bundles: BundleSet,
    annotations: Labels,
    pub status: Option<Summary>,
    pub conditions: Vec<Condition>,
}

impl App {
    pub fn new(key: AppKey, clusters: &[&str]) -> Self {
        let member = |(index, name): (usize, &&str)| {
            let spec = ClusterSpec { region: Some(["eu", "us"][index % 2].into()), ..ClusterSpec::default() };
            let info = ClusterInfo::new(name, [("wave".into(), name.to_string())].into(), spec);
            (
                name.to_string(),
                Member { info: Arc::new(info), connectivity: Connectivity::Connecting { slow: false } },
            )
        };
        let application = Application {
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            members: clusters.iter().enumerate().map(member).collect(),
            ..Application::default()
        };
        Self {
            key,
            application,
            objects: BTreeMap::new(),
            due: None,
            check_requests: Vec::new(),
            has_forgotten: false,
            settle: None,
            settling: ClusterSettling::default(),
            follow_releases: 0,
            created: 0,
        }
    }

    pub fn release(&self, name: &str) -> Option<&ReleaseInfo> {
        self.application.releases.iter().map(AsRef::as_ref).find(|release| release.name == name)
    }

    pub fn create(&mut self, draft: &Arc<Draft>) -> &Object {
        self.created += 1;
        let (spec, bundle) = (&draft.spec, format!("{}/{}", self.key, self.created));
        self.application.releases.push(Arc::new(ReleaseInfo {
            name: draft.name.clone(),
            generation: 1,
            identity: bundle.clone(),
            bundle: draft.bundle.clone().map(|_| bundle.clone()),
            bundled: Bundled {
                lacks_deployments: draft.bundle.as_ref().is_ok_and(|it| it.workloads.is_empty()),
                ..Bundled::default()
            },
            follow: FollowSpec::of(spec),
            placement: spec.placement.clone().unwrap_or_default(),
            strategy: Arc::new(draft.strategy().clone()),
            strategy_name: spec.strategy_name().map(Into::into),
            target_step: draft.strategy().index_of(spec.target_step.as_ref()).unwrap_or(0),
            unknown_target: None,
            aborted: false,
            deleting: false,
            annotations: UserAnnotations::default(),
            record: Ok(None),
            has_record_and_finalizer: false,
            has_finalizer: false,
            shows_slot: false,
            shows_approval: false,
            from_flux: false,
        }));
        let object = Object {
            draft: draft.clone(),
            bundles: BundleSet::new(&bundle),
            annotations: [].into(),
            status: None,
            conditions: Vec::new(),
        };
        self.objects.entry(draft.name.clone()).insert_entry(object).into_mut()
    }

    /// Changes a Release, if it still exists.
    pub fn update(&mut self, name: &str, change: impl FnOnce(&mut ReleaseInfo)) {
        let releases = &mut self.application.releases;
        let Some(index) = releases.iter().position(|release| release.name == name) else { return };
        change(Arc::make_mut(&mut releases[index]));
        if releases[index].deleting && !releases[index].has_finalizer {
            releases.remove(index);
            self.objects.remove(name);
        }
    }

    pub fn edit(&mut self, name: &str, edit: &Edit) -> Result<()> {
        let Some(mut release) = self.release(name).cloned() else { return Ok(()) };
        let annotations = &mut self.objects.get_mut(name).context("each Release has an object")?.annotations;
        match edit {
            Edit::Annotate(key, Some(value)) => _ = annotations.insert(key.clone(), value.clone()),
            Edit::Annotate(key, None) => _ = annotations.remove(key),
            // People leave the spec of a deleted Release alone.
            _ if release.deleting => return Ok(()),
            Edit::Target(step) => {
                let index = release.strategy.steps.iter().position(|it| it.name == *step);
                release.target_step = index.context("the Release has no such step")?;
            }
            Edit::Aborted(aborted) => release.aborted = *aborted,
            Edit::Delete => release.deleting = true,
        }
        release.annotations = UserAnnotations::read(annotations);
        release.generation += i64::from(!matches!(edit, Edit::Annotate(..)));
        self.update(name, |stored| *stored = release);
        Ok(())
    }

    pub fn write_record(&mut self, name: &str, record: Record) {
        if !record.keeps_approval_open(self.release(name).and_then(ReleaseInfo::record)) {
            self.objects.get_mut(name).map(|it| it.annotations.remove(keys::APPROVE));
            self.update(name, |release| release.shows_approval = false);
        }
        self.update(name, |release| {
            (release.record, release.has_record_and_finalizer, release.has_finalizer) =
                (Ok(Some(record)), true, true);
        });
    }

    /// Gives each Release whose phase or achieved step is new.
    pub fn write_statuses(&mut self) -> Vec<(String, Summary)> {
        let (summaries, now, mut news) = (describe(&self.application), self.application.now, Vec::new());
        for (release, summary) in self.application.releases.iter_mut().zip(summaries) {
            let (Some(summary), Some(object)) = (summary, self.objects.get_mut(&release.name)) else {
                continue;
            };
            let has_slot = release.record().is_some_and(|record| record.slot);
            let is_new = object.status.as_ref().is_none_or(|it| {
                (it.phase, &it.achieved, it.batch) != (summary.phase, &summary.achieved, summary.batch)
            });
            if is_new || has_slot != release.shows_slot {
                (Arc::make_mut(release).shows_slot, self.due) = (has_slot, Some(now));
            }
            let approves = object
                .annotations
                .get(keys::APPROVE)
                .is_some_and(|it| summary.awaiting_approval.as_ref() == Some(it));
            if approves != release.shows_approval {
                (Arc::make_mut(release).shows_approval, self.due) = (approves, Some(now));
            }
            news.extend(is_new.then(|| (release.name.clone(), summary.clone())));
            if object.status.as_ref() != Some(&summary) {
                object.conditions = conditions::of(&summary, release.generation, &object.conditions, now);
                object.status = Some(summary);
            }
        }
        news
    }

    /// Makes a follow Release if one is due, and gives the time at which to look again.
    pub fn follow(&mut self) -> Option<Timestamp> {
        let (mut settling, clock) = (std::mem::take(&mut self.settling), Clock::at(self.application.now));
        let (settle, (serving, change)) = (self.settle?, follow::unreleased(&self.application)?);
        let change = settling.settled(change, settle, &clock);
        self.settling = settling;
        if change.is_empty() {
            return clock.next_change();
        }
        self.follow_releases += 1;
        let required =
            required::choose(&self.application.required_strategies, serving.strategy_name.as_deref());
        let draft = self.objects[&serving.name].draft.follow(
            format!("follow{}", self.follow_releases),
            change,
            required,
        );
        self.create(&Arc::new(draft));
        Some(clock.now())
    }

    /// Refuses for good each Release that has yet to start, and avoids a required Strategy.
    pub fn check_required(&mut self) {
        let refusals = self
            .application
            .unstarted()
            .filter_map(|it| Some((it.name.clone(), required::check(&self.application, it).err()?)));
        for (name, why) in Vec::from_iter(refusals) {
            self.update(&name, |release| release.bundle = Err(why.into()));
        }
    }

    pub fn shows_queued(&self) -> bool {
        self.objects.values().flat_map(|it| &it.status).any(|status| status.phase == Phase::Queued)
    }

    /// Runs the checks that are due, and gives the time of the next.
    pub fn run_checks(&mut self, result_of: impl Fn(&CheckRequest) -> CheckResult) -> Option<Timestamp> {
        let Application { measurements, now, .. } = &mut self.application;
        let times = self.check_requests.iter().map(|request| {
            let key = (request.names.cluster.clone(), request.check.name.clone());
            let counts = |it: &Measurement| it.at >= request.soaked_at.unwrap_or(request.began);
            if measurements.get(&key).is_none_or(|it| !counts(it) || it.at + request.interval() <= *now) {
                measurements.insert(key.clone(), Measurement::new(result_of(request), "simulated", *now));
                self.due = Some(*now);
            }
            measurements[&key].at + request.interval()
        });
        times.min()
    }

    /// Whether the record says for the first time that the Release completed, failed, or is over.
    pub fn is_outcome(&self, name: &str, record: &Record) -> bool {
        let outcomes = |record: &Record| {
            [
                record.state == State::Completed,
                record.failure.is_some(),
                record.gate.as_ref().is_some_and(|gate| gate.failed.is_some()),
                record.retired && record.state != State::Rolling,
            ]
        };
        let before = self.release(name).and_then(ReleaseInfo::record).map(outcomes).unwrap_or_default();
        before.into_iter().zip(outcomes(record)).any(|(was, is)| is && !was)
    }

    /// Whether the record tells of nothing but the time that a soak has run.
    pub fn only_soaks(&self, name: &str, record: &Record) -> bool {
        let gate = record.gate.as_ref().filter(|gate| gate.healthy_since.is_some());
        self.release(name).and_then(ReleaseInfo::record).is_some_and(|old| {
            gate.is_some()
                && *record == Record { gate: record.gate.clone(), revision: record.revision, ..old.clone() }
        })
    }
}
