//! What Full and Incremental mode each ask of a bundle. The bundle itself is the same in both.

use std::collections::BTreeSet;

use baton_api::{Strategy, StrategyMode};
use serde_json::json;

use super::decode::check_pods;
use super::references::references;
use super::targeting::covers;
use super::{Bundle, Invalid, Shared, immutable_change, reload};
use crate::model::ObjectId;

pub(super) fn is_incremental(strategy: &Strategy, has_deployment: bool) -> bool {
    strategy.mode == Some(StrategyMode::Incremental) || !has_deployment
}

impl Bundle {
    pub fn is_incremental(&self, strategy: &Strategy) -> bool {
        is_incremental(strategy, !self.workloads.is_empty())
    }

    pub(super) fn check_mode(&self, strategy: &Strategy) -> Result<(), Invalid> {
        if !self.is_incremental(strategy) {
            let why = "that needs strategy.mode: Incremental".into();
            let reloaded = self.reloaded.first();
            return reloaded.map_or(Ok(()), |it| Err(Invalid::NotReloadable { id: it.id.clone(), why }));
        }
        self.sets().try_for_each(|set| self.check_set(set))?;
        let own = self.reloaded.iter().flat_map(|it| it.data.keys().map(|key| it.annotation(key)));
        let own = BTreeSet::from_iter(own);
        let is_foreign = |manifest| reload::files(manifest).any(|(key, _)| !own.contains(key));
        if let Some((id, _)) = self.workload_manifests().find(|(_, manifest)| is_foreign(manifest)) {
            return Err(Invalid::ReservedAnnotation(id));
        }
        for check in strategy.steps.iter().flat_map(|step| &step.checks) {
            let uses = references(json!({"spec": check.job}));
            if let Some(used) = self.reloaded.iter().find(|own| uses.iter().any(|it| it.id == own.id)) {
                let why = format!("the Job of the check {} uses it, and no member gets it", check.name);
                return Err(Invalid::NotReloadable { id: used.id.clone(), why });
            }
        }
        Ok(())
    }

    /// A Release has one mode, and its overrides could leave some clusters without a Deployment.
    pub fn check_same_mode(&self, other: &Self, strategy: &Strategy) -> Result<(), Invalid> {
        match self.is_incremental(strategy) == other.is_incremental(strategy) {
            true => Ok(()),
            false => Err(Invalid::Strategy(
                "only some clusters get a Deployment, so set strategy.mode: Incremental".into(),
            )),
        }
    }

    /// In Full mode a set is a shared object, which only the member judges.
    fn check_set(&self, Shared { id, manifest, .. }: &Shared) -> Result<(), Invalid> {
        check_pods(manifest).map_err(|why| Invalid::Undecodable { id: id.clone(), why })?;
        // A StatefulSet's pods have a label with its name and 11 more characters.
        let most = if id.kind == "StatefulSet" { 52 } else { 63 };
        if id.name.len() > most {
            return Err(Invalid::LongName { id: id.clone(), most });
        }
        let scalers = self.autoscalers_of_set(id);
        let budgets = self.shared.iter().filter(|it| covers(&it.manifest, manifest));
        for rivals in [Vec::from_iter(scalers), Vec::from_iter(budgets)] {
            if let [first, second, ..] = rivals[..] {
                return Err(Invalid::contested(id, &first.id, &second.id));
            }
        }
        Ok(())
    }

    /// Refuses what cannot take over from `incumbent`, which may be a snapshot.
    pub fn check_change_from(&self, incumbent: &Self, strategy: &Strategy) -> Result<(), Invalid> {
        if !self.is_incremental(strategy) {
            return Ok(());
        }
        let change = self.sets().find_map(|set| {
            let field = immutable_change(&incumbent.object(&set.id)?.manifest, &set.manifest)?;
            Some(Invalid::Immutable { id: set.id.clone(), field })
        });
        change.or_else(|| self.renamed_writer(incumbent)).map_or(Ok(()), Err)
    }

    /// A workload that is new starts before one that is dropped stops.
    fn renamed_writer(&self, incumbent: &Self) -> Option<Invalid> {
        let dropped = incumbent.claims_of_workloads_not_in(self);
        self.claims_of_workloads_not_in(incumbent).into_iter().find_map(|(id, claim)| {
            let (old, _) = dropped.iter().find(|(_, other)| *other == claim)?;
            Some(Invalid::SharedClaim { new: id.to_string(), old: old.to_string(), claim })
        })
    }

    fn claims_of_workloads_not_in(&self, other: &Self) -> Vec<(ObjectId, String)> {
        let own =
            self.workload_manifests().filter(|(id, _)| other.workload_manifests().all(|(it, _)| it != *id));
        let claims = own.flat_map(|(id, manifest)| {
            self.exclusions(&manifest["spec"]).filter_map(move |it| Some((id.clone(), it.claim()?.into())))
        });
        claims.collect()
    }
}
