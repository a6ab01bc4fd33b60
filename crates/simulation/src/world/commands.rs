//! What each command of a script does.

use std::sync::Arc;

use anyhow::{Result, ensure};
use baton_api::{ClusterSpec, Labels, keys};
use baton_core::model::ClusterInfo;
use baton_core::plan::rollout::Block;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::World;
use crate::script::{Change, Command, Line, with_options};
use crate::worker::WATCHES;

#[derive(Serialize, Deserialize)]
struct EditableCluster {
    labels: Labels,
    spec: ClusterSpec,
    suspend: Option<String>,
}

/// Whether the line starts with the pattern, in which `*` stands for any text and a closing `$` for the end.
fn matches(pattern: &str, line: &str) -> bool {
    let (line, mut parts) = (format!("{line}$"), pattern.split('*'));
    let start = parts.next().and_then(|first| line.strip_prefix(first));
    start.and_then(|start| parts.try_fold(start, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

impl World {
    pub(super) fn run_command(&mut self, line: &Line) -> Result<()> {
        let is_meant =
            |index: &usize| line.cluster.as_ref().is_none_or(|it| *it == self.instances[*index].cluster_name);
        let instances = Vec::from_iter((0..self.instances.len()).filter(is_meant));
        ensure!(!instances.is_empty(), "there is no such cluster");
        match &line.command {
            Command::Expect { pattern, is_present } => return self.expect(pattern, *is_present),
            Command::Defaults | Command::Clusters(_) => return Ok(()),
            Command::Follow(settle) => self
                .apps
                .iter_mut()
                .for_each(|app| (app.settle, app.application.follows) = (Some(*settle), true)),
            Command::Wait(time) => return self.run_for(*time),
            Command::Apply(draft) => {
                for app in self.apps.iter_mut().filter(|app| app.key == draft.application) {
                    ensure!(app.release(&draft.name).is_none(), "that Release exists already");
                    let name = &app.create(draft).bundles.name;
                    let bundle = draft.bundle.iter().filter(|_| draft.spec.overrides.is_empty());
                    self.bundles.extend(bundle.map(|bundle| (name.clone(), bundle.clone())));
                }
            }
            Command::Edit(name, edit) => self.apps.iter_mut().try_for_each(|app| app.edit(name, edit))?,
            Command::Member(change) => {
                instances.into_iter().for_each(|index| self.change_member(index, change))
            }
            Command::EditCluster(options) => {
                instances.into_iter().try_for_each(|index| self.edit_cluster(index, options))?
            }
            Command::Connect(is_connected) => {
                for index in instances {
                    self.instances[index].is_disconnected = !is_connected;
                    self.instances[index].worker.take_if(|_| !is_connected);
                }
            }
            Command::Block(is_blocked) => {
                let block = Block {
                    id: "shop/holiday".into(),
                    message: "No rollouts over the holiday".into(),
                    end: None,
                };
                let blocks = Vec::from_iter(is_blocked.then_some(block));
                self.apps.iter_mut().for_each(|app| app.application.blocks.clone_from(&blocks));
                self.wake_workers();
            }
            Command::Require(names) => {
                self.apps.iter_mut().for_each(|app| app.application.required_strategies.clone_from(names))
            }
            Command::Budget(spec) => {
                self.queue.set_budgets([("fleet".into(), spec.clone())].into());
                for name in self.apps.iter().map(|app| &app.key.namespace) {
                    self.queue.set_namespace(name, Some([("name".to_owned(), name.clone())].into()));
                }
            }
            Command::Flags(value) => {
                self.flags.clone_from(value);
                self.wake_workers();
            }
            Command::Check(release, result) => {
                let clusters = instances.into_iter().map(|index| self.instances[index].cluster_name.clone());
                self.check_results.extend(clusters.map(|cluster| ((release.clone(), cluster), *result)));
            }
            Command::Floor(pods) => {
                instances.into_iter().for_each(|index| self.instances[index].checker.set_floor(*pods))
            }
            Command::Forbid(release) => instances
                .into_iter()
                .for_each(|index| _ = self.instances[index].checker.forbidden.insert(release.clone())),
            Command::Restart => self.crash(),
        }
        self.apps.iter_mut().for_each(|app| app.due = Some(self.now));
        self.last_progress = self.now;
        Ok(())
    }

    fn expect(&self, pattern: &str, is_present: bool) -> Result<()> {
        let state = self.state(false);
        let (subject, rest) = pattern
            .split_once("each ")
            .filter(|(before, _)| before.is_empty() || before.ends_with(" in "))
            .unzip();
        for instance in &self.instances {
            let own =
                subject.zip(rest).map(|(subject, rest)| format!("{subject}{} {rest}", instance.cluster_name));
            let is_found = state.iter().any(|line| matches(own.as_deref().unwrap_or(pattern), line));
            ensure!(is_found == is_present, "the state is:\n{}", state.join("\n"));
        }
        Ok(())
    }

    fn wake_workers(&mut self) {
        self.instances
            .iter_mut()
            .flat_map(|instance| &mut instance.worker)
            .for_each(|worker| worker.due = Some(self.now));
    }

    fn change_member(&mut self, index: usize, change: &Change) {
        let instance = &mut self.instances[index];
        instance.cluster.apply_change(change, self.now);
        instance.checker.reset_baseline(&instance.cluster);
        // Nobody can plan around a change that they have not been told of. An autoscaler's has to be expected.
        let is_autoscalers = match change {
            Change::Scale(release, _) => instance.cluster.is_autoscaled(release),
            other => matches!(other, Change::Autoscale(_)),
        };
        if !is_autoscalers {
            WATCHES.into_iter().for_each(|watch| self.catch_up(index, watch));
            self.plan(index);
        }
    }

    fn edit_cluster(&mut self, index: usize, options: &[String]) -> Result<()> {
        let instance = &self.instances[index];
        let member = self.apps[instance.app]
            .application
            .members
            .get_mut(&instance.cluster_name)
            .expect("each cluster is a member");
        let object =
            json!({"labels": member.info.labels, "spec": member.info.spec, "suspend": member.info.suspended});
        let EditableCluster { mut labels, spec, suspend: suspended } = with_options(object, options)?;
        labels.remove(keys::REGION);
        member.info =
            Arc::new(ClusterInfo { suspended, ..ClusterInfo::new(&instance.cluster_name, labels, spec) });
        let application = &mut self.apps[instance.app].application;
        application.members.retain(|_, member| member.info.spec.takes(&application.namespace));
        Ok(())
    }
}
