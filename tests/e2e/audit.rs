//! The audit trail on both databases, who it names, and the controller's HTTP API.

use std::path::Path;
use std::process::Command;

use baton::sandbox::{Process, find_or_install, free_port};

use crate::harness::*;

/// `bring_up` makes the database work, for as long as its result is kept.
fn nothing_is_missing_or_doubled<T>(url: &str, bring_up: impl FnOnce() -> T) {
    let fleet = Exclusive::take();
    let app = fleet.app();
    let address = format!("127.0.0.1:{}", free_port().unwrap());
    let start = |more: &[&str]| {
        fleet.start_controller(&[&["--database-url", url, "--listen", &address], more].concat())
    };
    let deployer = Person::with_role(&app, "deployer");
    let bearer = format!("authorization: Bearer {}", deployer.token);
    let ask = || {
        http_get(
            &address,
            &format!("/api/v1/namespaces/{}/applications/shop/history", app.namespace),
            &[&bearer],
        )
    };
    let stored = || {
        serde_json::from_str::<Value>(&ask().1).unwrap_or_default()["items"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    };

    start(&[]);
    let v1 = app.release("v1").ship();
    let v2 = app.release("v2").reach("staging");
    deployer.run("advance shop --to full");
    v2.wait_phase("Complete");
    v1.wait_phase("Superseded");
    assert_eq!(ask().0, 503);
    let mut expected = deployer.json("history shop")["items"].as_array().unwrap().clone();
    v1.delete();
    v1.wait_gone();
    start(&[]);

    let _database = bring_up();
    let key = |row: &Value| (row["release"].to_string(), row["number"].as_u64());
    let mut rows = eventually("the database has caught up", || {
        Some(stored()).filter(|rows| rows.len() > expected.len())
    });
    let all = rows.clone();
    rows.retain(|row| row["event"] != "Deleted");
    [&mut rows, &mut expected].into_iter().for_each(|rows| rows.sort_by_key(key));
    assert_eq!((&rows, all.len()), (&expected, expected.len() + 1));
    assert!(rows.iter().any(|row| row["event"] == "Advanced" && row["user"] == deployer.name));

    start(&[]);
    v2.annotate("uninstall", "false");
    wait_until("the next entry is there", || stored().iter().any(|row| row["event"] == "AllowedUninstall"));
    assert_eq!(stored().len(), all.len() + 1);
    assert_eq!(deployer.json(&format!("history shop --database-url {url}"))["items"], json!(stored()));
    start(&["--history-retention", "1ms"]);
    wait_until("all of it has expired", || ask() == (200, json!({"items": []}).to_string()));
}

#[test]
fn on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let absent = folder.path().join("absent");
    nothing_is_missing_or_doubled(&format!("sqlite:{}/history.db?mode=rwc", absent.display()), || {
        std::fs::create_dir(&absent).unwrap()
    });
}

fn start_postgres(folder: &Path, port: u16) -> Process {
    let [initdb, postgres] = block_on(find_or_install(["initdb", "postgres"], &["postgresql=17"])).unwrap();
    // It refuses to run as root.
    let as_nobody = |program| {
        let mut command = Command::new("unshare");
        command
            .args(["--map-user=65534", "--map-group=65534"])
            .arg(program)
            .arg("-D")
            .arg(folder.join("data"));
        command
    };
    let made = as_nobody(initdb).args(["--username=baton", "--auth=trust", "--no-sync"]).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    sandbox()
        .spawn(
            "postgres",
            as_nobody(postgres).args(["-F", "-h", "127.0.0.1", "-k", "", "-p", &port.to_string()]),
        )
        .unwrap()
}

#[test]
fn on_postgresql() {
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port().unwrap());
    block_on(find_or_install(["initdb", "postgres"], &["postgresql=17"])).unwrap();
    nothing_is_missing_or_doubled(&format!("postgres://baton@127.0.0.1:{port}/postgres"), || {
        start_postgres(folder.path(), port)
    });
}

