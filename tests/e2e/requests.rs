//! Real requests, through Traefik and kube-proxy, and checks on a real Prometheus.

use crate::harness::*;

#[test]
fn in_a_private_network() {
    // So that the proxies have the machine, and keep within the drain.
    let _fleet = Exclusive::take();
    network::run_inside("requests::inside::");
}

mod inside {
    use super::*;
    use crate::harness::frontend::Frontend;
    use crate::harness::network::NETWORK;

    /// Traefik starts its rotation anew at each change in the cluster, so a count of shares runs alone.
    static CHANGES: parking_lot::RwLock<()> = parking_lot::RwLock::new(());

    /// Promise 1, for either provider.
    fn loses_no_request(with_provider: fn(Draft) -> Draft, frontend: fn(&App) -> Frontend) {
        let _changes = CHANGES.read();
        let app = App::new();
        let draft = |name| with_provider(NETWORK.release(&app, name));
        draft("v1").ship();
        let frontend = frontend(&app);
        let tally = frontend.under_load(|_| {
            let v2 = draft("v2").reach("canary");
            v2.reach("staging");
            v2.finish();
            v2.set_aborted(true);
            v2.wait_phase("Aborted");
            draft("v3").reach("canary");
            draft("v4").reach("canary").finish();
        });
        println!("{tally:?}");
        assert_eq!(Vec::from_iter(tally.keys()), ["v1", "v2", "v3", "v4"], "{tally:?}");

        // The same measure does see pods that are stopped without a drain.
        frontend.under_load(|tally| {
            wait_until("a request is lost", || {
                app.member(EARLY).delete_all(Kind::Pod);
                tally().contains_key("lost")
            });
        });
    }

    #[test]
    #[ignore = "run by in_a_private_network"]
    fn traefik_loses_no_request_in_a_rollout_a_retreat_an_abort_or_an_overtaking() {
        loses_no_request(Draft::through_gateway, |app| NETWORK.gateway(app));
    }

    #[test]
    #[ignore = "run by in_a_private_network"]
    fn nor_does_a_cluster_ip_with_the_pods_provider() {
        loses_no_request(|draft| draft, |app| NETWORK.cluster_ip(app, "shop"));
    }

    #[test]
    #[ignore = "run by in_a_private_network"]
    fn nor_does_the_plain_service_beside_a_gateway() {
        loses_no_request(Draft::through_gateway, |app| NETWORK.cluster_ip(app, "shop"));
    }

    #[test]
    #[ignore = "run by in_a_private_network"]
    fn a_weight_of_five_is_five_percent_and_a_header_or_the_preview_reaches_only_the_contender() {
        let app = App::new();
        let draft =
            |name| NETWORK.release(&app, name).through_gateway().replicas(2).strategy("preview", true);
        draft("v1").ship();
        let frontend = NETWORK.gateway(&app);
        let mut dark = step("dark", [100, 50], [100, 0]);
        dark["header"] = json!({"name": "x-canary", "value": "yes"});
        let v2 = draft("v2").steps([dark, step("few", [100, 50], [95, 5])]).reach("dark");
        let only = |release: &str| [(release.to_owned(), 50)].into();
        let (header, preview) = ("X-Canary: yes\r\n", NETWORK.cluster_ip(&app, "shop-preview"));
        wait_until("the header is routed", || {
            frontend.tally(50, header) == only("v2") && preview.tally(50, "") == only("v2")
        });
        assert_eq!(
            (frontend.tally(50, ""), frontend.tally(50, "x-canary: no\r\n")),
            (only("v1"), only("v1"))
        );

        v2.reach("few");
        wait_until("the weights are in use", || frontend.tally(40, "").contains_key("v2"));
        let _alone = CHANGES.write();
        let tally = frontend.tally(2000, "");
        println!("{tally:?}");
        assert!((80..=120).contains(&tally["v2"]) && tally["v1"] + tally["v2"] == 2000, "{tally:?}");
    }

    #[test]
    #[ignore = "run by in_a_private_network"]
    fn prometheus_aborts_a_contender_that_answers_500_and_lets_a_good_one_complete() {
        let _changes = CHANGES.read();
        let app = App::new();
        let rate = |metric| {
            format!("sum(rate({metric}{{namespace={{{{namespace}}}},release=\"{{{{release}}}}\"}}[5s]))")
        };
        let mut canary = step("canary", [100, 50], [80, 20]);
        canary["soak"] = "5s".into();
        canary["checks"] = json!([{"name": "errors", "interval": "1s", "failureLimit": 1,
            "prometheus": {"query": format!("{} / {}", rate("errors_total"), rate("requests_total")), "max": 0.05}}]);
        let draft =
            |name| NETWORK.release(&app, name).through_gateway().replicas(2).strategy("onFailure", "Abort");
        draft("v1").ship();
        let frontend = NETWORK.gateway(&app);
        frontend.under_load(|_| {
            let bad = draft("v2bad").steps([canary.clone()]).target("full").apply();
            bad.wait_report("Aborted", &["check errors failed (1 is above 0.05)"]);
            app.assert_runs(&[EARLY], "v1=2", "v1=2");
            let status = draft("v3").steps([canary]).target("full").apply().wait_phase("Complete");
            assert_eq!(status.0["checks"][0]["name"], "errors");
        });
        assert_eq!(frontend.tally(20, ""), [("v3".into(), 20)].into());
    }
}
