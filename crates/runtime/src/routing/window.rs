//! The test that halts a route: is the new side failing clearly more than the old?

use serde::{Deserialize, Serialize};
use skillpkg_format::call::Side;

const LENGTH: u32 = 100;
const FEWEST_CALLS: u32 = 20;
const SMALLEST_GAP: f64 = 0.10;
/// The test runs after every failure, so at the usual two, many healthy routes would halt by chance.
const STANDARD_ERRORS: f64 = 4.0;
/// An old side with too few calls counts as this.
const ASSUMED: Window = Window { failures: 0b11111, calls: LENGTH };

/// The last calls of one side, the newest in the lowest bit.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Window {
    failures: u128,
    calls: u32,
}

impl Window {
    fn push(&mut self, failed: bool) {
        self.failures = (self.failures << 1 | u128::from(failed)) & ((1 << LENGTH) - 1);
        self.calls = self.calls.saturating_add(1).min(LENGTH);
    }

    fn failed(&self) -> u32 {
        self.failures.count_ones()
    }

    fn rate(&self) -> f64 {
        f64::from(self.failed()) / f64::from(self.calls)
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Windows {
    old: Window,
    new: Window,
}

impl Windows {
    /// Counts a call, and returns the reason if the route must now halt.
    pub fn record(&mut self, side: Side, failed: bool) -> Option<String> {
        match side {
            Side::Old => self.old.push(failed),
            Side::New => self.new.push(failed),
        }
        let (old, new) = (if self.old.calls < FEWEST_CALLS { ASSUMED } else { self.old }, self.new);
        if side == Side::Old || new.calls < FEWEST_CALLS {
            return None;
        }
        let pooled = f64::from(old.failed() + new.failed()) / f64::from(old.calls + new.calls);
        let error = (pooled * (1.0 - pooled) * (1.0 / f64::from(old.calls) + 1.0 / f64::from(new.calls))).sqrt();
        let gap = new.rate() - old.rate();
        (gap > SMALLEST_GAP && gap > STANDARD_ERRORS * error).then(|| {
            format!(
                "{} of the new side's last {} calls failed, against {:.0}% of the old side's",
                new.failed(),
                new.calls,
                old.rate() * 100.0
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// How many calls the new side had when the route halted, in a run of 10,000.
    fn halts_after(seed: u64, share: impl Fn(f64) -> f64, old_failure: f64, new_failure: f64) -> Option<usize> {
        let (mut random, mut windows, mut new_calls) = (SmallRng::seed_from_u64(seed), Windows::default(), 0);
        (0..10_000).find_map(|call| {
            let is_new = random.random::<f64>() < share(f64::from(call) / 10_000.0);
            new_calls += usize::from(is_new);
            let (side, failure) = if is_new { (Side::New, new_failure) } else { (Side::Old, old_failure) };
            windows.record(side, random.random::<f64>() < failure).map(|_| new_calls)
        })
    }

    const SHARES: [fn(f64) -> f64; 4] = [|_| 0.1, |_| 0.5, |_| 1.0, |ramp| ramp];

    #[test]
    fn equally_good_sides_halt_in_under_one_run_of_a_hundred() {
        for (index, share) in SHARES.into_iter().enumerate() {
            let halted = (0..500).filter(|&seed| halts_after(seed, share, 0.05, 0.05).is_some()).count();
            assert!(halted < 5, "{halted} of 500 runs halted under share {index}");
        }
    }

    #[test]
    fn a_side_that_always_fails_halts_within_forty_of_its_calls_and_a_poor_one_soon() {
        for (share, seed) in SHARES.into_iter().flat_map(|share| (0..50).map(move |seed| (share, seed))) {
            assert!((20..=40).contains(&halts_after(seed, share, 0.05, 1.0).unwrap()));
            assert!(halts_after(seed, share, 0.05, 0.5).unwrap() <= 100);
        }
    }
}