#[test]
fn nobody_is_named_for_what_another_did_or_where_the_policy_is_off() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    let [first, second] = ["deployer", "emergency"].map(|role| Person::with_role(&app, role));
    let v1 = app.release("v1").reach("staging");
    let users_of = |event: &str| {
        let history = v1.status().0["history"].take();
        Value::from_iter(
            history.as_array().unwrap().iter().filter(|it| it["event"] == event).map(|it| it["user"].clone()),
        )
    };
    first.run("advance shop");
    v1.wait_achieved("canary");
    for step in ["staging", "canary"] {
        second
            .kubectl(&[
                "patch",
                "release",
                "v1",
                "--type=merge",
                "-p",
                &json!({"spec": {"targetStep": step}}).to_string(),
            ])
            .unwrap();
        v1.wait_achieved(step);
    }
    assert_eq!((users_of("Advanced"), users_of("WentBack")), (json!([first.name, null]), json!([null])));
    assert_mentions(&first.run("history shop"), &["(cannot be proved)", &first.name]);
    let forged = second.kubectl(&["annotate", "--overwrite", "release", "v1", "baton.dev/signed={}"]);
    assert_mentions(&forged.unwrap_err(), &["must be your own user name"]);

    let set_policy = |action: &str| {
        kubectl(&[
            "patch",
            "validatingadmissionpolicybinding",
            "baton",
            "--type=merge",
            "-p",
            &json!({"spec": {"validationActions": [action]}}).to_string(),
        ])
    };
    let can_forge = || {
        second
            .kubectl(&[
                "annotate",
                "--overwrite",
                "--dry-run=server",
                "release",
                "v1",
                "baton.dev/signed-by=x",
            ])
            .is_ok()
    };
    set_policy("Audit");
    wait_until("the policy is off", can_forge);
    first.run("abort shop");
    v1.wait_phase("Aborted");
    set_policy("Deny");
    wait_until("the policy is on", || !can_forge());
    assert_eq!(users_of("AskedToAbort"), json!([null]));
}

#[test]
fn the_api_checks_each_caller_and_serves_no_manifest_and_metrics_count_what_happens() {
    let fleet = Exclusive::take();
    let (app, address) = (fleet.app(), format!("127.0.0.1:{}", free_port().unwrap()));
    fleet.start_controller(&["--listen", &address]);
    let bearer = format!("authorization: Bearer {}", Person::with_role(&app, "viewer").token);
    app.release("v1").with(config_map("marked", "a-marker")).ship();
    app.break_pods(&BOTH, "v1", Fault::CrashAtOnce);
    let v2 = app.release("v2").apply();
    v2.wait_phase("IncumbentUnhealthy");
    v2.force();
    v2.wait_achieved("staging");

    let deep = (0..130).fold(json!(1), |inner, _| json!([inner]));
    app.release("deep")
        .set("spec/application", "deep")
        .set("spec/manifests/0/deep", deep)
        .kubectl_apply(&[])
        .unwrap();
    let own = format!("/api/v1/namespaces/{}/releases", app.namespace);
    for (path, header, expected) in [
        (own.clone(), "x: y", 401),
        (own.clone(), "authorization: Bearer wrong", 401),
        ("/api/v1/releases".into(), &bearer, 403),
        ("/api/v1/namespaces/other/releases/v1".into(), &bearer, 403),
        ("/api/v1/namespaces/other/applications/shop/history".into(), &bearer, 403),
        (format!("{own}/..%2F..%2Fsecrets"), &bearer, 400),
        (format!("{own}/v9"), &bearer, 404),
        (format!("{own}/v1"), &bearer, 200),
        (own.clone(), &bearer, 200),
    ] {
        let (status, body) = http_get(&address, &path, &[header]);
        assert_eq!(status, expected, "{path}: {body}");
        assert!(!body.contains("a-marker") && body.contains("Degraded") == (status == 200), "{path}: {body}");
    }
    let metrics = http_get(&address, "/metrics", &[]).1;
    assert_mentions(
        &metrics,
        &[
            "baton_leader 1\n",
            "baton_releases{phase=\"Degraded\"} 1\n",
            "baton_unhealthy_incumbents 1\n",
            "baton_forces_total 1\n",
            "baton_step_duration_seconds_bucket{le=\"1800\"} 2\n",
            "baton_queue_depth{queue=\"applications\"}",
            "baton_member_reachable{cluster=\"member-2\"} 1\n",
        ],
    );
    assert!(!metrics.contains(&app.namespace));
}
