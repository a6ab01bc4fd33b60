//! When a shared object may change without hurting a release that runs, and what serves both meanwhile.
//!
//! What only adds goes in first. Anything else waits, and so does whatever is not understood here.

mod differences;
mod ingress;
mod network_policy;
mod rules;
mod service;
#[cfg(test)]
mod tests;

use baton_api::keys;
use differences::{Difference, merge};
pub use network_policy::{covers_same_pods, is_network_policy, newly_isolates};
use serde_json::Value;

use super::ownership::without_string_data;
use super::{Bundle, Shared};
use crate::model::digest;

/// The earliest moment at which a version may go in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timing {
    /// Before its release has pods.
    #[default]
    First,
    /// When its release takes all the traffic.
    WithTraffic,
    /// When the pods of every other release have stopped.
    AfterPods,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdict {
    pub timing: Timing,
    /// A field that changes, and whose effect Baton does not know.
    pub unjudged: Option<String>,
}

impl Shared {
    pub fn is_applied_first(&self) -> bool {
        self.manifest["metadata"]["annotations"][keys::APPLY_FIRST] == "true"
    }

    /// Whether Baton knows nothing of what this kind of object does.
    pub fn is_of_unknown_kind(&self) -> bool {
        rules::is_unknown(&self.id) && self.scales.is_none() && !self.is_applied_first()
    }

    /// When this version may replace `old`.
    pub fn judge_against(&self, old: &Self) -> Verdict {
        let mut verdict = Verdict::default();
        if self.digest == old.digest || self.is_applied_first() {
            return verdict;
        } else if self.scales.is_some() {
            // Its target changes, even where its manifest does not.
            return Verdict { timing: Timing::WithTraffic, unjudged: None };
        }
        merge(&mut self.comparable(old), &self.comparable(self), &mut |difference| {
            let own = rules::judge(&self.id, difference);
            verdict = Verdict {
                timing: verdict.timing.max(own.timing),
                unjudged: verdict.unjudged.take().or(own.unjudged),
            };
            false
        });
        verdict
    }

    /// When it may go in where it is absent, and these releases run.
    pub fn judge_as_new(&self, own: &Bundle, others: &[&Bundle]) -> Verdict {
        if !self.is_applied_first()
            && others.iter().any(|other| network_policy::is_for_other_pods(self, own, other))
        {
            return Verdict { timing: Timing::AfterPods, unjudged: Some("spec.podSelector".into()) };
        }
        let timing = match (self.id.group.as_str(), self.id.kind.as_str()) {
            _ if self.is_applied_first() || others.is_empty() => Timing::First,
            ("", "ResourceQuota" | "LimitRange") => Timing::AfterPods,
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Timing::WithTraffic,
            _ if others.iter().any(|other| newly_isolates(self, other)) => Timing::AfterPods,
            _ if others.iter().any(|other| ingress::takes_requests_from(self, other)) => Timing::WithTraffic,
            _ => Timing::First,
        };
        Verdict { timing, unjudged: None }
    }

    /// This version, with what the pods and clients of other releases need of it. None if it has that already.
    ///
    /// `is_routed_by` says whether an Ingress or a route is installed as that release has it.
    pub fn widened(
        &self,
        own: &Bundle,
        others: &[&Bundle],
        is_routed_by: impl Fn(&Bundle) -> bool,
    ) -> Option<Self> {
        let written = without_string_data(self.manifest.clone());
        let mut manifest = written.clone();
        for other in others {
            ingress::number_ports(&mut manifest, own, other);
            let Some(version) = other.object(&self.id) else { continue };
            if self.id.is_service() {
                service::add_ports(&mut manifest, self, version, is_routed_by(other));
            } else if is_network_policy(&self.id) {
                network_policy::add_rules(&mut manifest, &version.manifest);
            } else {
                merge(&mut manifest, &without_string_data(version.manifest.clone()), &mut |it| {
                    self.may_take(it)
                });
            }
        }
        let mut widened = (manifest != written).then(|| self.adapted(manifest))?;
        if self.id.is_secret() {
            // A plain digest of its content could be guessed, and those of the versions are keyed.
            let versions = others.iter().filter_map(|other| other.object(&self.id)).chain([self]);
            widened.digest = digest(String::from_iter(versions.map(|it| it.digest.as_str())));
        }
        Some(widened)
    }

    fn may_take(&self, difference: &Difference) -> bool {
        // An account's annotations give its pods their cloud identity.
        let is_needed = match difference.path {
            ["metadata", "annotations", ..] => self.id.is("", "ServiceAccount"),
            path => path.first() != Some(&"metadata"),
        };
        is_needed && difference.is_addition() && rules::judge(&self.id, difference).timing == Timing::First
    }

    /// The manifest of a version, with the defaults that two versions may spell differently.
    fn comparable(&self, version: &Self) -> Value {
        let mut manifest = without_string_data(version.manifest.clone());
        if self.id.is_service() {
            service::fill_defaults(&mut manifest, version.provides.is_routed());
        } else if is_network_policy(&self.id) {
            network_policy::fill_defaults(&mut manifest);
        }
        manifest
    }
}
