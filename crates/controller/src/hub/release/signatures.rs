//! Verifies who gave a command.

use baton_api::{Release, ReleaseStatus, keys};
use baton_core::plan::history::Signature;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use crate::hub::store::ReleaseItem;
use crate::runtime::{deadline, explain, patch_params};

/// As in `deploy/base/policy.yaml`.
const POLICY_REFUSAL: &str = "baton.dev/signed-by must be your own user name";

/// The signature on a Release, if it is new and the admission policy would have refused a false one.
pub async fn verified<'a>(
    api: &Api<Release>,
    release: &'a ReleaseItem,
    before: &ReleaseStatus,
) -> Option<&'a (Signature, String)> {
    let signature =
        release.value.signature.as_ref().filter(|_| release.value.commands.is_newly_signed(before))?;
    let forged = Patch::Merge(
        json!({"metadata": {"annotations": {keys::SIGNED: "{}", keys::SIGNED_BY: "nobody at all"}}}),
    );
    let params = PatchParams { dry_run: true, ..patch_params() };
    let outcome = deadline(api.patch(&release.name, &params, &forged)).await;
    outcome.is_err_and(|error| explain(&error).contains(POLICY_REFUSAL)).then_some(signature)
}
