use std::sync::Arc;

use fastrand::Rng;
use kube::core::Status;

use super::*;

const TICK: Duration = Duration::from_millis(100);

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn error(code: u16) -> kube::Error {
    kube::Error::Api(Status::failure("no", "").with_code(code).boxed())
}

/// A letter stands for what becomes of one probe.
fn outcome(letter: char) -> Option<Outcome> {
    let answers = |code| Outcome::Error { fault: Fault::of_call(&error(code)), retry_after: Duration::ZERO };
    Some(match letter {
        '.' => Outcome::Success,
        't' => Outcome::Throttled { retry_after: seconds(1) },
        'T' => Outcome::Throttled { retry_after: Duration::MAX },
        'e' => answers(503),
        'u' => answers(401),
        'c' => Outcome::NoConnection(Fault::new(Reason::Unreachable, "connection refused")),
        '_' => return None,
        _ => unreachable!(),
    })
}

/// Probes for two minutes. `server` is told when each probe is sent, and gives its letter and how
/// long it takes. The result is the first verdict against the member, with its time.
fn first_verdict(mut server: impl FnMut(Duration) -> (char, Duration)) -> Option<(Duration, Verdict)> {
    let start = Instant::now();
    let (mut liveness, mut in_flight) = (Liveness::new(start), Vec::new());
    (0..1200).map(|tick| TICK * tick).find_map(|time| {
        if start + time >= liveness.next_probe() {
            liveness.sent(start + time);
            let (letter, takes) = server(time);
            in_flight.extend(outcome(letter).map(|outcome| (time + takes, outcome)));
        }
        for (_, outcome) in in_flight.extract_if(.., |(due, _)| *due <= time) {
            liveness.record(outcome, start + time);
        }
        Some((time, liveness.verdict(&[], start + time))).filter(|(_, it)| *it != Verdict::Reachable)
    })
}

fn words(verdict: &Verdict) -> String {
    match verdict {
        Verdict::Reachable => "reachable".into(),
        Verdict::Stale(fault) => format!("stale, {:?}: {}", fault.reason, fault.message),
        Verdict::Lost(fault) => format!("lost, {:?}: {}", fault.reason, fault.message),
    }
}

#[test]
fn only_lasting_trouble_counts_against_a_member() {
    // The last letter of a script repeats.
    for (case, script, expected) in [
        ("one 429", ".t.", "never"),
        ("one 429 that asks for too much", ".T.", "never"),
        ("one 5xx", ".e.", "never"),
        ("a failed first probe", "e.", "never"),
        ("three broken connections", ".ccc.", "never"),
        ("two probes lost on the way", ".__.", "never"),
        ("a success now and then", "tttttttttttttttttttt.tttttttttttttttttttt.", "never"),
        ("killed", ".c", "6 s: lost, Unreachable: connection refused"),
        ("frozen", "._", "11 s: lost, Timeout: the API server has not answered for 8 s"),
        ("frozen while throttled", "T_", "13 s: lost, Timeout: the API server has not answered for 8 s"),
        ("dead behind a load balancer", ".e", "11 s: lost, Unreachable: the API server answers 503: no"),
        ("refused", ".u.", "3 s: lost, Unauthorized: the API server refuses the kubeconfig's credentials"),
        (
            "nothing but 429",
            ".t",
            "33 s: stale, Unreachable: the API server answers 429, and no probe has succeeded for 30 s",
        ),
    ] {
        let mut letters = script.chars().chain(script.chars().last().into_iter().cycle());
        let found = first_verdict(|_| (letters.next().unwrap(), Duration::ZERO));
        let found = found.map(|(time, verdict)| format!("{} s: {}", time.as_secs(), words(&verdict)));
        assert_eq!(found.as_deref().unwrap_or("never"), expected, "{case}");
    }
}

#[test]
fn a_slow_member_is_reachable() {
    assert_eq!(first_verdict(|_| ('.', Duration::from_millis(7900))), None);
}

#[test]
fn a_watch_that_stays_broken_counts_against_a_member_whose_probes_succeed() {
    let since = Instant::now();
    for (code, age, expected) in [
        (Some(429), 14, "reachable"),
        (Some(429), 15, "stale, Unreachable: Baton cannot watch pods: the API server answers 429: no"),
        (Some(403), 0, "lost, Forbidden: no"),
        (None, 59, "reachable"),
        (None, 60, "stale, Timeout: the API server has not listed pods in a minute"),
    ] {
        let gap = Gap {
            since,
            listed: code.is_some(),
            error: code.map(|code| Arc::new(error(code))),
            namespaces: None,
        };
        let verdict = Liveness::new(since).verdict(&[("pods", gap)], since + seconds(age));
        assert_eq!(words(&verdict), expected);
    }
}

/// Any trouble, up to half a second late, with a success for every second probe at least.
fn troubled(rng: &mut Rng, failed_last: &mut bool) -> (char, Duration) {
    let letter = if *failed_last { '.' } else { rng.choice(".tTec_".chars().collect::<Vec<_>>()).unwrap() };
    *failed_last = letter != '.';
    (letter, TICK * rng.u32(..=5))
}

#[test]
fn a_member_whose_every_second_probe_succeeds_stays_reachable() {
    for seed in 0..300 {
        let (mut rng, mut failed_last) = (Rng::with_seed(seed), false);
        assert_eq!(first_verdict(|_| troubled(&mut rng, &mut failed_last)), None, "seed {seed}");
    }
}

#[test]
fn whatever_came_before_a_dead_member_is_lost_in_15_s_and_one_that_gives_only_errors_is_reported() {
    for (letters, limit) in [("ec_", 15), ("tTec_", 45)] {
        for seed in 0..300 {
            let (mut rng, mut failed_last) = (Rng::with_seed(seed), false);
            let (onset, mut letters) = (TICK * rng.u32(..600), Vec::from_iter(letters.chars()));
            rng.shuffle(&mut letters);
            letters.truncate(rng.usize(1..=letters.len()));
            let found = first_verdict(|time| match time < onset {
                true => troubled(&mut rng, &mut failed_last),
                false => (*rng.choice(&letters).unwrap(), TICK * rng.u32(..80)),
            });
            let (time, verdict) = found.unwrap_or_else(|| panic!("seed {seed}: {letters:?} went unnoticed"));
            assert!(time <= onset + seconds(limit), "seed {seed}: {letters:?} from {onset:?} to {time:?}");
            assert!(limit > 15 || matches!(verdict, Verdict::Lost(_)), "seed {seed}: {verdict:?}");
        }
    }
}
