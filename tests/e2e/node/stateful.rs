//! A StatefulSet whose pods write to real volumes.

use crate::harness::node::{self, BUSYBOX, on_a_real_node};
use crate::harness::*;

/// Each pod adds its release's name to a file on its volume, and serves that file.
fn release(shop: &Cluster, name: &str, then: &str) -> Draft {
    let program = format!("trap 'exit 0' TERM; echo {name} >> /data/starts; {then}");
    let mut set = deployment("web", BUSYBOX, 2);
    set["kind"] = "StatefulSet".into();
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}]);
    set["spec"]["template"]["spec"]["containers"][0] = json!({
        "name": "main", "image": BUSYBOX, "args": ["sh", "-c", program],
        "readinessProbe": {"httpGet": {"path": "/starts", "port": 8080}, "periodSeconds": 1},
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    });
    node::release(shop, name)
        .strategy("mode", "Incremental")
        .set("spec/manifests/0", set)
        .with(budget("web", json!({"app": "web"})))
}

/// The releases that have started on each pod's volume, in order.
#[track_caller]
fn starts(shop: &Cluster) -> [String; 2] {
    ["web-0", "web-1"].map(|pod| {
        let (_, file) = eventually(&format!("{pod} answers"), || {
            node::get(node::pod_address(&shop.find(Kind::Pod, pod)?)?, "/starts")
        });
        file.trim().replace('\n', " ")
    })
}

#[test]
#[ignore = "needs root: make test-node"]
fn a_stateful_set_keeps_its_data_through_a_rollout_a_broken_revision_and_their_aborts() {
    const SERVE: &str = "busybox httpd -f -p 8080 -h /data & wait";
    const HANG: &str = "busybox sleep 1d & wait";
    on_a_real_node(|node| {
        let shop = node.create_namespace("shop");
        ["first", "second"].iter().for_each(|name| node.add_volume(name, &format!("/var/lib/{name}")));
        release(&shop, "v1", SERVE).ship();
        assert_eq!(starts(&shop), ["v1", "v1"]);

        let v2 = release(&shop, "v2", SERVE).reach("canary");
        assert_eq!(starts(&shop), ["v1", "v1 v2"]);
        v2.set_aborted(true);
        v2.wait_phase("Aborted");
        assert_eq!(starts(&shop), ["v1", "v1 v2 v1"]);
        v2.set_aborted(false);
        v2.finish();
        assert_eq!(starts(&shop), ["v1 v2", "v1 v2 v1 v2"]);

        // Kubernetes alone would wait for ever for this pod to be Ready.
        let v3 = release(&shop, "v3", HANG).strategy("progressDeadline", "10s").target("full").apply();
        v3.wait_report("ContenderUnhealthy", &["Readiness probe failed"]);
        v3.set_aborted(true);
        v3.wait_phase("Aborted");
        assert_eq!(starts(&shop), ["v1 v2", "v1 v2 v1 v2 v3 v2"]);
    });
}
