//! A RolloutBudget paces rollouts.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, WatchEvent};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;

use crate::harness::*;

/// A budget over one test's namespaces, which has the first one's name.
struct Budget(String);

impl Budget {
    fn over(apps: &[&App], mut spec: Value) -> Self {
        let name = apps[0].namespace.clone();
        for app in apps {
            hub().patch(Kind::Namespace, &app.namespace, json!({"metadata": {"labels": {"budget": name}}}));
        }
        spec["namespaceSelector"] = json!({"matchLabels": {"budget": name}});
        hub().create(Kind::RolloutBudget, json!({"metadata": {"name": name}, "spec": spec}));
        let budget = Self(name);
        budget.wait_for(json!({"observedGeneration": 1}));
        budget
    }

    #[track_caller]
    fn wait_for(&self, fields: Value) -> Value {
        eventually(&format!("the budget has {fields}"), || {
            let status = hub().get(Kind::RolloutBudget, &self.0)["status"].take();
            fields.as_object().unwrap().iter().all(|(field, value)| status[field] == *value).then_some(status)
        })
    }
}

impl Drop for Budget {
    fn drop(&mut self) {
        hub().delete(Kind::RolloutBudget, &self.0);
    }
}

/// A Release of its own application, named by its first letter.
fn draft(app: &App, name: &str) -> Draft {
    app.release(name)
        .replicas(1)
        .set("spec/application", &name[..1])
        .set("spec/manifests/1/metadata/name", &name[..1])
}

/// Takes a slot and keeps it, until its pods are fixed.
fn slot_holder(app: &App, name: &str) -> Release {
    app.break_pods(&[LATE], name, Fault::NeverReady);
    let release = draft(app, name).steps([]).apply();
    release.wait_phase("Progressing");
    release
}

/// Every version of every Release's status from now on, as its name and phase.
fn record_phases(app: &App) -> Arc<Mutex<Vec<(String, String)>>> {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("baton.dev", "v1alpha1", "Release"));
    let api =
        Api::<DynamicObject>::namespaced_with(member(baton::sandbox::HUB).client(), &app.namespace, &kind);
    let version = block_on(api.list(&Default::default())).unwrap().metadata.resource_version.unwrap();
    let phases = Arc::<Mutex<Vec<_>>>::default();
    let sink = phases.clone();
    std::thread::spawn(move || {
        block_on(async {
            let mut events = api.watch(&Default::default(), &version).await.unwrap().boxed();
            while let Ok(Some(event)) = events.try_next().await {
                if let WatchEvent::Modified(release) = event {
                    let phase = release.data["status"]["phase"].as_str().unwrap_or_default();
                    sink.lock().push((release.name_any(), phase.to_owned()));
                }
            }
        });
    });
    phases
}

#[test]
fn forty_applications_that_share_a_secret_move_five_at_a_time_with_one_release_each_across_a_restart() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    app.hub().create(Kind::Secret, secret("token", "YQ=="));
    let early = json!({"selector": {"matchLabels": {"wave": "early"}}});
    for index in 0..40 {
        let name = format!("app{index:02}");
        let template = app.release("v1").replicas(1).steps([]).placement(early.clone());
        let template = template.set("spec/manifests/1/metadata/name", &*name).with_config(
            Kind::Secret,
            "token",
            json!({}),
        );
        app.hub().create(
            Kind::Application,
            json!({"metadata": {"name": name}, "spec": template.into_application()}),
        );
    }
    let complete = |suffix: &str| {
        let releases = app.hub().list(Kind::Release);
        releases
            .iter()
            .filter(|it| name_of(it).ends_with(suffix) && it["status"]["phase"] == "Complete")
            .count()
    };
    let wait_for = |suffix, counts: &[usize]| {
        counts
            .iter()
            .for_each(|count| wait_until(&format!("{count} are complete"), || complete(suffix) >= *count));
    };
    wait_for("-1", &[20, 40]);

    let budget = Budget::over(&[&app], json!({"maxConcurrent": 5}));
    let phases = record_phases(&app);
    app.hub().patch(Kind::Secret, "token", json!({"data": {"key": "Yg=="}}));
    wait_for("-2", &[10]);
    fleet.start_controller(&[]);
    wait_for("-2", &[20, 30, 40]);
    budget.wait_for(json!({"moving": 0, "queued": 0}));
    assert_eq!(app.hub().names(Kind::Release).len(), 80);
    assert_eq!(app.config_of(EARLY, "app39-2-web").1, "Yg==");

    let (mut latest, mut most, mut queued_writes) = (BTreeMap::new(), 0, BTreeMap::<_, u32>::new());
    for (name, phase) in phases.lock().iter() {
        latest.insert(name.clone(), phase.clone());
        most = most.max(latest.values().filter(|phase| *phase == "Progressing").count());
        *queued_writes.entry(name.clone()).or_default() += u32::from(phase == "Queued");
    }
    assert_eq!(latest.values().filter(|phase| *phase == "Complete").count(), 40, "the watch saw it all");
    assert_eq!(most, 5);
    // Its status once, and then the records that start it.
    assert!(matches!(queued_writes.values().max(), Some(1..=3)), "{queued_writes:?}");
}

