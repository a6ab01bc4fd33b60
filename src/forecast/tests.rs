use baton_api::keys;
use baton_api::{HistoryEntry, Phase};
use baton_core::model::stored;
use baton_core::plan::history::Commands;
use jiff::Timestamp;
use serde_json::{Value, from_value, json};

use super::health::Health;
use super::*;
use crate::view::{Detail, set_target};

const SICK: &str = "Unhealthy in eu: it crashes.";

/// An application's Releases, each as `name Phase word...`, parted by `; `. Baton has answered them all.
///
/// The steps are `staging`, `canary` and `full`. Each Release's incumbent is the last one before it that completed.
pub fn releases(text: &str) -> Vec<Release> {
    let mut incumbent = None;
    let release = |(words, sequence): (&str, i64)| {
        let words = Vec::from_iter(words.split(' '));
        let (name, phase): (_, Phase) = (words[0], from_value(json!(words[1])).unwrap());
        let has = |word: &str| words.contains(&word);
        let value = |key: &str| words.iter().find_map(|it| it.strip_prefix(key)?.strip_prefix('='));
        let index = |key| value(key).map_or(0, |it| it.parse::<usize>().unwrap());
        let state = match phase {
            Phase::Complete | Phase::Degraded | Phase::Superseded if !has("overtaken") => State::Completed,
            Phase::Aborted => State::Aborted,
            Phase::Aborting => State::Aborting,
            _ => State::Rolling,
        };
        let own = ReleaseRef { label: name.into(), sequence, bundle: String::new() };
        let clusters = json!({
            "eu": {"placed": true, "incumbent": incumbent},
            "us": {"placed": !has("moved"), "left": has("moved"), "incumbent": incumbent},
        });
        let scale = json!({"everywhere": has("scaled").then_some(200), "clusters": {}});
        let record = Record {
            state,
            step: index("at"),
            incremental: has("incremental"),
            retired: has("overtaken"),
            clusters: from_value(clusters).unwrap(),
            scale: from_value(scale).unwrap(),
            ..Record::new("", own.clone())
        };
        if state == State::Completed {
            incumbent = Some(own);
        }

        let step = |name: &str, pods: u32, weight: u32| {
            json!({
                "name": name,
                "capacity": {"incumbent": pods, "contender": 100},
                "traffic": {"incumbent": 100 - weight, "contender": weight},
                "soak": (value("soak") == Some(name)).then_some("1h"),
                "clusters": (value("wave") == Some(name)).then(|| json!({})),
            })
        };
        let annotations =
            [(keys::FORCE, has("forced")), (keys::SUSPEND, has("suspended")), (keys::STAMP, true)];
        let annotations = annotations.into_iter().filter(|it| it.1).map(|it| (it.0, "it's down"));
        let overrides = value("overrides").map(|it| (keys::OVERRIDE_BLOCK, it));
        let conditions = ["Healthy", "IncumbentHealthy"].into_iter().filter_map(|kind| {
            let message = if value(kind)? == "False" { SICK } else { "" };
            Some(json!({"type": kind, "status": value(kind), "reason": "Why", "message": message, "lastTransitionTime": Timestamp::UNIX_EPOCH}))
        });
        let mut release: Release = from_value(json!({
            "metadata": {
                "name": name, "namespace": "ns", "uid": name, "generation": 1, "creationTimestamp": at(100 * sequence),
                "annotations": Value::from_iter(annotations.chain(overrides)),
            },
            "spec": {
                "application": "shop", "targetStep": index("to"), "bundleOf": value("of"),
                "follow": has("follow").then(|| json!({"join": ["asia"]})),
                "aborted": has("aborted") || (record.is_undoing() && !has("retried")),
                "placement": has("moved").then(|| json!({"regions": [{"name": "eu"}]})),
                "strategy": {"steps": [step("staging", 100, 0), step("canary", 50, 50), step("full", 0, 100)]},
            },
            "status": {
                "phase": phase, "observedGeneration": 1, "conditions": Vec::from_iter(conditions),
                "message": if has("dark") { "Nothing is serving in eu.1. So it stands." } else { "So it stands." },
                "record": (!has("unstarted")).then(|| stored::write(&record)),
            },
        }))
        .unwrap();
        let commands = json!(Commands::of(&release)).to_string();
        release.status.as_mut().unwrap().observed_commands = Some(commands);
        release
    };
    text.split("; ").filter(|it| !it.is_empty()).zip(1..).map(release).collect()
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// `blocked; ` before the Releases adds a RolloutBlock.
pub fn situation(text: &str) -> Situation {
    let block = Block { id: "ns/freeze".into(), message: "Not now.".into(), end: None };
    let blocks = Vec::from_iter(text.starts_with("blocked; ").then_some(block));
    Situation { releases: releases(text.trim_start_matches("blocked; ")), blocks, has_every_block: true }
}

/// A phrase that starts with `!` must be absent, and one that ends with `$` must end the text.
#[track_caller]
fn assert_says(text: &Announcement, phrases: &[&str], case: &str) {
    let text = text.lines("").join("\n") + "$";
    for phrase in phrases {
        let holds = phrase.strip_prefix('!').map_or(text.contains(phrase), |absent| !text.contains(absent));
        assert!(holds, "{case}: {phrase:?} in:\n{text}");
    }
}

/// What is said of a command that Baton has yet to answer. `look` changes nothing, so it stands for an answer.
fn outcome(text: &str, command: &str) -> Announcement {
    let (situation, (verb, name)) = (situation(text), command.split_once(' ').unwrap());
    let mut release = situation.releases.iter().find(|it| it.name_any() == name).unwrap().clone();
    let mut set = |key: &str| _ = release.annotations_mut().insert(key.into(), "it's down".into());
    match verb {
        "force" => set(keys::FORCE),
        "finish" => {
            [keys::FORCE, keys::SKIP_GATES].into_iter().for_each(set);
            set_target(&mut release, 2);
        }
        "advance" => set_target(&mut release, 1),
        "back" => set_target(&mut release, 0),
        "abort" | "retry" => release.spec.aborted = Some(verb == "abort"),
        _ => assert_eq!(verb, "look"),
    }
    situation.with(&release).outcome(&release)
}

#[test]
fn a_command_announces_only_the_moves_that_follow() {
    let finish = r"baton -n ns force v2 --reason='it'\''s down' --finish$";
    let pass = "baton -n ns override v2 ns/freeze$";
    let outage = "v1 Degraded; v2 IncumbentUnhealthy IncumbentHealthy=False dark";
    let with = |more: &str| format!("{outage} {more}");
    for (text, command, phrases) in [
        (
            outage,
            "force v2",
            &["staging, and waits", "gets no traffic", "Nothing is serving in eu.1 until", finish][..],
        ),
        (outage, "finish v2", &["last step, full", "!no traffic", "wait release/v2$"]),
        (&with("to=1"), "force v2", &["canary, and waits", "!no traffic"]),
        (
            &with("to=2 soak=staging"),
            "force v2",
            &["gate of staging", "At step staging, v2 gets no traffic", finish],
        ),
        (&with("soak=staging"), "finish v2", &["!gate", "!no traffic"]),
        (&with("to=1 wave=canary"), "force v2", &["only in the clusters of its waves", finish]),
        (
            &format!("blocked; {outage}"),
            "finish v2",
            &["no further than step staging", "Nothing is serving", pass],
        ),
        (&format!("blocked; {}", with("overrides=ns/freeze")), "finish v2", &["last step", "!RolloutBlock"]),
        (
            "v1 Degraded; v2 IncumbentUnhealthy IncumbentHealthy=False",
            "force v2",
            &["v1, which is unhealthy", "!Nothing is", finish],
        ),
        (
            "v1 Degraded Healthy=False; v2 Queued unstarted",
            "force v2",
            &["!Queued", "v1, which is unhealthy", finish],
        ),
        (
            "v1 Degraded; v2 ContenderUnhealthy Healthy=False IncumbentHealthy=False",
            "force v2",
            &["It is ContenderUnhealthy", "!goes to", "!--finish"],
        ),
        (
            "v1 Complete; v2 ContenderUnhealthy Healthy=True",
            "force v2",
            &["It is ContenderUnhealthy", "!goes to"],
        ),
        ("v1 Complete; v2 ContenderUnhealthy Healthy=True", "finish v2", &["last step"]),
        ("v1 Complete; v2 ClusterUnreachable", "finish v2", &["It is ClusterUnreachable", "!goes to"]),
        (
            "v1 Complete; v2 WaitingForCommand",
            "advance v2",
            &["canary, and waits", "not confirmed", "wait release/v2$"],
        ),
        ("v1 Complete; v2 Progressing at=1 to=1", "look v2", &["canary, and waits", "!not confirmed"]),
        ("v1 Complete; v2 Queued to=1", "look v2", &["It is Queued", "!goes to"]),
        (
            "blocked; v1 Complete; v2 WaitingForCommand",
            "advance v2",
            &["no further than step staging", "!goes to", pass],
        ),
        ("v1 Complete suspended; v2 WaitingForCommand", "advance v2", &["!goes to", "resume v1$"]),
        ("blocked; v1 Complete; v2 Blocked at=1 to=2", "back v2", &["goes to step staging", "!Block"]),
        ("v1 Complete; v2 Aborted to=1", "retry v2", &["canary, and waits"]),
        (
            "blocked; v1 Complete; v2 Aborted",
            "retry v2",
            &["It does not start", "ns/freeze: Not now.", "!goes to", pass],
        ),
        ("v1 Complete; v2 Aborting retried", "look v2", &["It has not started", "!goes to"]),
        (
            "v1 Superseded; v2 Complete aborted; v3 Progressing",
            "retry v2",
            &["Its rollout is complete.", "!goes to"],
        ),
        ("blocked; v1 Complete; v2 Blocked", "abort v2", &["Everything returns to v1", "!Block"]),
        (
            "v1 Complete; v2 WaitingForCommand suspended",
            "abort v2",
            &["Nothing moves", "!returns", "To resume: baton -n ns resume"],
        ),
        ("v1 Progressing", "abort v1", &["goes to zero"]),
        ("v1 Progressing; v2 Queued unstarted", "abort v2", &["had not started", "status v1$"]),
        (
            "v1 Superseded; v2 Complete; v3 Soaking",
            "abort v2",
            &["Nothing moves yet", "!returns", "To go back to v1: baton -n ns abort v3$"],
        ),
        ("v1 Superseded; v2 Complete; v3 Aborting", "abort v2", &["once v3 is Aborted", "!returns"]),
        ("v1 Superseded; v2 Complete; v3 Aborted", "abort v2", &["Everything returns to v1"]),
        ("v1 Superseded; v2 Complete aborted; v3 Soaking", "abort v3", &["v2 is aborted too", "then to v1"]),
    ] {
        assert_says(&outcome(text, command), phrases, &format!("{command} with {text}"));
    }
}

#[test]
fn a_status_offers_only_commands_that_change_something() {
    for (text, name, verbs) in [
        ("v1 Degraded; v2 IncumbentUnhealthy IncumbentHealthy=False dark", "v2", &["force", "force"][..]),
        ("v1 Degraded; v2 Progressing IncumbentHealthy=False dark forced to=2", "v2", &["wait"]),
        (
            "v1 Degraded; v2 Soaking IncumbentHealthy=False dark forced to=2 soak=staging",
            "v2",
            &["wait", "force"],
        ),
        ("v1 Superseded; v2 Degraded; v3 Progressing", "v2", &[]),
    ] {
        let mut release = releases(text).into_iter().find(|it| it.name_any() == name).unwrap();
        release.status.as_mut().unwrap().incumbent = Some("v1".into());
        let next = Detail::of(&release, None, None).next;
        assert_eq!(Vec::from_iter(next.iter().map(|it| it.verb)), verbs, "{text}");
    }
}

#[test]
fn an_incumbent_is_called_healthy_only_when_it_is_seen_to_be() {
    for (words, phrases, asks) in [
        ("IncumbentHealthy=True", &["nothing wrong with v1"][..], false),
        ("IncumbentHealthy=False", &["Incumbent v1: Unhealthy in eu"], true),
        ("IncumbentHealthy=Unknown", &["v1 is unknown (Why)", "!nothing wrong"], false),
        ("IncumbentHealthy=True at=2", &["unknown", "!nothing wrong"], false),
        ("unstarted", &["The incumbent is v1", "unknown", "!nothing wrong"], false),
    ] {
        let situation = situation(&format!("v1 Complete; v2 Progressing {words}"));
        let v2 = &situation.releases[1];
        assert_says(&situation.incumbent_health(v2), phrases, words);
        assert_eq!(situation.before_abort(v2).unwrap().asks, asks, "{words}");
    }
}

/// Each entry is `second event[:detail] health`, where the health is `+`, `-` or `?`. v2 is created at second 200.
fn with_histories(v1: &str, v2: &str) -> Situation {
    let mut situation = situation("v1 Superseded; v2 Complete at=2");
    for (index, entries) in [v1, v2].into_iter().enumerate() {
        let entry = |words: &str| -> HistoryEntry {
            let [second, event, health] = *Vec::from_iter(words.split(' ')) else { panic!("{words}") };
            let (event, detail) = event.split_once(':').unwrap_or((event, ""));
            let health = match health {
                "+" => "Healthy",
                "-" => SICK,
                _ => "NoPods",
            };
            from_value(json!({
                "number": 1, "time": at(second.parse().unwrap()), "event": event, "detail": detail,
                "commanded": matches!(event, "Forced" | "Advanced"),
                "health": if index == 0 { health } else { "Healthy" },
                "incumbentHealth": (index == 1).then_some(health),
            }))
            .unwrap()
        };
        situation.releases[index].status.as_mut().unwrap().history =
            entries.split(", ").filter(|it| !it.is_empty()).map(entry).collect();
    }
    situation
}

#[test]
fn going_back_asks_if_that_release_was_last_seen_unhealthy_and_losing_pods_is_no_recovery() {
    let (well, broken) = ("110 Complete +", "110 Complete +, 150 Degraded -");
    for (v1, v2, asks) in [
        (well, "200 Progressing +, 210 StepAchieved:full ?", false),
        ("", "", false),
        (&format!("{broken}, 160 Complete +"), "200 Progressing ?", false),
        (broken, "200 IncumbentUnhealthy -, 210 Forced -, 220 StepAchieved:full ?", true),
        // It is broken in one cluster, and loses those pods first.
        (
            &format!("{broken}, 219 Complete +"),
            "200 Forced -, 220 StepAchieved:canary +, 230 StepAchieved:full +",
            true,
        ),
        // A single step needs no force.
        (&format!("{broken}, 201 Complete +"), "201 Progressing +, 210 StepAchieved:full +", true),
        // It is mended, and the rollout goes on by itself.
        (broken, "200 IncumbentUnhealthy -, 210 StepAchieved:staging +, 220 StepAchieved:full +", false),
        (broken, "200 Forced -, 210 StepAchieved:staging -, 210 WaitingForCommand -, 220 Advanced +", false),
        (
            broken,
            "200 Forced -, 210 StepAchieved:staging -, 210 WaitingForCommand -, 220 Advanced -, 221 Progressing +",
            true,
        ),
        ("110 ContenderUnhealthy +, 120 Aborted +", "", true),
    ] {
        let situation = with_histories(v1, v2);
        let newest = &situation.releases[1];
        for warning in [
            situation.before_abort(newest).unwrap(),
            situation.rollback(newest, None, false).unwrap().warning,
        ] {
            assert_eq!(warning.asks, asks, "{v1} and {v2}");
            if asks {
                assert_says(&warning.text, &["v1 was unhealthy when it was last seen, at 1970"], v2);
            }
        }
    }
    let situation = with_histories(broken, "200 Forced -");
    let v1 = record_of(&situation.releases[0]).unwrap().release;
    assert_eq!(situation.health_of(&v1), Health::WasUnhealthy(at(200), SICK.into()));
}

#[test]
fn an_abort_names_the_clusters_that_it_returns_to() {
    let situation = situation("v1 Superseded; v2 Complete moved");
    let warning = situation.before_abort(&situation.releases[1]).unwrap();
    assert_says(&warning.text, &["back in us, which v2 left"], "");
    assert_says(&situation.before_abort(&situation.releases[0]).unwrap_err(), &["no earlier release"], "");
}

#[test]
fn a_rollback_keeps_todays_clusters_and_scale() {
    // Whether the placement is the narrow one, whether a step is a wave, and the scale.
    for (text, old_placement, expected) in [
        ("v1 Superseded; v2 Complete moved", false, (true, false, None)),
        ("v1 Superseded; v2 Complete moved", true, (false, false, None)),
        ("v1 Superseded moved; v2 Complete", false, (false, false, None)),
        ("v1 Superseded; v2 Complete moved; v3 Progressing", false, (true, false, None)),
        ("v1 Superseded; v2 Complete; v3 Aborted moved", false, (false, false, None)),
        ("v1 Superseded wave=canary; v2 Complete", false, (false, true, None)),
        ("v1 Superseded wave=canary; v2 Complete moved", false, (true, false, None)),
        ("v1 Superseded wave=canary; v2 Complete moved", true, (false, true, None)),
        ("v1 Superseded; v2 Complete scaled", false, (false, false, Some("200%"))),
        ("v1 Superseded scaled; v2 Complete", false, (false, false, None)),
    ] {
        let situation = situation(text);
        let made = situation
            .rollback(situation.releases.last().unwrap(), Some("v1"), old_placement)
            .unwrap()
            .release;
        let has_wave = made.strategy().steps.iter().any(|step| step.clusters.is_some());
        let scale = made.annotations().get(keys::SCALE).map(String::as_str);
        assert_eq!((made.spec.placement.is_some(), has_wave, scale), expected, "{text}");
        assert_eq!((made.spec.bundle_of.as_deref(), made.target_index()), (Some("v1"), 2));
    }
}

#[test]
fn a_rollback_of_an_incremental_release_is_incremental_and_keeps_its_own_overlap() {
    for (text, expected) in [
        ("v1 Superseded; v2 Complete incremental", json!(["Incremental", "0s"])),
        ("v1 Superseded; v2 Complete; v3 Aborted incremental", json!([null, null])),
        // It has the mode of its source, whatever that is.
        ("v1 Superseded incremental; v2 Complete incremental", json!([null, null])),
    ] {
        let situation = situation(text);
        let made = situation.rollback(situation.releases.last().unwrap(), Some("v1"), false).unwrap();
        let strategy = made.release.strategy();
        assert_eq!(json!([strategy.mode, strategy.overlap]), expected, "{text}");
    }
}

#[test]
fn an_abort_of_an_incremental_release_promises_no_spare_pods() {
    let text = "v1 Degraded; v2 Progressing incremental IncumbentHealthy=False";
    let situation = situation(text);
    let warning = situation.before_abort(&situation.releases[1]).unwrap();
    assert_says(&warning.text, &["serve side by side stay", "in place is changed back"], text);
    assert_says(&outcome(text, "abort v2"), &["What it changed returns to v1", "!as soon as"], text);
}

#[test]
fn a_rollback_that_cannot_start_says_so() {
    for (text, phrases) in [
        ("v1 Superseded; v2 Complete", &["last step", "wait release/shop-rollback-"][..]),
        (
            "blocked; v1 Superseded; v2 Complete overrides=ns/freeze",
            &["It does not start", "!goes to", "ns/freeze$"],
        ),
        ("v1 Superseded; v2 Complete suspended", &["!goes to", "resume v2$"]),
    ] {
        let situation = situation(text);
        let made = situation.rollback(&situation.releases[1], None, false).unwrap().release;
        assert_says(&situation.outcome(&made), phrases, text);
    }
}

#[test]
fn what_was_adopted_in_two_clusters_is_one_incumbent() {
    let mut situation = situation("v1 Complete");
    let mut record = record_of(&situation.releases[0]).unwrap();
    for (name, cluster) in &mut record.clusters {
        cluster.incumbent = Some(ReleaseRef::adopted(format!("snapshot-of-{name}")));
    }
    situation.releases[0].status.as_mut().unwrap().record = Some(stored::write(&record));
    let refusal = situation.rollback(&situation.releases[0], None, false).err().unwrap();
    assert_says(&refusal, &["replaced what was adopted", "abort v1$"], "");
}

#[test]
fn no_way_on_is_offered_twice() {
    let offer = |command: &str| Announcement::default().offer("To go on", command.into());
    let text = offer("wait v2").and(offer("force v2 --reason=<why> --finish")).and(offer("wait v2"));
    let lines = text.and(offer("force v2 --reason=down --finish")).lines("");
    assert_eq!(lines, ["To go on: wait v2", "To go on: force v2 --reason=down --finish"]);
}
