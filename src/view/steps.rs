//! The steps of a Release, and how far it has come through them.

use baton_api::{Check, Percents, Release, ReleaseStatus, Step, Weights};
use baton_core::plan::rollout::Record;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Serialize;

use super::overrides::selector_text;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StepView {
    pub name: String,
    pub capacity: Percents,
    pub traffic: Weights,
    pub gate: Option<String>,
    /// How many clusters take it at a time, such as `2` or `25%`.
    pub batch: Option<String>,
    /// Its selector. Without one, every cluster takes it.
    pub selector: Option<String>,
    /// The clusters of the rollout that it does not select.
    pub not_selected: Vec<String>,
    pub state: StepState,
    pub is_target: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum StepState {
    Achieved,
    Moving,
    Ahead,
    /// It selects no cluster.
    PassedOver,
}

pub fn batch_of(step: &Step) -> Option<String> {
    step.batch.as_ref().map(|batch| match batch {
        IntOrString::Int(count) => count.to_string(),
        IntOrString::String(percent) => percent.clone(),
    })
}

pub fn steps_of(release: &Release, status: &ReleaseStatus, record: Option<&Record>) -> Vec<StepView> {
    let achieved = status.achieved_step.as_ref().map(|step| step.index as usize);
    let moving = record.filter(|it| !it.is_undoing() && !it.retired).map(|it| it.step);
    let steps = release.strategy().steps.iter().enumerate().map(|(index, step)| {
        let state = match moving {
            _ if status.passed_over.contains(&step.name) => StepState::PassedOver,
            _ if achieved >= Some(index) || moving > Some(index) => StepState::Achieved,
            Some(moving) if moving == index => StepState::Moving,
            _ => StepState::Ahead,
        };
        let left_out = status.clusters.iter().filter(|it| it.not_selected_by.contains(&(index as u32)));
        StepView {
            name: step.name.clone(),
            capacity: step.capacity,
            traffic: step.traffic,
            gate: gate_of(step, release.strategy().checks_by(index)),
            batch: batch_of(step),
            selector: step.clusters.as_ref().and_then(selector_text),
            not_selected: left_out.map(|it| it.name.clone()).collect(),
            state,
            is_target: index == release.target_index(),
        }
    });
    steps.collect()
}

/// `shared` are the strategy's own checks that run at this step.
fn gate_of(step: &Step, shared: &[Check]) -> Option<String> {
    let soak = step.soak.iter().map(|soak| format!("soak {soak}"));
    let checks = step.checks.iter().chain(shared).map(|it| format!("check {}", it.name));
    let parts = Vec::from_iter(soak.chain(checks).chain(step.approval.then(|| "approval".into())));
    (!parts.is_empty()).then(|| parts.join(", "))
}
