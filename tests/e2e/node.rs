//! Real containers on a real kubelet, with the controller in a pod. `make test-node` runs these, as root.

mod reload;
mod stand_in;
mod stateful;

use std::collections::BTreeSet;
use std::fs;

use crate::harness::node::{self, BUSYBOX, HISTORY, on_a_real_node};
use crate::harness::*;

/// Serves its config over HTTP, for as long as the database that its config names exists.
const SHOP: &str = r#"
    trap 'exit 0' TERM
    database=/databases/$(busybox cat /config/database)
    [ -e $database ] && busybox httpd -p 8080 -h /config
    while [ -e $database ]; do busybox sleep 0.5; done
    exit 3
"#;
const DATABASES: &str = "/run/databases";

fn shop_pod() -> Value {
    json!({
        "containers": [{
            "name": "main", "image": BUSYBOX, "args": ["sh", "-c", SHOP],
            "readinessProbe": {"httpGet": {"path": "/greeting", "port": 8080}, "periodSeconds": 1},
            "volumeMounts": [{"name": "config", "mountPath": "/config"}, {"name": "databases", "mountPath": "/databases"}],
        }],
        "volumes": [{"name": "config", "configMap": {"name": "settings"}}, {"name": "databases", "hostPath": {"path": DATABASES}}],
    })
}

/// The different replies to some requests at the ClusterIP of `shop`. The first failure ends them, as `lost`.
fn greetings(namespace: &Cluster) -> BTreeSet<String> {
    let address = node::service_address(namespace, "shop");
    let mut replies = BTreeSet::new();
    for _ in 0..20 {
        replies.insert(node::get(address, "/greeting").map_or("lost".into(), |(_, body)| body));
        if replies.contains("lost") {
            break;
        }
    }
    replies
}

fn set<const N: usize>(replies: [&str; N]) -> BTreeSet<String> {
    replies.map(String::from).into()
}

/// Moves to a step, and gives the different replies on the way there.
fn greetings_until(namespace: &Cluster, release: &Release, step: &str) -> BTreeSet<String> {
    release.target(step);
    let mut replies = BTreeSet::new();
    wait_until(&format!("{step} is achieved"), || {
        replies.extend(greetings(namespace));
        release.status().achieved() == Some(step)
    });
    replies
}

#[test]
#[ignore = "needs root: make test-node"]
fn an_application_goes_through_a_config_only_release_a_crash_loop_and_a_force() {
    on_a_real_node(|node| {
        let shop = node.create_namespace("shop");
        ["old", "new"].iter().for_each(|name| fs::create_dir_all(format!("{DATABASES}/{name}")).unwrap());
        let settings = json!({"greeting": "hello", "database": "old"});
        shop.create(Kind::ConfigMap, json!({"metadata": {"name": "settings"}, "data": settings}));
        let template = node::release(&shop, "shop")
            .replicas(2)
            .strategy("drain", "3s")
            .set("spec/config", json!([{"kind": "ConfigMap", "name": "settings"}]))
            .set("spec/manifests/0/spec/template/spec", shop_pod());
        shop.create(
            Kind::Application,
            json!({"metadata": {"name": "shop"}, "spec": template.into_application()}),
        );
        node::stamped(&shop, "shop-1").finish();
        wait_until("the first release answers", || greetings(&shop) == set(["hello"]));

        // Config alone. Pods of the incumbent that start after the edit still mount the old one.
        shop.patch(Kind::ConfigMap, "settings", json!({"data": {"greeting": "bonjour"}}));
        let second = node::stamped(&shop, "shop-2");
        assert_eq!(greetings_until(&shop, &second, "staging"), set(["hello"]));
        node.delete_pods("shop", "baton.dev/release=shop-1");
        wait_until("the new pods answer as the old did", || greetings(&shop) == set(["hello"]));
        let mut on_the_way = greetings_until(&shop, &second, "canary");
        wait_until("both sides answer", || greetings(&shop) == set(["hello", "bonjour"]));
        on_the_way.extend(greetings_until(&shop, &second, "full"));
        assert_eq!(on_the_way, set(["hello", "bonjour"]), "no request is lost");
        second.wait_phase("Complete");
        assert_eq!(greetings(&shop), set(["bonjour"]));

        // The incumbent loses its database, and the kubelet restarts it in vain.
        fs::remove_dir(format!("{DATABASES}/old")).unwrap();
        wait_until("the kubelet backs off from both pods", || {
            let pods = shop.list(Kind::Pod);
            pods.iter().filter(|pod| pod["status"].to_string().contains("CrashLoopBackOff")).count() == 2
        });
        let cause = "CrashLoopBackOff (exit code 3)";
        second.wait_report("Degraded", &["0 of 2", cause]);

        shop.patch(Kind::ConfigMap, "settings", json!({"data": {"greeting": "hola", "database": "new"}}));
        let fix = node::stamped(&shop, "shop-3");
        fix.target("full");
        let blame = [
            "Incumbent shop-2 is unhealthy in local",
            cause,
            "Contender shop-3 is healthy",
            "force-continue",
        ];
        let held = fix.wait_report("IncumbentUnhealthy", &blame);
        assert!(held.is("Stalled") && held.achieved().is_none());
        remains("the fix is held, and gets no request", || {
            fix.status().phase() == "IncumbentUnhealthy" && greetings(&shop) == set(["lost"])
        });

        node.baton(&["-n", "shop", "force", "shop", "--reason", "the old database is gone", "--yes"]);
        assert!(fix.wait_phase("Complete").is("Ready"));
        assert_eq!(greetings(&shop), set(["hola"]));
        wait_until("only the fix has pods", || {
            shop.names(Kind::Pod).iter().all(|pod| pod.starts_with("shop-3"))
        });
        let database = format!("--database-url=sqlite:{HISTORY}/history.db?mode=ro");
        wait_until("the force is in the history on the controller's volume", || {
            node.baton(&["-n", "shop", "history", "shop", &database]).contains("the old database is gone")
        });
    });
}

#[test]
#[ignore = "needs root: make test-node"]
fn helm_renders_a_chart_in_the_controllers_read_only_pod() {
    on_a_real_node(|node| {
        let shop = node.create_namespace("shop");
        fs::create_dir_all(format!("{DATABASES}/main")).unwrap();
        let mut web = deployment("web", BUSYBOX, 1);
        web["spec"]["template"]["spec"] = shop_pod();
        let mut settings = config_map("settings", "");
        settings["data"] = json!({"greeting": "{{ .Values.greeting }}", "database": "main"});
        let (repository, _server) = node.serve_chart(&[web, settings, service("shop", "web")]);
        node::release(&shop, "v1").chart(&repository, "~1.0", json!({"greeting": "ahoj"})).ship();
        wait_until("the chart's pod answers", || greetings(&shop) == set(["ahoj"]));
    });
}
