//! How many pods of each side stand behind a Service.

/// One side of a split.
#[derive(Clone, Copy, Debug)]
pub struct SplitSide {
    /// The ready pods that the step will keep.
    pub pods: u32,
    pub weight: u32,
}

/// Serving counts for the incumbent and the contender: none at weight 0, at least `floor` in all
/// where there are that many, and then closest to the weights. Of equally close ones, the largest.
///
/// 10 + 10 pods at 90/10 serve as 9 + 1; at 50/50, as 10 + 10.
pub fn split(incumbent: SplitSide, contender: SplitSide, floor: u32) -> (u32, u32) {
    let usable = |side: SplitSide| if side.weight == 0 { 0 } else { side.pods };
    let (most_x, most_y) = (usable(incumbent), usable(contender));
    if most_x == 0 || most_y == 0 {
        return (most_x, most_y);
    }
    let floor = floor.min(most_x.saturating_add(most_y));
    let mut best = (most_x, most_y);
    // For each x, the best y is one of the two around the exact ratio.
    for x in floor.saturating_sub(most_y).max(1)..=most_x {
        let exact = u64::from(x) * u64::from(contender.weight) / u64::from(incumbent.weight);
        let least_y = floor.saturating_sub(x).max(1);
        for y in [exact, exact + 1].map(|y| y.clamp(least_y.into(), most_y.into()) as u32) {
            if is_better((x, y), best, incumbent.weight, contender.weight) {
                best = (x, y);
            }
        }
    }
    best
}

fn is_better(a: (u32, u32), b: (u32, u32), weight_x: u32, weight_y: u32) -> bool {
    // The error of the share y / (x + y) is proportional to this over x + y.
    let error = |(x, y): (u32, u32)| {
        (u128::from(y) * u128::from(weight_x)).abs_diff(u128::from(x) * u128::from(weight_y))
    };
    let total = |(x, y): (u32, u32)| u128::from(x) + u128::from(y);
    (error(a) * total(b), total(b)) < (error(b) * total(a), total(a))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(pods: (u32, u32), weights: (u32, u32), floor: u32) -> (u32, u32) {
        split(
            SplitSide { pods: pods.0, weight: weights.0 },
            SplitSide { pods: pods.1, weight: weights.1 },
            floor,
        )
    }

    #[test]
    fn worked_examples() {
        for (pods, weights, floor, expected) in [
            ((10, 10), (90, 10), 10, (9, 1)),
            ((10, 10), (50, 50), 10, (10, 10)),
            ((10, 1), (100, 0), 10, (10, 0)),
            ((10, 1), (50, 50), 10, (9, 1)),
            ((10, 1), (99, 1), 10, (10, 1)),
            ((7, 4), (90, 10), 10, (7, 3)),
            ((0, 10), (50, 50), 10, (0, 10)),
            ((3, 3), (90, 10), 10, (3, 3)),
            ((1, 1), (1, 1_000_000), 1, (1, 1)),
        ] {
            assert_eq!(of(pods, weights, floor), expected, "{pods:?} at {weights:?}");
        }
    }

    #[test]
    fn no_other_counts_keep_the_floor_and_are_closer() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..20_000 {
            let (pods, floor) = ((rng.u32(..20), rng.u32(..20)), rng.u32(..25));
            let weights = (rng.u32(..4) * rng.u32(..40), rng.u32(..4) * rng.u32(..40));
            let (x, y) = of(pods, weights, floor);
            let case = format!("{pods:?} at {weights:?} over {floor} gave {x} + {y}");

            let most = (pods.0 * weights.0.min(1), pods.1 * weights.1.min(1));
            assert!(x <= most.0 && y <= most.1, "{case}");
            assert_eq!((x > 0, y > 0), (most.0 > 0, most.1 > 0), "{case}");
            let floor = floor.min(most.0 + most.1);
            assert!(x + y >= floor, "{case}");

            let share = |x: u32, y: u32| f64::from(y) / f64::from(x + y);
            let error = |x, y| (share(x, y) - share(weights.0, weights.1)).abs();
            for (a, b) in (1..=most.0).flat_map(|a| (1..=most.1).map(move |b| (a, b))) {
                assert!(
                    a + b < floor || error(a, b) > error(x, y) - 1e-12,
                    "{case}, but {a} + {b} is closer"
                );
            }
        }
    }
}
