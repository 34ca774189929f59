//! What is wrong with a skill, going by its figures alone. A figure that rests on too few calls is never judged.

use std::fmt;

use serde::Serialize;
use skillpkg_format::Version;

use super::{Counts, History};

pub const FEWEST_CALLS: u64 = 30;
pub const LOWEST_SUCCESS: f64 = 0.9;
const FEWEST_RETRIES: u64 = 10;
const MOST_REJECTED: f64 = 0.2;
/// A rate got worse if it moved this far, and by [`STANDARD_ERRORS`].
const SMALLEST_GAP: f64 = 0.05;
const STANDARD_ERRORS: f64 = 3.0;
/// Latency got worse if it doubled, and rose by this much.
const SMALLEST_SLOWING_MS: f64 = 50.0;

/// What is wrong in one period.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Symptom {
    LowSuccess { successes: u64, judged_calls: u64 },
    OverSla { p95_ms: f64, sla_ms: u64, judged_calls: u64 },
    Rejections { rejected: u64, calls: u64 },
    FutileRetries { retries: u64 },
}

impl Symptom {
    /// Whether the skill lets down callers who use it rightly.
    pub fn is_grave(&self) -> bool {
        matches!(self, Self::LowSuccess { .. } | Self::OverSla { .. })
    }

    pub fn is_like(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }
}

/// The rest of a sentence that starts with the skill. It holds only figures, and no quotation mark.
impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::LowSuccess { successes, judged_calls } => {
                write!(f, "succeeded in {successes} of {judged_calls} calls ({}%)", percent(successes, judged_calls))
            }
            Self::OverSla { p95_ms, sla_ms, judged_calls } => {
                write!(f, "had a p95 of {p95_ms} ms over {judged_calls} calls, against an SLA of {sla_ms} ms")
            }
            Self::Rejections { rejected, calls } => {
                write!(f, "rejected {rejected} of {calls} calls ({}%)", percent(rejected, calls))
            }
            Self::FutileRetries { retries } => write!(f, "was retried {retries} times, always in vain"),
        }
    }
}

/// Rounded down, so that a rate under a threshold never reads as the threshold.
fn percent(part: u64, whole: u64) -> f64 {
    (part as f64 * 1000.0 / whole as f64).floor() / 10.0
}

pub fn symptoms(counts: &Counts, sla_ms: Option<u64>) -> Vec<Symptom> {
    let (Counts { calls, successes, rejected, retries, .. }, judged_calls) = (counts, counts.judged_calls());
    let mut found = Vec::new();
    if judged_calls >= FEWEST_CALLS && counts.success_rate() < Some(LOWEST_SUCCESS) {
        found.push(Symptom::LowSuccess { successes: *successes, judged_calls });
    }
    if let Some((p95_ms, sla_ms)) = counts.p95_ms().zip(sla_ms)
        && judged_calls >= FEWEST_CALLS
        && p95_ms > sla_ms as f64
    {
        found.push(Symptom::OverSla { p95_ms, sla_ms, judged_calls });
    }
    if *calls >= FEWEST_CALLS && counts.rejection_rate() > Some(MOST_REJECTED) {
        found.push(Symptom::Rejections { rejected: *rejected, calls: *calls });
    }
    if *retries >= FEWEST_RETRIES && counts.retries_that_helped == 0 {
        found.push(Symptom::FutileRetries { retries: *retries });
    }
    found
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    SuccessRate,
    RejectionRate,
    P95Ms,
}

/// A figure's value, and the number of calls that it rests on.
type Sample = (f64, u64);

impl Figure {
    fn of(self, counts: &Counts) -> Option<Sample> {
        let (value, calls) = match self {
            Self::SuccessRate => (counts.success_rate(), counts.judged_calls()),
            Self::RejectionRate => (counts.rejection_rate(), counts.calls),
            Self::P95Ms => (counts.p95_ms(), counts.judged_calls()),
        };
        (calls >= FEWEST_CALLS).then_some((value?, calls))
    }

    fn got_worse(self, (old, old_calls): Sample, (new, new_calls): Sample) -> bool {
        let gap = match self {
            Self::P95Ms => return new >= old * 2.0 && new - old >= SMALLEST_SLOWING_MS,
            Self::SuccessRate => old - new,
            Self::RejectionRate => new - old,
        };
        let (old_calls, new_calls) = (old_calls as f64, new_calls as f64);
        let pooled = (old * old_calls + new * new_calls) / (old_calls + new_calls);
        let error = (pooled * (1.0 - pooled) * (1.0 / old_calls + 1.0 / new_calls)).sqrt();
        gap >= SMALLEST_GAP && gap > STANDARD_ERRORS * error
    }
}

