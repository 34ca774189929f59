//! Figures that add up: the counts of two periods, or of two machines, merge into those of both.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use skillpkg_format::call::code;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub calls: u64,
    pub successes: u64,
    /// Calls that failed by the caller's mistake.
    pub rejected: u64,
    /// Calls that the project's set-up kept from running.
    pub refused: u64,
    pub retries: u64,
    pub retries_that_helped: u64,
    /// Every call that did not succeed, the rejected ones included, by its code.
    pub failures: BTreeMap<String, u64>,
    pub first: Option<Timestamp>,
    pub last: Option<Timestamp>,
    /// Of the judged calls: a rejection is quick, and would flatter the skill.
    pub latency: Histogram,
}

impl Counts {
    /// Counts a call that ended at `time`, with the code `failure` unless it succeeded.
    pub fn record(&mut self, time: Timestamp, latency_us: u64, failure: Option<&str>, retried: bool) {
        self.calls += 1;
        self.retries += u64::from(retried);
        self.span(time);
        if let Some(failure) = failure {
            *self.failures.entry(failure.to_owned()).or_default() += 1;
        } else {
            self.successes += 1;
            self.retries_that_helped += u64::from(retried);
        }
        if failure.is_some_and(code::is_callers_mistake) {
            self.rejected += 1;
        } else {
            self.latency.record(latency_us);
        }
    }

    pub fn record_refusal(&mut self, time: Timestamp, code: &str) {
        self.calls += 1;
        self.refused += 1;
        self.span(time);
        *self.failures.entry(code.to_owned()).or_default() += 1;
    }

    pub fn merge(&mut self, other: &Self) {
        add(&mut self.calls, other.calls);
        add(&mut self.successes, other.successes);
        add(&mut self.rejected, other.rejected);
        add(&mut self.refused, other.refused);
        add(&mut self.retries, other.retries);
        add(&mut self.retries_that_helped, other.retries_that_helped);
        other.failures.iter().for_each(|(code, &calls)| add(self.failures.entry(code.clone()).or_default(), calls));
        other.first.into_iter().chain(other.last).for_each(|time| self.span(time));
        self.latency.merge(&other.latency);
    }

    fn span(&mut self, time: Timestamp) {
        self.first = Some(self.first.map_or(time, |first| first.min(time)));
        self.last = self.last.max(Some(time));
    }

    /// The calls that say something of the skill: all but the callers' mistakes and the project's refusals.
    pub fn judged_calls(&self) -> u64 {
        self.calls.saturating_sub(self.rejected).saturating_sub(self.refused)
    }

    /// Of the judged calls. Like each figure below, it is `None` when there is nothing to measure.
    pub fn success_rate(&self) -> Option<f64> {
        share(self.successes, self.judged_calls())
    }

    /// Of all calls.
    pub fn rejection_rate(&self) -> Option<f64> {
        share(self.rejected, self.calls)
    }

    pub fn retry_success_rate(&self) -> Option<f64> {
        share(self.retries_that_helped, self.retries)
    }

    pub fn p50_ms(&self) -> Option<f64> {
        self.latency.percentile_ms(50)
    }

    pub fn p95_ms(&self) -> Option<f64> {
        self.latency.percentile_ms(95)
    }
}

impl<'a> std::iter::Sum<&'a Counts> for Counts {
    fn sum<I: Iterator<Item = &'a Counts>>(parts: I) -> Self {
        let mut total = Self::default();
        parts.for_each(|part| total.merge(part));
        total
    }
}

/// Calls by latency in microseconds, which is rounded down by under 2%. Two significant digits are kept exactly.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram(BTreeMap<u64, u64>);

impl Histogram {
    pub fn record(&mut self, latency_us: u64) {
        let unit = 10u64.pow(latency_us.max(100).ilog10() - 2);
        let step = unit
            * match latency_us / unit {
                ..100 => 1,
                100..250 => 2,
                250..500 => 5,
                500.. => 10,
            };
        *self.0.entry(latency_us - latency_us % step).or_default() += 1;
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(&latency, &calls)| add(self.0.entry(latency).or_default(), calls));
    }

    pub(super) fn steps(&self) -> usize {
        self.0.len()
    }

    /// The least latency that `percent` of the calls stayed within.
    pub fn percentile_ms(&self, percent: u8) -> Option<f64> {
        let all: u128 = self.0.values().copied().map(u128::from).sum();
        let mut seen = 0;
        let (&latency_us, _) = self.0.iter().find(|&(_, &calls)| {
            seen += u128::from(calls);
            seen * 100 >= all * u128::from(percent)
        })?;
        Some(latency_us as f64 / 1000.0)
    }
}

/// Counts may come from another machine, so they cannot be trusted to be small.
fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}
