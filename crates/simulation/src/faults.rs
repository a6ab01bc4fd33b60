//! What goes wrong around the controller in one run.

use fastrand::Rng;

use crate::worker::WATCHES;

/// Each is a chance in a hundred.
#[derive(Clone, Copy, Default)]
pub struct Faults {
    /// That a watch is passed over when it could catch up.
    pub watch_lag: [u8; WATCHES.len()],
    /// The same for the EndpointSlice controller, the gateway, and the controllers of StatefulSets and DaemonSets.
    pub traffic_lag: u8,
    /// The rest are for each write.
    pub lost: u8,
    pub altered: u8,
    /// A refusal that the next attempt does not meet, as from a cache that lags.
    pub refused: u8,
    pub crash: u8,
    pub partition: u8,
}

impl Faults {
    pub fn of(seed: u64) -> Self {
        let mut rng = Rng::with_seed(!seed);
        let mut lag = || [0, 50, 90][rng.usize(..3)];
        Self {
            watch_lag: WATCHES.map(|_| lag()),
            traffic_lag: lag(),
            lost: rng.u8(..15),
            altered: rng.u8(..10),
            crash: rng.u8(..10),
            partition: rng.u8(..4),
            refused: rng.u8(..6),
        }
    }
}
