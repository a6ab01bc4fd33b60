//! What a chart can ask about the cluster.

use std::collections::BTreeSet;

/// What Kubernetes 1.33, the oldest that Baton supports, serves by default.
const BUILT_IN: [(&str, &str); 21] = [
    (
        "v1",
        "Binding ComponentStatus ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume \
         PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount",
    ),
    (
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding \
         ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
    ("apiregistration.k8s.io/v1", "APIService"),
    ("apps/v1", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet"),
    ("authentication.k8s.io/v1", "SelfSubjectReview TokenReview"),
    (
        "authorization.k8s.io/v1",
        "LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview",
    ),
    ("autoscaling/v1", "HorizontalPodAutoscaler"),
    ("autoscaling/v2", "HorizontalPodAutoscaler"),
    ("batch/v1", "CronJob Job"),
    ("certificates.k8s.io/v1", "CertificateSigningRequest"),
    ("coordination.k8s.io/v1", "Lease"),
    ("discovery.k8s.io/v1", "EndpointSlice"),
    ("events.k8s.io/v1", "Event"),
    ("flowcontrol.apiserver.k8s.io/v1", "FlowSchema PriorityLevelConfiguration"),
    ("networking.k8s.io/v1", "IPAddress Ingress IngressClass NetworkPolicy ServiceCIDR"),
    ("node.k8s.io/v1", "RuntimeClass"),
    ("policy/v1", "PodDisruptionBudget"),
    ("rbac.authorization.k8s.io/v1", "ClusterRole ClusterRoleBinding Role RoleBinding"),
    ("scheduling.k8s.io/v1", "PriorityClass"),
    ("storage.k8s.io/v1", "CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment"),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Capabilities {
    pub version: String,
    /// As in `apps/v1` and `apps/v1/Deployment`.
    pub apis: BTreeSet<String>,
}

impl Capabilities {
    /// Those of the oldest Kubernetes that Baton supports, and `more`.
    pub fn assumed(more: &[String]) -> Self {
        let built_in = BUILT_IN.iter().flat_map(|(api, kinds)| {
            kinds.split(' ').map(move |kind| format!("{api}/{kind}")).chain([api.to_string()])
        });
        Self { version: "v1.33.0".into(), apis: built_in.chain(more.iter().cloned()).collect() }
    }

    /// One render serves every cluster, so it may count only on what they all have.
    pub fn shared_with(self, other: Self) -> Self {
        let number =
            |it: &String| Vec::from_iter(it.split(['v', '.', '-', '+']).map(|part| part.parse::<u32>().ok()));
        Self {
            apis: &self.apis & &other.apis,
            version: std::cmp::min_by_key(self.version, other.version, number),
        }
    }

    /// Says whether any was new.
    pub(super) fn add(&mut self, apis: Vec<String>) -> bool {
        let before = self.apis.len();
        self.apis.extend(apis);
        self.apis.len() > before
    }

    /// Each entry as its `apiVersion`, and its kind if it has one.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.apis.iter().map(|api| match api.rsplit_once('/') {
            Some((version, kind)) if version == "v1" || version.contains('/') => (version, Some(kind)),
            _ => (api.as_str(), None),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fleet_has_its_oldest_version_and_the_apis_that_all_serve() {
        let of = |version: &str, apis: &[&str]| Capabilities {
            version: version.into(),
            apis: apis.iter().map(|it| it.to_string()).collect(),
        };
        let (old, new) = (of("v1.33.9-eks-1", &["v1", "a/v1"]), of("v1.33.10", &["v1", "b/v1"]));
        assert_eq!(new.shared_with(old), of("v1.33.9-eks-1", &["v1"]));
    }
}
