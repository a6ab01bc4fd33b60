//! What one difference means to the pods that run, and to their clients.

use serde_json::Value;

use super::Timing::{self, AfterPods, First, WithTraffic};
use super::Verdict;
use super::differences::Difference;
use crate::model::ObjectId;

/// Charts change these with each version, and nothing selects by them.
const DESCRIPTIVE_LABELS: [&str; 5] =
    ["app.kubernetes.io/managed-by", "app.kubernetes.io/version", "chart", "helm.sh/chart", "heritage"];
const BOOKKEEPING_PREFIXES: [&str; 5] =
    ["argocd.argoproj.io/", "baton.dev/", "helm.sh/", "kubectl.kubernetes.io/", "meta.helm.sh/"];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Service,
    /// An Ingress, a route, a webhook or an APIService.
    Route,
    /// A shared workload, or a budget for its pods.
    Workload,
    Account,
    Rbac,
    NetworkPolicy,
    Claim,
    Config,
    Definition,
    Unknown,
}

fn kind_of(id: &ObjectId) -> Kind {
    match (id.group.as_str(), id.kind.as_str()) {
        ("", "Service") => Kind::Service,
        ("", "ServiceAccount") => Kind::Account,
        ("", "PersistentVolumeClaim") => Kind::Claim,
        ("", "ConfigMap" | "Secret") => Kind::Config,
        ("apps" | "batch" | "policy" | "autoscaling", _) => Kind::Workload,
        ("rbac.authorization.k8s.io", _) => Kind::Rbac,
        ("networking.k8s.io", "NetworkPolicy") => Kind::NetworkPolicy,
        ("apiextensions.k8s.io", _) => Kind::Definition,
        ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Kind::Route,
        (_, kind) if kind.ends_with("Route") || matches!(kind, "Ingress" | "VirtualService") => Kind::Route,
        _ => Kind::Unknown,
    }
}

pub fn is_unknown(id: &ObjectId) -> bool {
    kind_of(id) == Kind::Unknown
}

pub fn judge(id: &ObjectId, difference: &Difference) -> Verdict {
    let kind = kind_of(id);
    let known = match difference.path {
        ["apiVersion" | "status", ..] => Some(First),
        ["metadata", rest @ ..] => of_metadata(id, rest, difference),
        path => of_content(kind, path, difference),
    };
    let field = || Vec::from_iter(difference.path.iter().take(3).map(|it| format!("{it:.63}"))).join(".");
    Verdict {
        timing: known.unwrap_or(if matches!(kind, Kind::Service | Kind::Route) {
            WithTraffic
        } else {
            AfterPods
        }),
        unjudged: known.is_none().then(field),
    }
}

fn of_metadata(id: &ObjectId, path: &[&str], difference: &Difference) -> Option<Timing> {
    use Kind::*;
    let is_harmless = match (kind_of(id), path) {
        (_, ["labels", key]) if DESCRIPTIVE_LABELS.contains(key) => true,
        (_, ["annotations", key]) if BOOKKEEPING_PREFIXES.iter().any(|it| key.starts_with(it)) => true,
        // Other roles are aggregated, monitors find Services, and admission treats a namespace, by its labels.
        (Rbac, ["labels", ..]) if id.kind == "ClusterRole" => difference.is_addition(),
        (Service | Route, ["labels", ..]) if !difference.is_addition() => return Some(WithTraffic),
        (Unknown, ["labels", ..]) => difference.is_addition() && id.kind != "Namespace",
        (Account | Claim, ["annotations", ..]) => difference.is_addition(),
        (Service | Route | Unknown, ["annotations", ..]) => false,
        _ => true,
    };
    is_harmless.then_some(First)
}

fn of_content(kind: Kind, path: &[&str], difference: &Difference) -> Option<Timing> {
    let first_if = |only_adds: bool, otherwise| Some(if only_adds { First } else { otherwise });
    let is_addition = difference.is_addition();
    match (kind, path) {
        (Kind::Service, ["spec", field @ ..]) => first_if(opens_service(field, difference), WithTraffic),
        (Kind::Route | Kind::Workload, _) => Some(WithTraffic),
        (Kind::Account, ["automountServiceAccountToken"]) => first_if(*difference.new != false, AfterPods),
        (Kind::Account, ["imagePullSecrets" | "secrets"]) | (Kind::Rbac, ["rules" | "subjects"]) => {
            first_if(is_addition, AfterPods)
        }
        // A member refuses what would hurt here, such as another storage class, and that had better be known early.
        (Kind::Rbac, ["roleRef", ..]) => Some(First),
        (Kind::Claim, ["spec", field, ..]) if *field != "volumeAttributesClassName" => Some(First),
        (Kind::NetworkPolicy, _) => {
            first_if(is_addition && matches!(path, ["spec", "ingress" | "egress"]), AfterPods)
        }
        (Kind::Config, ["data" | "binaryData" | "stringData", ..]) if is_addition => Some(First),
        (Kind::Definition, _) => extends_definition(path, difference).then_some(First),
        _ => None,
    }
}

/// Whether every client that reached the Service still does, in the same way.
fn opens_service(field: &[&str], difference: &Difference) -> bool {
    let reach = |kind: &Value| ["ClusterIP", "NodePort", "LoadBalancer"].iter().position(|it| kind == it);
    match field {
        ["ports", _] | ["externalIPs"] => difference.is_addition(),
        ["type"] => reach(difference.old).zip(reach(difference.new)).is_some_and(|(old, new)| old < new),
        // The first range shuts out everyone else.
        ["loadBalancerSourceRanges"] => {
            difference.new.is_string() || (difference.old.is_array() && difference.new.is_null())
        }
        _ => false,
    }
}

fn extends_definition(path: &[&str], difference: &Difference) -> bool {
    match path {
        [.., "description"] if difference.old.is_string() || difference.new.is_string() => true,
        [.., "additionalPrinterColumns" | "shortNames" | "categories"] => true,
        ["spec", "versions"] => difference.is_addition() && difference.new["storage"] != true,
        [.., "properties", _] => difference.is_addition(),
        [.., "enum"] => difference.is_addition() && !difference.new.is_array(),
        _ => false,
    }
}
