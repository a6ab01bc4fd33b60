use fastrand::Rng;
use jiff::SignedDuration;
use serde_json::{Value, from_value, json};

use super::*;

const IDLE: Usage = Usage { moving: false, failing: false };
const MOVING: Usage = Usage { moving: true, failing: false };
const FAILING: Usage = Usage { moving: false, failing: true };

fn queue(budgets: Value) -> Queue {
    Queue { budgets: from_value(budgets).unwrap(), ..Queue::default() }
}

/// The first letter of a name is its namespace.
fn key(name: &str) -> AppKey {
    AppKey { namespace: name[..1].into(), name: name.into() }
}

fn at(second: i64) -> Clock {
    Clock::at(Timestamp::constant(second, 0))
}

fn ask(queue: &mut Queue, names: &str) {
    names.split(' ').for_each(|name| _ = queue.note(&key(name), IDLE, Some(true)));
}

fn granted(queue: &mut Queue, second: i64) -> String {
    let woken = queue.advance(&at(second));
    let granted = woken.iter().filter(|key| queue.wait_of(key).is_none());
    granted.map(|key| key.name.as_str()).collect::<Vec<_>>().join(" ")
}

#[test]
fn namespaces_take_turns_and_within_one_the_first_to_ask_goes_first() {
    let mut queue = queue(json!({"all": {"maxConcurrent": 1}}));
    ask(&mut queue, "a3 a2 a1 b1 b2 c1");
    for expected in ["a3", "b1", "c1", "a2", "b2", "a1"] {
        assert_eq!(granted(&mut queue, 0), expected);
        queue.note(&key(expected), IDLE, Some(false));
    }
}

#[test]
fn those_that_wait_follow_a_change_of_the_budgets_or_of_their_labels() {
    let prod = |most| json!({"prod": {"maxConcurrent": most, "namespaceSelector": {"matchLabels": {"env": "prod"}}}});
    let mut queue = queue(prod(1));
    ask(&mut queue, "a1 b1 c1 d1");
    let mut after = |change: &dyn Fn(&mut Queue)| {
        change(&mut queue);
        (granted(&mut queue, 0), queue.queued_under(&"prod".into()))
    };
    assert_eq!(after(&|_| {}), ("a1".into(), 3));
    assert_eq!(after(&|it| it.set_namespace("c", Some(Labels::new()))), ("c1".into(), 2));
    assert_eq!(after(&|it| it.set_budgets(from_value(prod(2)).unwrap())), ("b1".into(), 1));
    assert_eq!(after(&|it| it.set_budgets(BTreeMap::new())), ("d1".into(), 0));
}

#[test]
fn every_budget_that_covers_a_namespace_must_have_room() {
    let prod = json!({"maxConcurrent": 1, "namespaceSelector": {"matchLabels": {"env": "prod"}}});
    let mut queue = queue(json!({"all": {"maxConcurrent": 3}, "prod": prod}));
    queue.namespaces = from_value(json!({"p": {"env": "prod"}, "d": {}})).unwrap();
    ask(&mut queue, "p1 p2 d1 d2 d3");
    assert_eq!(granted(&mut queue, 0), "p1 d1 d2");
    assert_eq!(queue.wait_of(&key("p2")).unwrap().budgets, ["all", "prod"]);
    assert_eq!(queue.wait_of(&key("d3")).unwrap().budgets, ["all"]);
}

#[test]
fn starts_are_at_least_the_interval_apart() {
    let mut queue = queue(json!({"all": {"maxConcurrent": 9, "minInterval": "10s"}}));
    ask(&mut queue, "a1 a2 a3");
    assert_eq!([0, 9, 10, 11].map(|second| granted(&mut queue, second)), ["a1", "", "a2", ""]);
    let clock = at(11);
    queue.advance(&clock);
    assert_eq!(clock.next_change(), Some(Timestamp::UNIX_EPOCH + SignedDuration::from_secs(20)));
}

#[test]
fn a_halted_queue_lets_only_the_failing_through_and_wakes_the_others_only_when_it_halts() {
    let mut queue = queue(json!({"all": {"maxConcurrent": 1, "maxFailures": 1}}));
    queue.note(&key("a1"), MOVING, Some(false));
    ask(&mut queue, "a2 a3");
    queue.advance(&at(0));
    assert_eq!(queue.advance(&at(0)), []);

    queue.note(&key("a1"), FAILING, Some(false));
    assert_eq!(queue.advance(&at(0)), [key("a2"), key("a3")]);
    assert_eq!(queue.wait_of(&key("a2")).unwrap().halted, ["all"]);
    queue.note(&key("a1"), FAILING, Some(true));
    assert_eq!(queue.advance(&at(0)), [key("a1")]);
}

#[test]
fn no_more_move_than_the_budget_allows_no_slot_idles_and_nobody_starves() {
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let most = rng.usize(1..6);
        let mut queue = queue(json!({"all": {"maxConcurrent": most}}));
        let mut later: Vec<_> =
            (0..rng.usize(..40)).map(|it| key(&format!("{}{it}", rng.char('a'..'e')))).collect();
        let (mut waiting, mut moving) = (Vec::new(), Vec::new());
        while !(later.is_empty() && waiting.is_empty() && moving.is_empty()) {
            if let Some(key) = later.pop_if(|_| rng.u8(..3) > 0) {
                queue.note(&key, IDLE, Some(true));
                waiting.push(key);
            } else if !moving.is_empty() {
                queue.note(&moving.swap_remove(rng.usize(..moving.len())), IDLE, Some(false));
            }
            queue.advance(&at(0));
            moving.extend(waiting.extract_if(.., |key| queue.wait_of(key).is_none()));
            // Some have written their record by now, and some hold only the grant.
            moving.iter().filter(|_| rng.bool()).for_each(|key| _ = queue.note(key, MOVING, Some(false)));
            assert!(moving.len() == most || (moving.len() < most && waiting.is_empty()), "seed {seed}");
        }
    }
}
