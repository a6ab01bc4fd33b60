//! The hub is restored from a backup, or from nothing.

use crate::harness::*;

/// The application's objects on the hub, as a backup tool saves them.
#[derive(Default)]
struct Backup {
    objects: Vec<(Kind, Value)>,
    bundles: Vec<Value>,
}

fn bundles() -> Vec<Value> {
    let mut secrets = hub().list(Kind::Secret);
    secrets.retain(|secret| !BOTH.contains(&name_of(secret)));
    secrets
}

/// A restored object is a new one, with a new UID, and so with no owner.
fn without_identity(object: &Value) -> Value {
    let mut object = object.clone();
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.retain(|key, _| ["name", "labels", "annotations", "finalizers"].contains(&key.as_str()));
    object
}

impl Backup {
    fn take(app: &App) -> Self {
        let kinds = [Kind::Release].into_iter().chain(Kind::TARGETS);
        let objects =
            kinds.flat_map(|kind| app.hub().list(kind).into_iter().map(move |object| (kind, object)));
        Self { objects: objects.collect(), bundles: bundles() }
    }

    fn without_statuses(mut self) -> Self {
        self.objects.iter_mut().for_each(|(_, object)| _ = object.as_object_mut().unwrap().remove("status"));
        self
    }

    fn restore(&self, fleet: &Exclusive, app: &App) {
        fleet.stop_controller();
        app.purge_hub().unwrap();
        bundles().iter().for_each(|bundle| hub().delete(Kind::Secret, name_of(bundle)));

        for bundle in &self.bundles {
            hub().create(Kind::Secret, without_identity(bundle));
        }
        for (kind, object) in &self.objects {
            app.hub().create(*kind, without_identity(object));
            if let Some(status) = object.get("status") {
                app.hub().patch(*kind, &format!("{}/status", name_of(object)), json!({"status": status}));
            }
        }
        fleet.start_controller(&[]);
    }
}

#[test]
fn an_empty_hub_wipes_nothing_and_the_next_release_takes_what_serves_as_its_incumbent() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    app.ship_v1(4);
    app.release("v2").ship();
    app.forbid("v1");
    Backup::default().restore(&fleet, &app);
    remains("v2 serves", || app.runs(&BOTH, "v2=4", "v2=4"));

    let v3 = app.release("v3").reach("canary");
    assert_eq!(v3.status().incumbent(), Some("v2"));
    app.assert_runs(&BOTH, "v2=2 v3=2", "v2=2 v3=2");
    v3.finish();
    app.assert_runs(&BOTH, "v3=4", "v3=4");
}

#[test]
fn an_old_backup_downgrades_nothing_and_says_so_and_the_next_release_rolls_normally() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    let v1 = app.ship_v1(4);
    let backup = Backup::take(&app);
    app.release("v2").ship();
    app.forbid("v1");
    backup.restore(&fleet, &app);
    v1.wait_report("Blocked", &["later than the hub knows"]);
    remains("v2 serves", || app.runs(&BOTH, "v2=4", "v2=4"));

    let v3 = app.release("v3").reach("canary");
    app.assert_runs(&BOTH, "v2=2 v3=2", "v2=2 v3=2");
    v3.finish();
    app.assert_runs(&BOTH, "v3=4", "v3=4");
}

#[test]
fn a_backup_without_statuses_resumes_with_the_same_roles_and_the_same_pods() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    let v1 = app.ship_v1(4);
    app.release("v2").ship();
    let v3 = app.release("v3").reach("canary");
    app.forbid("v1");
    let serving = BOTH.map(|member| app.serving_pods(member));

    Backup::take(&app).without_statuses().restore(&fleet, &app);
    assert_eq!(v3.wait_achieved("canary").incumbent(), Some("v2"));
    v1.wait_phase("Superseded");
    assert_eq!(BOTH.map(|member| app.serving_pods(member)), serving);
    v3.finish();
}
