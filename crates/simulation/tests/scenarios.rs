//! Each file in `scenarios/` is run, and compared with the transcript beside it.
//!
//! `make transcripts` writes the transcripts anew. It does not silence an `expect` or a promise.

use std::path::Path;

use baton_api::Phase;
use baton_core::model::stored;
use baton_simulation::{CLUSTERS, Faults, Order, Script, World};
use serde_json::json;
use similar::TextDiff;

/// A line that starts with `scenario` begins a new one, in an empty world.
fn transcript_of(text: &str, failures: &mut Vec<String>) -> String {
    let text = format!("\n{text}");
    let mut parts = text.split("\nscenario ");
    let stray = parts.next().unwrap().lines().find(|line| !line.is_empty() && !line.starts_with('#'));
    failures.extend(stray.map(|line| format!("`{line}` is in no scenario")));
    let scenarios = parts.map(|scenario| {
        let (title, script) = scenario.split_once('\n').unwrap();
        let mut world = World::new(&CLUSTERS, Order::Fixed).with_transcript();
        if let Err(why) =
            Script::parse(script).and_then(|script| script.check_names().and_then(|()| world.play(&script)))
        {
            failures.push(format!("{title}: {why:#}"));
        }
        format!("# {title}\n{}", world.transcript())
    });
    Vec::from_iter(scenarios).join("\n")
}

