//! Sends requests to an application, and counts who answers.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::wait_until;

const PATIENCE: Duration = Duration::from_secs(20);

/// A way in to an application.
#[derive(Clone)]
pub struct Frontend {
    address: SocketAddr,
    host: String,
}

/// How many requests each release answered, and how many were `lost`.
pub type Tally = BTreeMap<String, usize>;

impl Frontend {
    /// Waits until a request is answered.
    pub(super) fn open(address: SocketAddr, host: String) -> Self {
        let frontend = Self { address, host };
        wait_until("a request is answered", || frontend.request("").is_some());
        frontend
    }

    /// The release that answered with 200. `header` is a whole line, or empty.
    pub fn request(&self, header: &str) -> Option<String> {
        let mut stream = TcpStream::connect_timeout(&self.address, Duration::from_secs(5)).ok()?;
        stream.set_read_timeout(Some(PATIENCE)).ok()?;
        stream
            .write_all(
                format!("GET / HTTP/1.1\r\nhost: {}\r\nconnection: close\r\n{header}\r\n", self.host)
                    .as_bytes(),
            )
            .ok()?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer).ok()?;
        Some(answer.strip_prefix("HTTP/1.1 200")?.split_once("\r\n\r\n")?.1.into())
    }

    fn count(&self, header: &str, tally: &mut Tally) {
        *tally.entry(self.request(header).unwrap_or("lost".into())).or_default() += 1;
    }

    pub fn tally(&self, requests: usize, header: &str) -> Tally {
        let mut tally = Tally::new();
        (0..requests).for_each(|_| self.count(header, &mut tally));
        tally
    }

    /// Sends requests, one after another, for as long as `work` takes. It can see the tally so far.
    pub fn under_load(&self, work: impl FnOnce(&dyn Fn() -> Tally)) -> Tally {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        let (has_ended, tally) = (AtomicBool::new(false), Mutex::new(Tally::new()));
        thread::scope(|scope| {
            let _stop = Stop(&has_ended);
            scope.spawn(|| {
                while !has_ended.load(Ordering::Relaxed) {
                    self.count("", &mut tally.lock());
                    thread::sleep(Duration::from_millis(10));
                }
            });
            work(&|| tally.lock().clone());
        });
        tally.into_inner()
    }
}
