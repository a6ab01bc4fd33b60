//! An `Invalid` Release may recover across a restart, and never starts because of an upgrade.

use crate::harness::*;

fn stored(object: &Value, key: &str) -> Value {
    let text = object["metadata"]["annotations"][format!("baton.dev/{key}")].as_str();
    text.map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
}

fn refusal(release: &Release) -> Value {
    stored(&release.object(), "invalid")
}

fn set_mode(app: &App, mode: &str) {
    let annotations = json!({"baton.dev/config-mode": mode});
    app.hub().patch(Kind::ConfigMap, "settings", json!({"metadata": {"annotations": annotations}}));
}

#[test]
fn only_the_build_that_refused_a_release_lets_it_recover() {
    let fleet = Exclusive::take();
    // Who refused it, and whether today's controller finds the fault gone when it starts.
    let cases = [("same", true), ("older", true), ("unknown", true), ("older", false), ("unknown", false)];
    let refused = cases.map(|_| {
        let app = fleet.app();
        app.hub().create(Kind::ConfigMap, config_map("settings", "a"));
        set_mode(&app, "Hot");
        let v1 = app.release("v1").with_config(Kind::ConfigMap, "settings", json!({})).steps([]).apply();
        v1.wait_report("Invalid", &["neither Pinned nor Live"]);
        (app, v1)
    });
    let own = refusal(&refused[0].1)["build"].take();

    fleet.stop_controller();
    for ((app, v1), (build, is_gone)) in refused.iter().zip(cases) {
        let mut stored = refusal(v1);
        stored["build"] = if build == "same" { own.clone() } else { build.into() };
        v1.annotate("invalid", (build != "unknown").then(|| stored.to_string()));
        set_mode(app, if is_gone { "Pinned" } else { "Hot" });
    }
    fleet.start_controller(&[]);

    for ((app, v1), (build, is_gone)) in refused.iter().zip(cases) {
        if is_gone && build != "same" {
            v1.wait_report("Invalid", &["before Baton was upgraded", "neither Pinned nor Live"]);
            continue;
        }
        wait_until("this build has judged it", || is_gone || refusal(v1)["build"] == own);
        set_mode(app, "Pinned");
        v1.wait_phase("Complete");
        assert_eq!(refusal(v1), Value::Null);
    }
    let idle = fleet.start_idle_controller();
    for (app, v1) in &refused[1..3] {
        assert_eq!(
            (v1.status().phase(), app.member(EARLY).find(Kind::Namespace, &app.namespace)),
            ("Invalid", None)
        );
    }

    // Its record then keeps an earlier Baton from starting it too.
    drop(idle);
    fleet.start_controller(&[]);
    let (app, v1) = &refused[1];
    app.release("v2").ship();
    v1.wait_phase("Superseded");
}

#[test]
fn an_application_makes_no_release_because_a_new_build_can_read_its_config() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    app.hub().create(Kind::ConfigMap, config_map("settings", "a"));
    let mut mistyped = step("canary", [100, 50], [50, 50]);
    mistyped["checks"] = json!([{"name": "x", "prometheus": {"query": "{{relase}}", "max": 1}}]);
    let draft = app.release("v1").with_config(Kind::ConfigMap, "settings", json!({})).steps([mistyped]);
    app.hub()
        .create(Kind::Application, json!({"metadata": {"name": "shop"}, "spec": draft.into_application()}));
    let first = app.stamped("shop-1");
    first.wait_phase("Invalid");
    wait_until("the Application has its stamp", || {
        !stored(&app.hub().get(Kind::Application, "shop"), "stamp").is_null()
    });

    // As a build leaves them that could not read the template, and so knew no config.
    fleet.stop_controller();
    for (kind, name) in [(Kind::Application, "shop"), (Kind::Release, "shop-1")] {
        let stamp = stored(&app.hub().get(kind, name), "stamp");
        let digest = stamp["inputs"]["config"].as_str().or(stamp["config"].as_str()).unwrap();
        let annotations =
            json!({"baton.dev/stamp": stamp.to_string().replace(digest, ""), "baton.dev/invalid": null});
        app.hub().patch(kind, name, json!({"metadata": {"annotations": annotations}}));
    }
    fleet.start_controller(&[]);

    wait_until("this build has judged it", || !refusal(&first).is_null());
    remains("there is one Release", || app.hub().names(Kind::Release) == ["shop-1"]);
    first.delete();
    app.stamped("shop-2").wait_phase("Invalid");
}