#[test]
fn each_scenario_meets_its_expectations_and_gives_its_transcript() {
    let files = Path::new("scenarios").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let scripts = Vec::from_iter(files.filter(|file| file.extension().is_some_and(|it| it == "scenario")));
    let mut failures = Vec::new();
    for script in &scripts {
        let path = script.with_extension("transcript");
        let transcript = transcript_of(&std::fs::read_to_string(script).unwrap(), &mut failures);
        assert!(!transcript.is_empty(), "{} has no scenario", script.display());
        if std::env::var_os("BATON_WRITE_TRANSCRIPTS").is_some() {
            std::fs::write(&path, &transcript).unwrap();
        }
        let expected = std::fs::read_to_string(&path).unwrap_or_default();
        if transcript != expected {
            let diff = TextDiff::from_lines(&expected, &transcript).unified_diff().to_string();
            failures.push(format!(
                "{} differs. If that is meant, run `make transcripts`.\n{diff}",
                path.display()
            ));
        }
    }
    assert!(!scripts.is_empty() && failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn a_line_that_is_mistyped_or_not_true_fails() {
    for (lines, expected) in [
        ("expect each runs v1=4$\nexpect early runs v1=4\nexpect v1 is * [Ready", None),
        ("expect each runs v1=$", Some("the state is")),
        ("expect no v1 is Complete", Some("the state is")),
        ("expect no early runs v1", Some("the state is")),
        ("annotate v1 scale=early=200%\nexpect no each runs v1=8", Some("the state is")),
        ("annotate v1 scale=early=200%\nexpect each runs v1=8", Some("the state is")),
        ("ship v2\nforbid v1\nabort v2", Some("forbidden")),
        ("expect no v1 iz Complete", Some("after its subject")),
        ("abort v9", Some("is called v9")),
        ("refuse v1-wbe", Some("is called v1-wbe")),
        ("target v1 canry", Some("no such step")),
        ("ship v1", Some("exists already")),
        ("ship v2 in early", Some("takes no cluster")),
        ("ship v2 strategy.drian=1h", Some("not a field")),
        ("cluster suspnd=why", Some("not a field")),
        ("annotate v1 supsend=why", Some("no such annotation")),
        ("annotate v1 suspend", Some("KEY=VALUE")),
    ] {
        let mut failures = Vec::new();
        transcript_of(&format!("scenario first\nship v1\n{lines}"), &mut failures);
        let is_as_expected = expected.map_or(failures.is_empty(), |text| failures.concat().contains(text));
        assert!(is_as_expected, "{lines}: {failures:?}");
    }
    let mut failures = Vec::new();
    transcript_of("senario first\nship v1", &mut failures);
    assert_eq!(failures, ["`senario first` is in no scenario"]);
}

/// When one side shrinks, Baton turns off pods of the other, just as that side's own autoscaler removes some.
#[test]
fn an_autoscaler_that_shrinks_a_side_while_baton_rebalances_it_causes_no_dip() {
    for seed in 0..200 {
        let script = format!(
            "ship v1 with=autoscaler\nrelease v2 with=autoscaler steps=canary\nautoscale 4\n\
             scale v1 2\nafter {} scale v2 2\nexpect each serves shop: v1=2 v2=2$",
            seed % 50
        );
        let mut world = World::new(&CLUSTERS, Order::Random(seed));
        world.faults.watch_lag = Faults::of(seed).watch_lag;
        let outcome = world.play(&Script::parse(&script).unwrap());
        assert!(outcome.is_ok(), "seed {seed}: {outcome:?}");
    }
}

#[test]
fn two_hundred_clusters_of_three_kinds_roll_in_batches_and_then_ten_join_and_ten_drain() {
    let names = Vec::from_iter((0..210).map(|index| format!("{index:063}")));
    let mut world = World::new(&Vec::from_iter(names.iter().map(String::as_str)), Order::Fixed);
    let play = |world: &mut World, text: &str| world.play(&Script::parse(text).unwrap()).unwrap();
    let edit = |names: &[String], option: &str| {
        String::from_iter(names.iter().map(|name| format!("at-once cluster {option} in {name}\n")))
    };
    let (old, new, options) =
        (&names[..10], &names[200..], "with=big-eu,changed-in-us strategy.mode=Incremental");
    let set_up = edit(&names[..20], "spec.region=asia") + &edit(new, "spec.unschedulable=true");
    play(&mut world, &format!("{set_up}floor 4\nfollow 5s\nship v1 {options}"));
    assert_eq!(world.bundles(), 3);

    let batches = "steps=pairs strategy.steps.0.batch=25% targetStep=full";
    play(&mut world, &format!("break v2 crash in {}\nrelease v2 {batches} {options}", names[120]));
    let (status, record) = world.release("v2").unwrap();
    assert!(status.message.contains("batch 3 of 4") && status.message.contains("100 done, 50 waiting"));
    let bytes = json!([status.message, status.clusters, stored::write(record)]).to_string().len();
    assert!(status.message.len() < 2000 && bytes < 128 * 1024, "{bytes} bytes: {}", status.message);
    let expect = |name: &String, text: &str| format!("expect {name} {text}$\n");
    play(&mut world, &(expect(&names[148], "serves shop: v2=6") + &expect(&names[150], "runs v1=6") + "fix"));

    let changes = edit(new, "spec.unschedulable=false") + &edit(old, "spec.draining=closing");
    let results = [(&old[9], "has nothing"), (&new[0], "serves shop: v2=6"), (&new[9], "serves shop: v2=4")];
    play(&mut world, &(changes + &String::from_iter(results.map(|(name, text)| expect(name, text)))));
    assert_eq!((world.bundles(), world.release("v2").unwrap().1.placed().count()), (6, 200));
    assert!(world.release("follow1").is_some() && world.release("follow2").is_none());
}

#[test]
fn more_members_cost_a_rollout_no_time_and_no_records_and_its_status_stays_small() {
    let costs = [1, 20, 200].map(|members| {
        // Names are as long as they can be. The first member is the slowest.
        let names = Vec::from_iter((0..members).map(|index| format!("{index:063}")));
        let mut world = World::new(&Vec::from_iter(names.iter().map(String::as_str)), Order::Fixed);
        let mut play = |text: &str| {
            let before = (world.now, world.records_written);
            world.play(&Script::parse(text).unwrap()).unwrap();
            (world.now.duration_since(before.0), world.records_written - before.1)
        };
        let starts = names
            .iter()
            .enumerate()
            .map(|(index, name)| format!("at-once pod-start {}s in {name}\n", 20 - index % 20));
        play(&(String::from_iter(starts) + "ship v1"));
        let (time, records) = play("release v2 targetStep=full\nexpect v2 is Complete");
        // A status is at its largest with trouble everywhere.
        play("break v3 crash\nrelease v3");
        let (status, record) = world.release("v3").unwrap();
        let bytes = json!([status.message, status.clusters, status.sad_pods, stored::write(record)])
            .to_string()
            .len();
        println!("{members} members: {time:#}, {records} records, a status of {bytes} bytes");
        // The record is an annotation too, and those hold 256 KiB.
        assert!(
            status.phase == Phase::ContenderUnhealthy && bytes < 128 * 1024,
            "{bytes} bytes for {members} members"
        );
        (time, records)
    });
    assert_eq!([costs[1], costs[2]], [costs[0]; 2]);
}
