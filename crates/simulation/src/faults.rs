//! How rough a run is.

use fastrand::Rng;

use crate::worker::WATCHES;

/// Each is a chance in a hundred.
#[derive(Clone, Copy)]
pub struct Faults {
    /// That a watch, or the EndpointSlice controller, is passed over when it could catch up.
    pub lag: [u8; WATCHES.len() + 1],
    /// These three are for each write.
    pub lost: u8,
    pub crash: u8,
    pub partition: u8,
}

impl Faults {
    pub const NONE: Self = Self { lag: [0; _], lost: 0, crash: 0, partition: 0 };

    pub fn of(seed: u64) -> Self {
        let mut rng = Rng::with_seed(!seed);
        let lag = std::array::from_fn(|_| [0, 50, 90][rng.usize(..3)]);
        Self { lag, lost: rng.u8(..15), crash: rng.u8(..10), partition: rng.u8(..4) }
    }
}