#[test]
fn a_start_and_an_advance_queue_and_a_retreat_an_abort_and_a_force_do_not() {
    let app = App::new();
    let budget = Budget::over(&[&app], json!({"maxConcurrent": 1}));
    draft(&app, "a1").ship();
    let a2 = draft(&app, "a2").reach("canary");
    let slot_holder = slot_holder(&app, "b1");

    a2.reach("staging");
    a2.target("full");
    assert_eq!(a2.wait_report("Queued", &[&budget.0, "force-continue"]).achieved(), Some("staging"));
    let c1 = draft(&app, "c1").steps([]).apply();
    assert!(c1.wait_phase("Queued").is("Reconciling"));
    assert_mentions(
        &budget.wait_for(json!({"moving": 1, "queued": 2})).to_string(),
        &[&format!("{}/b", app.namespace)],
    );
    assert_eq!(app.pods(LATE, "c1"), [""; 0]);

    a2.set_aborted(true);
    a2.wait_phase("Aborted");
    a2.set_aborted(false);
    a2.wait_phase("Queued");
    c1.force();
    c1.wait_phase("Complete");

    app.fix_pods(&[LATE], "b1");
    [slot_holder, a2].iter().for_each(|release| _ = release.wait_phase("Complete"));
}

#[test]
fn a_queued_release_keeps_the_config_that_it_was_applied_with_and_a_later_one_replaces_it() {
    let app = App::new();
    let budget = Budget::over(&[&app], json!({"maxConcurrent": 1}));
    slot_holder(&app, "b1");
    app.hub().create(Kind::ConfigMap, config_map("settings", "then"));
    let queue = |name| {
        let release = draft(&app, name).with_config(Kind::ConfigMap, "settings", json!({})).steps([]).apply();
        release.wait_phase("Queued");
        release
    };
    let (a1, a2) = (queue("a1"), queue("a2"));
    a1.wait_phase("Superseded");
    app.hub().patch(Kind::ConfigMap, "settings", json!({"data": {"key": "later"}}));
    drop(budget);
    a2.wait_phase("Complete");
    assert_eq!(app.config_of(LATE, "a2-web").1, "then");
}

#[test]
fn the_queue_halts_at_max_failures_says_why_and_lets_corrected_releases_through() {
    let app = App::new();
    let budget = Budget::over(&[&app], json!({"maxConcurrent": 1, "maxFailures": 2}));
    ["a1", "b1"].iter().for_each(|name| app.break_pods(&[LATE], name, Fault::CrashAtOnce));
    draft(&app, "a1").apply().wait_phase("ContenderUnhealthy");
    draft(&app, "b1").strategy("onFailure", "Abort").apply().wait_phase("Aborted");
    let c1 = draft(&app, "c1").steps([]).apply();
    c1.wait_report("Queued", &["has halted", "failing"]);
    let status = budget.wait_for(json!({"halted": true, "failing": 2, "moving": 0, "queued": 1}));
    assert_mentions(&status.to_string(), &[&format!("{0}/a, {0}/b", app.namespace)]);

    draft(&app, "a2").ship();
    c1.wait_phase("Complete");
}

#[test]
fn namespaces_take_turns_and_one_outside_the_selector_does_not_wait() {
    let app = App::new();
    let (other, outside) = (app.neighbour(), app.neighbour());
    let _budget = Budget::over(&[&app, &other], json!({"maxConcurrent": 1}));
    slot_holder(&app, "a1");
    let earlier = draft(&app, "b1").steps([]).apply();
    earlier.wait_phase("Queued");
    other.break_pods(&[LATE], "c1", Fault::NeverReady);
    let later = draft(&other, "c1").steps([]).apply();
    later.wait_phase("Queued");
    draft(&outside, "d1").ship();

    app.fix_pods(&[LATE], "a1");
    later.wait_phase("Progressing");
    assert_eq!(earlier.status().phase(), "Queued");
}

#[test]
fn min_interval_holds_the_next_start_and_a_restart_does_not_forget_it() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    let budget = Budget::over(&[&app], json!({"maxConcurrent": 5, "minInterval": "1h"}));
    draft(&app, "a1").ship();
    let b1 = draft(&app, "b1").steps([]).apply();
    assert!(budget.wait_for(json!({"moving": 0, "queued": 1}))["lastStart"].is_string());
    let idle = fleet.start_idle_controller();
    assert_eq!(b1.status().phase(), "Queued");
    drop(idle);
    fleet.start_controller(&[]);
    hub().patch(Kind::RolloutBudget, &budget.0, json!({"spec": {"minInterval": "3s"}}));
    b1.wait_phase("Complete");
}

#[test]
fn a_queued_release_gives_way_to_a_change_that_is_settling_and_waits_if_its_template_is_aborted() {
    let app = App::new();
    let set = |value: &str| app.hub().patch(Kind::ConfigMap, "settings", json!({"data": {"key": value}}));
    let settle = |time: &str| app.hub().patch(Kind::Application, "shop", json!({"spec": {"settle": time}}));
    app.hub().create(Kind::ConfigMap, config_map("settings", "a"));
    let spec = app
        .release("v1")
        .with_config(Kind::ConfigMap, "settings", json!({}))
        .target("canary")
        .into_application();
    app.hub().create(Kind::Application, json!({"metadata": {"name": "shop"}, "spec": spec}));
    let first = app.stamped("shop-1");
    first.wait_achieved("canary");
    let _budget = Budget::over(&[&app], json!({"maxConcurrent": 1}));
    let slot_holder = slot_holder(&app, "b1");
    set("b");
    let second = app.stamped("shop-2");
    second.wait_phase("Queued");
    first.set_aborted(true);
    wait_until("its target step is lowered", || second.object()["spec"]["targetStep"].is_null());

    settle("1h");
    set("c");
    wait_until("the change is seen", || {
        app.hub().get(Kind::Application, "shop")["status"]["phase"] == "Pending"
    });
    app.fix_pods(&[LATE], "b1");
    slot_holder.wait_phase("Complete");
    remains("the outdated one does not start", || second.status().phase() == "Queued");
    settle("0s");
    assert_eq!(app.stamped("shop-3").wait_phase("WaitingForCommand").achieved(), Some("staging"));
    second.wait_phase("Superseded");
}
