//! Says which rights Baton's account lacks, when a member refuses an object for want of one.
//!
//! The API server names only what that one object needs. A person is to add them all in one go.

use baton_core::bundle::Bundle;
use baton_core::model::Report;
use baton_core::plan::moves::Bundles;
use baton_core::plan::rights::{Account, describe, lacking};
use k8s_openapi::api::authorization::v1::{SelfSubjectRulesReview, SelfSubjectRulesReviewSpec};
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::Api;
use kube::api::PostParams;

use super::session::Session;
use crate::runtime::deadline;

/// How the authorizer, the check of what a role grants, and the check of an aggregated role refuse.
const REFUSALS: [&str; 3] =
    ["is forbidden: User ", "is forbidden: user ", "must have cluster-admin privileges"];
/// A review is of one namespace. None has this name, so its review has only the cluster-wide rules.
const NO_NAMESPACE: &str = "-";
const MOST_LISTED_BYTES: usize = 4000;

impl Session {
    pub(super) async fn explain_lacking_rights(&self, bundles: &Bundles, report: &mut Report) {
        for release in &mut report.releases {
            let Some((trouble, bundle)) = release.trouble.as_mut().zip(bundles.get(&release.label)) else {
                continue;
            };
            let detail = &mut trouble.cause.detail;
            let Some(refused) = bundle.shared.iter().find(|it| detail.starts_with(&format!("{}: ", it.id)))
            else {
                continue;
            };
            // The member's own words are still true, so they stay if it cannot be asked.
            if REFUSALS.iter().any(|it| detail.contains(it))
                && let Ok(rules) = self.lacking_rights(bundle).await
                && !rules.is_empty()
            {
                *detail = format!(
                    "{} is forbidden. Baton's account lacks these rights, which baton plan --role prints as a ClusterRole: {}",
                    refused.id,
                    list(&rules)
                );
            }
        }
    }

    async fn lacking_rights(&self, bundle: &Bundle) -> kube::Result<Vec<PolicyRule>> {
        let (cluster_wide, in_namespace, served) = tokio::try_join!(
            self.rules_in(NO_NAMESPACE),
            self.rules_in(&bundle.namespace),
            self.resources_of(&bundle.shared)
        )?;
        Ok(lacking(bundle, &Account { cluster_wide, in_namespace }, &served))
    }

    async fn rules_in(&self, namespace: &str) -> kube::Result<Vec<PolicyRule>> {
        let spec = SelfSubjectRulesReviewSpec { namespace: Some(namespace.into()) };
        let review = SelfSubjectRulesReview { spec, ..Default::default() };
        let review = deadline(Api::all(self.client.clone()).create(&PostParams::default(), &review)).await?;
        let status = review.status.unwrap_or_default();
        let on_objects = status.resource_rules.into_iter().map(|rule| PolicyRule {
            verbs: rule.verbs,
            api_groups: rule.api_groups,
            resources: rule.resources,
            resource_names: rule.resource_names,
            non_resource_urls: None,
        });
        let on_urls = status.non_resource_rules.into_iter().map(|rule| PolicyRule {
            verbs: rule.verbs,
            non_resource_urls: rule.non_resource_urls,
            ..PolicyRule::default()
        });
        Ok(on_objects.chain(on_urls).collect())
    }
}

fn list(rules: &[PolicyRule]) -> String {
    let mut bytes = 0;
    let mut listed = Vec::from_iter(rules.iter().map(describe).take_while(|rule| {
        bytes += rule.len();
        bytes <= MOST_LISTED_BYTES
    }));
    let rest = rules.len() - listed.len();
    listed.extend((rest > 0).then(|| format!("and {rest} more")));
    listed.join("; ")
}
