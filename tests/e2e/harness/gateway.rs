//! The Gateway API's kinds, and a stand-in for a gateway's controller that only answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{App, Cluster, Kind, fleet, name_of, wait_until};

/// Without schemas, which neither Baton nor Traefik needs.
pub fn install_kinds(member: &str) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let (_turn, cluster) = (ONE_AT_A_TIME.lock(), fleet::cluster(member));
    for kind in [
        "GatewayClass",
        "Gateway",
        "GRPCRoute",
        "TLSRoute",
        "BackendTLSPolicy",
        "ReferenceGrant",
        "HTTPRoute",
    ] {
        let plural = format!("{kind}s").to_lowercase().replace("sss", "sses").replace("cys", "cies");
        let name = format!("{plural}.gateway.networking.k8s.io");
        let schema =
            json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions = ["v1", "v1beta1"].map(|it| json!({"name": it, "served": true, "storage": it == "v1", "schema": schema, "subresources": {"status": {}}}));
        if cluster.find(Kind::CustomResourceDefinition, &name).is_none() {
            cluster.create(Kind::CustomResourceDefinition, json!({
                "metadata": {"name": name, "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"}},
                "spec": {"group": "gateway.networking.k8s.io", "names": {"kind": kind, "plural": plural}, "versions": versions,
                    "scope": if kind == "GatewayClass" { "Cluster" } else { "Namespaced" }},
            }));
        }
    }
    wait_until("routes are served", || cluster.try_list(Kind::HTTPRoute).is_ok());
}

#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    Accept,
    /// With no generation, and again whenever the status is not as it wrote it.
    AcceptAsLinkerd,
    /// With no `port`, and with the `sectionName` of the only listener.
    AcceptAsNginx,
    Reject,
    Nothing,
}

/// Answers for the parents of one application's routes in one member.
pub struct Parents {
    answer: Arc<Mutex<Answer>>,
    has_ended: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Parents {
    pub fn of(app: &App, member: &str) -> Self {
        install_kinds(member);
        let (answer, has_ended) = (Arc::new(Mutex::new(Answer::Accept)), Arc::new(AtomicBool::new(false)));
        let (cluster, own_answer, own_end) = (app.member(member), answer.clone(), has_ended.clone());
        let thread = thread::spawn(move || {
            while !own_end.load(Ordering::Relaxed) {
                [Kind::HTTPRoute, Kind::GRPCRoute]
                    .into_iter()
                    .for_each(|kind| respond(&cluster, kind, *own_answer.lock()));
                thread::sleep(Duration::from_millis(200));
            }
        });
        Self { answer, has_ended, thread: Some(thread) }
    }

    pub fn answer(&self, answer: Answer) {
        *self.answer.lock() = answer;
    }
}

impl Drop for Parents {
    fn drop(&mut self) {
        self.has_ended.store(true, Ordering::Relaxed);
        self.thread.take().map(JoinHandle::join);
    }
}

fn respond(cluster: &Cluster, kind: Kind, answer: Answer) {
    for route in cluster.try_list(kind).unwrap_or_default().iter().filter(|_| answer != Answer::Nothing) {
        let (status, reason) =
            if answer == Answer::Reject { ("False", "NotAllowedByListeners") } else { ("True", "Accepted") };
        let mut condition = json!({"type": "Accepted", "status": status, "reason": reason});
        if answer != Answer::AcceptAsLinkerd {
            condition["observedGeneration"] = route["metadata"]["generation"].clone();
        }
        let reference = |it: &Value| match answer {
            Answer::AcceptAsLinkerd => {
                json!({"group": "core", "kind": "Service", "namespace": cluster.namespace, "name": it["name"], "port": it["port"]})
            }
            Answer::AcceptAsNginx => {
                json!({"kind": "Gateway", "namespace": it["namespace"], "name": it["name"], "sectionName": "http"})
            }
            _ => it.clone(),
        };
        let parents = route["spec"]["parentRefs"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["name"] != "typo")
            .map(|it| json!({"parentRef": reference(it), "conditions": [condition]}));
        let status = json!({"parents": parents.collect::<Value>()});
        if route["status"] != status {
            let _ = cluster.call(
                Method::PATCH,
                kind,
                &format!("{}/status", name_of(route)),
                &json!({"status": status}),
            );
        }
    }
}

/// The backends of a route's rule, as in `shop-v1=95 shop-v2=5`.
pub fn backends(route: &Value, rule: usize) -> String {
    let backends = route["spec"]["rules"][rule]["backendRefs"].as_array().into_iter().flatten();
    let words =
        backends.map(|it| format!("{}={}", it["name"].as_str().unwrap(), it["weight"]).replace("=null", ""));
    Vec::from_iter(words).join(" ")
}
