//! Today's controller on the fleet that the released one left behind, in `tests/fixtures/ff787c6/`.

mod fixtures;

use std::collections::BTreeSet;

use baton::sandbox::HUB;
use jiff::SignedDuration;

use crate::harness::gateway::backends;
use crate::harness::released::{Fixture, Released};
use crate::harness::*;

const SOAK: SignedDuration = SignedDuration::from_secs(40);
/// The pinned Secret's value in `shop-1` and in `shop-2`, as base64.
const SECRETS: [&str; 2] = ["b2xk", "bmV3"];
const PASSWORD: &str = "\
apiVersion: v1
kind: Secret
metadata: {name: login}
data:
  key: {{ randAlphaNum 20 | b64enc }}
";

/// A rollout that the released controller left at its step `canary`.
struct Rollout {
    namespace: &'static str,
    /// How the names of the incumbent's pods begin.
    incumbent: &'static str,
    contender: &'static str,
    members: &'static [&'static str],
}

const ROLLOUTS: [Rollout; 6] = [
    Rollout { namespace: "soaking", incumbent: "v1", contender: "v2", members: &[EARLY] },
    Rollout { namespace: "forced", incumbent: "v1", contender: "v2", members: &BOTH },
    Rollout { namespace: "pinned", incumbent: "shop-1", contender: "shop-2", members: &[EARLY] },
    Rollout { namespace: "chart", incumbent: "shop-1", contender: "shop-2", members: &[EARLY] },
    Rollout { namespace: "adopted", incumbent: "web", contender: "v1", members: &[EARLY] },
    Rollout { namespace: "routed", incumbent: "v1", contender: "v2", members: &[EARLY] },
];

impl Rollout {
    fn release(&self, fleet: &Released) -> Release {
        fleet.app(self.namespace).stamped(self.contender)
    }

    /// Waits until two pods of that side serve, and no other pod is left.
    fn wait_only(&self, fleet: &Released, side: &str) {
        let app = fleet.app(self.namespace);
        wait_until(&format!("only {side} runs in {}", self.namespace), || {
            self.members.iter().all(|member| {
                let pods = BTreeSet::from_iter(app.member(member).names(Kind::Pod));
                pods.len() == 2
                    && pods.iter().all(|it| it.starts_with(side))
                    && pods == app.serving_pods(member)
            })
        });
    }
}

#[test]
fn an_upgrade_changes_nothing_and_each_rollout_can_then_finish() {
    let fleet = upgrade();
    // The rest of the soak is the time that the controller has to do something wrong.
    fleet.app("soaking").stamped("v2").wait_phase("WaitingForCommand");
    assert!(soaked(&gate_of(&fleet.app("soaking").stamped("v2").object())) >= SOAK);
    for (namespace, fixture) in &fleet.fixtures {
        assert_same_pods(fleet.app(namespace), fixture);
        assert_same_releases(fleet.app(namespace), fixture);
    }
    assert_same_password(&fleet);
    assert_eq!(weights(&fleet), "shop-v1=95 shop-v2=5");
    assert_history_is_whole(&fleet);

    ROLLOUTS.iter().for_each(|rollout| rollout.release(&fleet).target("full"));
    for rollout in &ROLLOUTS {
        rollout.release(&fleet).wait_phase("Complete");
        rollout.wait_only(&fleet, rollout.contender);
    }
    assert_eq!(fleet.app("pinned").config_of(EARLY, "shop-2-web").1, SECRETS[1]);
    assert_eq!(weights(&fleet), "shop-v2=100");
    assert_same_password(&fleet);
    let pinned = fleet.app("pinned");
    let spec = json!({"application": "shop", "bundleOf": "shop-1", "placement": pinned.stamped("shop-1").object()["spec"]["placement"],
        "strategy": {"drain": "1s", "steps": [step("full", [0, 100], [0, 100])]}});
    pinned.hub().create(Kind::Release, json!({"metadata": {"name": "back"}, "spec": spec}));
    pinned.stamped("back").wait_phase("Complete");
    assert_eq!(pinned.config_of(EARLY, "back-web").1, SECRETS[0]);

    // A new render makes up another password, in place of which the released bundle's must be kept.
    let repository = Repository::of(&Chart::create().with("templates/login.yaml", PASSWORD), &["1.0.0"]);
    let template = json!({"chart": {"repository": repository.url}, "values": {"image": {"tag": "v3"}}});
    fleet.app("chart").hub().patch(Kind::Application, "shop", json!({"spec": {"template": template}}));
    fleet.app("chart").stamped("shop-3").finish();
    assert_same_password(&fleet);
    assert_history_is_whole(&fleet);
    assert!(is_invalid_and_not_installed(fleet.app("invalid")));
}

