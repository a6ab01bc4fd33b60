//! Replica arithmetic, in integers.

/// The most replicas that a Deployment can ask for.
const MOST: u64 = i32::MAX as u64;

/// `percent` of `size`, rounded up: 1% of 10 is 1, and 50% of 3 is 2.
pub fn percent_of(size: u32, percent: u32) -> u32 {
    scaled(size, percent, 100)
}

/// `size × numerator / denominator`, rounded up.
pub fn scaled(size: u32, numerator: u32, denominator: u32) -> u32 {
    (u64::from(size) * u64::from(numerator)).div_ceil(u64::from(denominator.max(1))).min(MOST) as u32
}

/// How many of `size` pods are the contender's, where traffic follows the pods: the smaller of its capacity
/// and its share of the weights, rounded up. A capacity of 100 at weights of 10 and 90 gives 1 of 4.
pub fn in_place(size: u32, capacity: u32, contender_weight: u32, incumbent_weight: u32) -> u32 {
    percent_of(size, capacity).min(scaled(
        size,
        contender_weight,
        contender_weight.saturating_add(incumbent_weight),
    ))
}

/// A forced contender's size, once it has made up for the pods that the incumbent cannot give.
///
/// An incumbent of full size 10 is asked for 5 and has 2. It is short of 3 tenths, so a contender
/// of full size 20 grows from 10 to 16.
pub fn with_shortfall(wanted: u32, full: u32, shortfall: u32, incumbent_full: u32) -> u32 {
    wanted.saturating_add(scaled(shortfall, full, incumbent_full)).min(full).max(wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percents_round_up() {
        for (size, percent, expected) in
            [(10, 1, 1), (10, 50, 5), (3, 50, 2), (1, 1, 1), (0, 100, 0), (7, 0, 0), (100, 7, 7), (4, 200, 8)]
        {
            assert_eq!(percent_of(size, percent), expected, "{percent}% of {size}");
        }
        assert_eq!(percent_of(u32::MAX, u32::MAX), i32::MAX as u32);
    }

    #[test]
    fn a_percent_is_the_least_count_that_covers_it() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let (size, percent) = (rng.u32(..100_000), rng.u32(..=100));
            let count = percent_of(size, percent);
            assert!(count * 100 >= size * percent && count <= size, "{percent}% of {size}");
            assert!(count == 0 || (count - 1) * 100 < size * percent, "{percent}% of {size}");
            assert!(count + percent_of(size, 100 - percent) >= size, "two sides cover the whole");
        }
    }

    #[test]
    fn a_shortfall_is_made_up_within_the_full_size() {
        assert_eq!(with_shortfall(10, 20, 3, 10), 16);
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..100_000 {
            let (full, incumbent_full, percent) = (rng.u32(1..500), rng.u32(1..500), rng.u32(1..100));
            let (wanted, asked) = (percent_of(full, percent), percent_of(incumbent_full, 100 - percent));
            let shortfall = rng.u32(..=asked);
            let grown = with_shortfall(wanted, full, shortfall, incumbent_full);
            assert!((wanted..=full).contains(&grown));
            // The two sides' fractions of their full sizes still add up to a whole.
            assert!(grown * incumbent_full + (asked - shortfall) * full >= full * incumbent_full);
            assert_eq!(with_shortfall(wanted, full, 0, incumbent_full), wanted);
        }
    }
}