/// A figure that got worse at a release, and has not recovered.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Regression {
    pub figure: Figure,
    pub last_good: Version,
    pub before: f64,
    pub worse_at: Version,
    pub after: f64,
}

impl fmt::Display for Regression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, scale, unit) = match self.figure {
            Figure::SuccessRate => ("success fell", 100.0, "%"),
            Figure::RejectionRate => ("rejections rose", 100.0, "%"),
            Figure::P95Ms => ("p95 rose", 1.0, " ms"),
        };
        let [before, after] = [self.before, self.after].map(|value| (value * scale * 10.0).round() / 10.0);
        write!(f, "got worse at {}: {what} from {before}{unit} in {} to {after}{unit}", self.worse_at, self.last_good)
    }
}

/// For each figure, the latest step up to `current` that made it worse, if `current` is still worse than before it.
pub fn regressions(history: &History, current: &Version) -> Vec<Regression> {
    let totals: Vec<_> = history.range(..=current).map(|(version, periods)| (version, periods.total())).collect();
    let regression = |figure: Figure| {
        let samples: Vec<_> = totals.iter().filter_map(|(version, it)| Some((*version, figure.of(it)?))).collect();
        let &(_, present) = samples.last().filter(|(version, _)| *version == current)?;
        let mut steps = samples.iter().zip(&samples[1..]);
        let (good, bad) =
            steps.rfind(|(old, new)| figure.got_worse(old.1, new.1) && figure.got_worse(old.1, present))?;
        Some(Regression {
            figure,
            last_good: good.0.clone(),
            before: good.1.0,
            worse_at: bad.0.clone(),
            after: bad.1.0,
        })
    };
    [Figure::SuccessRate, Figure::RejectionRate, Figure::P95Ms].into_iter().filter_map(regression).collect()
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::health::Periods;

    /// `calls` calls of 10 ms, of which `failures` ended with `code` after a retry.
    fn counts(calls: u64, failures: u64, code: &str) -> Counts {
        let mut counts = Counts::default();
        (0..calls).for_each(|n| counts.record(Timestamp::MIN, 10_000, (n < failures).then_some(code), n < failures));
        counts
    }

    #[test]
    fn a_symptom_starts_just_past_its_threshold_and_its_smallest_sample() {
        let found = |calls, failures, code, sla| symptoms(&counts(calls, failures, code), sla);
        assert_eq!(found(29, 9, "BUSY", Some(1)), []);
        assert_eq!(found(29, 9, "INVALID_PARAMS", None), []);
        assert_eq!(found(30, 3, "BUSY", Some(10)), []);
        assert_eq!(found(30, 6, "INVALID_PARAMS", None), []);
        assert_eq!(found(30, 4, "BUSY", None), [Symptom::LowSuccess { successes: 26, judged_calls: 30 }]);
        assert_eq!(found(30, 0, "", Some(9)), [Symptom::OverSla { p95_ms: 10.0, sla_ms: 9, judged_calls: 30 }]);
        assert_eq!(found(30, 7, "INVALID_PARAMS", None), [Symptom::Rejections { rejected: 7, calls: 30 }]);
        assert_eq!(found(100, 10, "BUSY", None), [Symptom::FutileRetries { retries: 10 }]);
    }

    #[test]
    fn the_release_to_blame_is_the_one_whose_harm_lasts() {
        let blamed = |releases: &[(u64, u64)]| {
            let periods = |&(calls, failures)| Periods { last: counts(calls, failures, "BUSY"), ..Periods::default() };
            let history: History =
                (0..).map(|minor| Version::new(1, minor, 0)).zip(releases.iter().map(periods)).collect();
            Vec::from_iter(regressions(&history, history.keys().last().unwrap()).iter().map(|it| it.worse_at.minor))
        };
        assert_eq!(blamed(&[(200, 2), (200, 40), (200, 42)]), [1]);
        assert_eq!(blamed(&[(200, 2), (5, 5), (200, 40)]), [2]);
        for harmless in [&[(200, 2), (200, 40), (200, 3)][..], &[(30, 0), (30, 3)], &[(200, 2), (29, 29)]] {
            assert!(blamed(harmless).is_empty(), "{harmless:?}");
        }
    }
}