#[test]
fn after_an_upgrade_each_rollout_can_abort() {
    let fleet = upgrade();
    fleet.app("forced").fix_pods(&[LATE], "v1");
    ROLLOUTS.iter().for_each(|rollout| rollout.release(&fleet).set_aborted(true));
    for rollout in &ROLLOUTS {
        rollout.release(&fleet).wait_phase("Aborted");
        rollout.wait_only(&fleet, rollout.incumbent);
    }
    assert_eq!(fleet.app("pinned").config_of(EARLY, "shop-1-web").1, SECRETS[0]);
    assert_eq!(weights(&fleet), "shop-v1=100");
    let handed_back = fleet.app("adopted").member(EARLY).get(Kind::Service, "shop");
    assert_eq!(handed_back["spec"]["selector"], json!({"app": "web"}));
    assert_same_password(&fleet);
    assert_same_pods(fleet.app("settled"), &fleet.fixtures["settled"]);
    assert_history_is_whole(&fleet);
    assert!(is_invalid_and_not_installed(fleet.app("invalid")));
}

/// A version that accepts more finds an old `Invalid` status on a spec that it would install.
#[test]
fn a_release_that_was_invalid_never_starts_because_of_an_upgrade() {
    let fleet = Released::restore_files(&[("invalid", "invalid-now-accepted")]);
    let app = fleet.app("invalid");
    let spec = app.stamped("v1").object()["spec"].take();
    fleet.start_controller();

    // The same spec in a new Release shows that it is accepted, and that the controller has had time.
    let neighbour = app.neighbour();
    neighbour.release("v1").set("spec", spec).apply().wait_phase("Complete");
    remains("the old Release is Invalid, with nothing installed", || is_invalid_and_not_installed(app));
}

/// Restores the fleet, and gives it once today's controller has taken up the soak.
fn upgrade() -> Released {
    let fleet = Released::restore();
    for rollout in &ROLLOUTS {
        fleet.app(rollout.namespace).require_endpoints(rollout.members, 2);
    }
    fleet.app("settled").require_endpoints(&[EARLY], 2);
    let soaking = fleet.app("soaking").stamped("v2");
    let before = gate_of(&soaking.object());
    assert!((SOAK / 2..SOAK * 3 / 4).contains(&soaked(&before)), "the soak is not half done: {before}");

    fleet.start_controller();
    wait_until("the soak goes on", || {
        let now = gate_of(&soaking.object());
        assert_eq!(now["began"], before["began"], "the soak began again");
        assert!(soaked(&now) >= soaked(&before), "the soak lost time: {now}");
        soaked(&now) > soaked(&before)
    });
    fleet
}

fn assert_same_pods(app: &App, fixture: &Fixture) {
    for member in BOTH {
        let mut pods = app.member(member).list(Kind::Pod);
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        let before = identities(fixture.of_kind(member, Kind::Pod));
        assert_eq!(identities(&pods), before, "the pods of {} in {member}", app.namespace);
    }
}

