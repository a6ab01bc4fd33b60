use std::sync::Arc;

use tokio::sync::{Semaphore, mpsc};

use super::*;

#[tokio::test]
async fn a_panic_or_a_hang_in_one_application_does_not_stop_the_others() {
    let queue = Queue::default();
    let (called, mut calls) = mpsc::unbounded_channel();
    let work = |key: &'static str| {
        let called = called.clone();
        async move {
            called.send(key)?;
            match key {
                "panics" => panic!("as the test asks"),
                "hangs" => std::future::pending().await,
                _ => Ok(None),
            }
        }
    };
    let script = async {
        queue.add(&"hangs");
        assert_eq!(calls.recv().await, Some("hangs"));
        queue.add(&"panics");
        assert_eq!(calls.recv().await, Some("panics"));
        assert_eq!(calls.recv().await, Some("panics"), "a panic is retried");
        queue.add(&"works");
        while calls.recv().await != Some("works") {}
    };
    tokio::select! { () = script => {}, _ = queue.run(2, work) => {} }
}

#[test]
fn what_is_due_goes_by_priority_and_only_the_urgent_passes_busy_workers() {
    let queue = Queue::default();
    queue.set_priority(&"active", Priority::Active);
    queue.set_priority(&"later", Priority::Urgent);
    queue.add_at(&"later", Instant::now() + Duration::from_hours(1));
    ["routine", "active", "urgent"].iter().for_each(|key| queue.add(key));
    queue.set_priority(&"urgent", Priority::Urgent);
    let (idle, busy) = (HashSet::new(), HashSet::from(["other"]));
    let taken = [&busy, &busy, &idle, &idle, &idle].map(|busy| queue.take(busy, 1).ok());
    assert_eq!(taken, [Some("urgent"), None, Some("active"), Some("routine"), None]);
}

#[tokio::test]
async fn a_key_added_during_its_work_is_worked_on_again_and_not_at_the_same_time() {
    let queue = Queue::default();
    let finish = Arc::new(Semaphore::new(0));
    let (called, mut calls) = mpsc::unbounded_channel();
    let work = |key: &'static str| {
        let (called, finish) = (called.clone(), finish.clone());
        async move {
            called.send(key)?;
            if key == "slow" {
                finish.acquire().await?.forget();
            }
            Ok(None)
        }
    };
    let script = async {
        queue.add(&"slow");
        assert_eq!(calls.recv().await, Some("slow"));
        queue.add(&"slow");
        queue.add(&"younger");
        assert_eq!(calls.recv().await, Some("younger"));
        finish.add_permits(1);
        assert_eq!(calls.recv().await, Some("slow"));
    };
    tokio::select! { () = script => {}, _ = queue.run(4, work) => {} }
}
