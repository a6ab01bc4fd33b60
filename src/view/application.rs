//! What an Application says of itself.

use baton_api::{Application, Phase};
use baton_core::plan::rollout::findings_of;
use serde::Serialize;

use super::next::remedies;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationView {
    pub phase: Phase,
    /// Its newest Release.
    pub release: Option<String>,
    pub findings: String,
    pub remedies: Vec<String>,
    /// Whether it joins and leaves clusters by itself.
    pub follows: bool,
}

impl ApplicationView {
    pub fn of(application: &Application) -> Self {
        let status = application.status.as_ref();
        let message = status.and_then(|it| it.message.as_deref()).unwrap_or("Baton has not seen it yet.");
        Self {
            phase: status.and_then(|it| it.phase).unwrap_or(Phase::Pending),
            release: status.and_then(|it| it.release.clone()),
            findings: findings_of(message).into(),
            remedies: remedies(message, &[]),
            follows: application.spec.template.placement.as_ref().is_some_and(|it| it.follow),
        }
    }
}