fn assert_same_releases(app: &App, fixture: &Fixture) {
    let before = identities(fixture.of_kind(HUB, Kind::Release));
    assert_eq!(identities(&app.hub().list(Kind::Release)), before, "the Releases of {}", app.namespace);
    for stored in fixture.of_kind(HUB, Kind::Release) {
        let (release, name) =
            (app.stamped(name_of(stored)), format!("{}/{}", app.namespace, name_of(stored)));
        let phase = stored["status"]["phase"].as_str().unwrap();
        // A soak is written down as it goes, and this one has ended.
        let was_soaking = phase == "Soaking";
        let status = release.wait_phase(if was_soaking { "WaitingForCommand" } else { phase });
        assert_eq!(status.is("Forced"), Status(stored["status"].clone()).is("Forced"), "the force of {name}");

        let (before, now) = (record_of(stored), record_of(&release.object()));
        for field in ["/release", "/state", "/step", "/achieved", "/sites", "/gate/began"] {
            assert_eq!(now.pointer(field), before.pointer(field), "{field} in the record of {name}");
        }
        let rise = |field: &str| {
            now[field].as_i64().unwrap_or_default() - before[field].as_i64().unwrap_or_default()
        };
        let is_kept =
            (0..=1).contains(&rise("epoch")) && (was_soaking || (0..=1).contains(&rise("revision")));
        assert!(is_kept, "the record of {name} was rewritten more than once:\n{before}\n{now}");
    }
}

fn assert_same_password(fleet: &Released) {
    let stored = fleet.fixtures["chart"].of_kind(EARLY, Kind::Secret).find(|it| name_of(it) == "login");
    assert_eq!(fleet.app("chart").value_of(EARLY, Kind::Secret, "login"), stored.unwrap()["data"]["key"]);
}

/// The database has the released entries, then those of the statuses that are new, and each of them once.
fn assert_history_is_whole(fleet: &Released) {
    for (namespace, fixture) in &fleet.fixtures {
        let key =
            |row: &Value| (row["release"].as_str().unwrap().to_owned(), row["number"].as_u64().unwrap());
        let mut expected = BTreeSet::from_iter(fixture.history.iter().map(key));
        expected.extend(history(namespace, &[]).iter().map(key));
        let rows = eventually(&format!("the database has all the history of {namespace}"), || {
            let rows = history(namespace, &["--database-url", &fleet.database_url()]);
            expected.is_subset(&rows.iter().map(key).collect()).then_some(rows)
        });
        assert_eq!(BTreeSet::from_iter(rows.iter().map(key)).len(), rows.len(), "doubled entries: {rows:?}");
        for (row, stored) in rows.iter().zip(&fixture.history) {
            // A later version may add fields.
            let is_same = stored.as_object().unwrap().iter().all(|(field, value)| row[field] == *value);
            assert!(is_same, "an entry of {namespace} changed:\n{stored}\n{row}");
        }
    }
}

fn history(namespace: &str, flags: &[&str]) -> Vec<Value> {
    let mut command = std::process::Command::new(baton());
    command.args(["-n", namespace, "history", "shop", "-o", "json"]).args(flags);
    let output = command.env_clear().env("KUBECONFIG", sandbox().kubeconfig()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_value(serde_json::from_slice::<Value>(&output.stdout).unwrap()["items"].take()).unwrap()
}

/// Baton makes a member's namespace before anything in it.
fn is_invalid_and_not_installed(app: &App) -> bool {
    app.stamped("v1").status().phase() == "Invalid"
        && BOTH.iter().all(|member| app.member(member).find(Kind::Namespace, &app.namespace).is_none())
}

fn weights(fleet: &Released) -> String {
    backends(&fleet.app("routed").member(EARLY).get(Kind::HTTPRoute, "shop"), 0)
}

/// The name and the UID of each.
fn identities<'a>(objects: impl IntoIterator<Item = &'a Value>) -> BTreeSet<String> {
    objects.into_iter().map(|it| format!("{} {}", name_of(it), it["metadata"]["uid"])).collect()
}

/// Null for a Release that has none.
fn record_of(release: &Value) -> Value {
    let text = release["metadata"]["annotations"]["baton.dev/record"].as_str();
    text.map(|text| serde_json::from_str(text).unwrap()).unwrap_or_default()
}

fn gate_of(release: &Value) -> Value {
    record_of(release)["gate"].take()
}

fn soaked(gate: &Value) -> SignedDuration {
    serde_json::from_value(gate["soaked"].clone()).unwrap_or_default()
}
