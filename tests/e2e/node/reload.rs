//! Config with no restart, for a real program that watches its file: Traefik.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::mpsc::{self, TryRecvError};
use std::thread;
use std::time::Duration;

use crate::harness::node::{self, on_a_real_node};
use crate::harness::*;

const TRAEFIK: &str = "traefik:local";

/// Traefik answers each request itself, with the greeting in a header.
fn release(shop: &Cluster, name: &str, greeting: &str) -> Draft {
    let routes = json!({"http": {
        "routers": {"all": {"rule": "PathPrefix(`/`)", "service": "ping@internal", "middlewares": ["greet"]}},
        "middlewares": {"greet": {"headers": {"customResponseHeaders": {"Greeting": greeting}}}},
    }});
    shop.patch(Kind::ConfigMap, "routes", json!({"data": {"routes.yaml": routes.to_string()}}));
    let flags = [
        "--global.checkNewVersion=false",
        "--global.sendAnonymousUsage=false",
        "--entryPoints.web.address=:8080",
        "--ping.manualRouting=true",
        "--providers.file.directory=/config",
        "--providers.providersThrottleDuration=100ms",
    ];
    let pod = json!({
        "containers": [{
            "name": "main", "image": TRAEFIK, "args": flags,
            "readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1},
            "volumeMounts": [{"name": "config", "mountPath": "/config"}],
        }],
        "volumes": [{"name": "config", "configMap": {"name": "routes"}}],
    });
    node::release(shop, name)
        .strategy("mode", "Incremental")
        .set("spec/config", json!([{"kind": "ConfigMap", "name": "routes", "mode": "Reload"}]))
        .set("spec/manifests/0/spec/template/spec", pod)
}

fn greeting(address: SocketAddr) -> String {
    let reply = node::get(address, "/");
    let greeting =
        reply.as_ref().and_then(|(head, _)| head.lines().find_map(|it| it.strip_prefix("Greeting: ")));
    greeting.unwrap_or("lost").into()
}

/// Waits until that many pods say `bonjour` and the others `hello`, each as its label tells. Gives the former.
#[track_caller]
fn wait_for_new_config(shop: &Cluster, count: usize) -> Vec<String> {
    eventually(&format!("{count} of 4 pods serve the new config"), || {
        let (mut old, mut new) = (0, Vec::new());
        for pod in shop.list(Kind::Pod) {
            let label = pod["metadata"]["labels"]["baton.dev/config-release"].as_str()?;
            match (label, &*greeting(node::pod_address(&pod)?)) {
                ("v1", "hello") => old += 1,
                ("v2", "bonjour") => new.push(name_of(&pod).to_owned()),
                _ => return None,
            }
        }
        (new.len() == count && old + count == 4).then_some(new)
    })
}

/// Each pod's container, and how often it has restarted.
fn containers(shop: &Cluster) -> Vec<Value> {
    let statuses = shop.list(Kind::Pod).into_iter().map(|mut it| it["status"]["containerStatuses"][0].take());
    statuses.map(|it| json!([it["containerID"], it["restartCount"]])).collect()
}

/// Counts the replies to the requests that it sends for as long as `work` runs.
fn greetings_during(address: SocketAddr, work: impl FnOnce()) -> BTreeMap<String, u32> {
    let (working, is_done) = mpsc::channel::<()>();
    let client = thread::spawn(move || {
        let mut replies = BTreeMap::new();
        while is_done.try_recv() == Err(TryRecvError::Empty) {
            *replies.entry(greeting(address)).or_default() += 1;
            thread::sleep(Duration::from_millis(10));
        }
        replies
    });
    work();
    drop(working);
    client.join().unwrap()
}

#[test]
#[ignore = "needs root: make test-node"]
fn one_named_pod_then_half_then_all_serve_new_config_with_no_restart_and_no_lost_request() {
    // Nothing can be installed on the node.
    let [traefik, ..] = network::programs();
    on_a_real_node(|node| {
        node.import_program(TRAEFIK, &traefik);
        let shop = node.create_namespace("shop");
        shop.create(Kind::ConfigMap, json!({"metadata": {"name": "routes"}}));
        release(&shop, "v1", "hello").ship();
        let service = node::service_address(&shop, "shop");
        wait_until("the Service answers", || greeting(service) == "hello");
        let (before, named) = (containers(&shop), shop.names(Kind::Pod).remove(2));

        let replies = greetings_during(service, || {
            let steps = [
                step("staging", [100, 1], [100, 0]),
                step("half", [50, 50], [50, 50]),
                step("all", [0, 100], [0, 100]),
            ];
            let v2 = release(&shop, "v2", "bonjour").steps(steps).reach("staging");
            wait_for_new_config(&shop, 0);
            v2.annotate("canary-pods", named.as_str());
            assert_eq!(wait_for_new_config(&shop, 1), [named.as_str()]);
            v2.reach("half");
            assert!(wait_for_new_config(&shop, 2).contains(&named));
            v2.reach("all");
            wait_for_new_config(&shop, 4);
            v2.set_aborted(true);
            v2.wait_phase("Aborted");
            wait_for_new_config(&shop, 0);

            v2.set_aborted(false);
            v2.finish();
            wait_for_new_config(&shop, 4);
        });
        println!("the Service's replies: {replies:?}");
        assert_eq!(Vec::from_iter(replies.keys()), ["bonjour", "hello"]);
        assert_eq!(containers(&shop), before);

        // Completion gave the template the new config too.
        shop.delete(Kind::Pod, &named);
        wait_until("the pod is gone", || shop.find(Kind::Pod, &named).is_none());
        wait_for_new_config(&shop, 4);
    });
}
