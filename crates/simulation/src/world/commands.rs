//! What each command of a script does.

use std::sync::Arc;

use anyhow::{Result, ensure};
use baton_core::plan::rollout::{Block, ClusterInfo};
use serde_json::{from_value, json};

use super::World;
use crate::script::{Change, Command, Line, set_fields};
use crate::worker::WATCHES;

/// Whether the line starts with the pattern, in which `*` stands for any text and a closing `$` for the end.
fn matches(pattern: &str, line: &str) -> bool {
    let (line, mut parts) = (format!("{line}$"), pattern.split('*'));
    let start = parts.next().and_then(|first| line.strip_prefix(first));
    start.and_then(|start| parts.try_fold(start, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

impl World {
    pub(super) fn obey(&mut self, line: &Line) -> Result<()> {
        let is_meant =
            |index: &usize| line.cluster.as_ref().is_none_or(|it| *it == self.sites[*index].cluster_name);
        let sites = Vec::from_iter((0..self.sites.len()).filter(is_meant));
        ensure!(!sites.is_empty(), "there is no such cluster");
        match &line.command {
            Command::Expect { pattern, is_present } => {
                let state = self.state();
                ensure!(
                    state.iter().any(|line| matches(pattern, line)) == *is_present,
                    "the state is:\n{}",
                    state.join("\n")
                );
                return Ok(());
            }
            Command::Wait(time) => return self.run_for(*time),
            Command::Apply(draft) => {
                for app in self.apps.iter_mut().filter(|app| app.key == draft.application) {
                    let name = &app.create(draft).bundle;
                    self.bundles.extend(draft.bundle.iter().map(|bundle| (name.clone(), bundle.clone())));
                }
            }
            Command::Edit(name, edit) => self.apps.iter_mut().for_each(|app| app.edit(name, edit)),
            Command::Member(change) => sites.into_iter().for_each(|index| self.change_member(index, change)),
            Command::EditCluster(options) => {
                sites.into_iter().try_for_each(|index| self.edit_cluster(index, options))?
            }
            Command::Connect(is_connected) => {
                for index in sites {
                    self.sites[index].is_disconnected = !is_connected;
                    self.sites[index].worker.take_if(|_| !is_connected);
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
            Command::Budget(spec) => {
                self.queue.budgets.insert("fleet".into(), spec.clone());
                let labelled = |name: &String| (name.clone(), [("name".to_owned(), name.clone())].into());
                self.queue.namespaces = self.apps.iter().map(|app| labelled(&app.key.namespace)).collect();
            }
            Command::Flags(value) => {
                self.flags.clone_from(value);
                self.wake_workers();
            }
            Command::Check(release, result) => {
                let clusters = sites.into_iter().map(|index| self.sites[index].cluster_name.clone());
                self.check_results.extend(clusters.map(|cluster| ((release.clone(), cluster), *result)));
            }
            Command::Floor(pods) => {
                sites.into_iter().for_each(|index| self.sites[index].checker.floor = *pods)
            }
            Command::Restart => self.crash(),
        }
        self.apps.iter_mut().for_each(|app| app.due = Some(self.now));
        self.last_progress = self.now;
        Ok(())
    }

    fn wake_workers(&mut self) {
        self.sites
            .iter_mut()
            .flat_map(|site| &mut site.worker)
            .for_each(|worker| worker.due = Some(self.now));
    }

    fn change_member(&mut self, index: usize, change: &Change) {
        let site = &mut self.sites[index];
        site.cluster.undergo(change, self.now);
        site.checker.excuse(&site.cluster);
        // Nobody can plan around a change that they have not been told of.
        WATCHES.into_iter().for_each(|watch| self.catch_up(index, watch));
        self.plan(index);
    }

    fn edit_cluster(&mut self, index: usize, options: &[String]) -> Result<()> {
        let site = &self.sites[index];
        let member = self.apps[site.app]
            .application
            .members
            .get_mut(&site.cluster_name)
            .expect("each site has a member");
        let mut object =
            json!({"labels": member.info.labels, "spec": member.info.spec, "suspend": member.info.suspended});
        set_fields(&mut object, options.iter().map(String::as_str))?;
        let (labels, spec, suspended) =
            from_value(json!([object["labels"], object["spec"], object["suspend"]]))?;
        member.info = Arc::new(ClusterInfo { labels, spec, suspended });
        Ok(())
    }
}
