//! Counts and times what a run does.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::hosts::{Fault, FaultKind};

const MAX_EXAMPLES: usize = 10;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Percentiles {
    pub count: u64,
    pub mean_ms: f64,
    pub p50_ms: f64,
    pub p95_ms: f64,
    pub p99_ms: f64,
    pub max_ms: f64,
}

/// Durations to two significant digits, in microseconds.
pub struct Timings(Histogram<u64>);

impl Default for Timings {
    fn default() -> Self {
        Self(Histogram::new(2).expect("two digits are allowed"))
    }
}

impl Timings {
    pub fn add(&mut self, took: Duration) {
        self.0.record(took.as_micros() as u64).expect("the histogram grows");
    }

    pub fn percentiles(&self) -> Percentiles {
        let at = |quantile| self.0.value_at_quantile(quantile) as f64 / 1000.0;
        let (count, mean_ms) = (self.0.len(), self.0.mean() / 1000.0);
        Percentiles { count, mean_ms, p50_ms: at(0.5), p95_ms: at(0.95), p99_ms: at(0.99), max_ms: at(1.0) }
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Faults {
    pub counts: BTreeMap<FaultKind, u64>,
    /// The first few.
    pub examples: Vec<Fault>,
}

impl Faults {
    pub fn add(&mut self, session: u64, fault: Fault) {
        *self.counts.entry(fault.kind).or_default() += 1;
        if self.examples.len() < MAX_EXAMPLES {
            self.examples.push(Fault { detail: format!("session s{session}: {}", fault.detail), ..fault });
        }
    }

    pub fn total(&self) -> u64 {
        self.counts.values().sum()
    }
}

/// A goal that was carried to its end.
#[derive(Clone, Copy, Debug)]
pub struct Finished {
    pub goal: u64,
    pub session: u64,
    pub rounds: u32,
}

/// One round, from its scheduled send until its host was told what follows.
pub struct Round {
    pub tenant: usize,
    pub scheduled: Instant,
    /// When the LLM got the call that it answered, and when it answered. Absent when code decided.
    pub call: Option<(Instant, Instant)>,
    pub told: Instant,
}

/// What happened since the last point of the timeline.
#[derive(Default)]
pub struct Interval {
    pub offered: u64,
    pub latency: Timings,
}

pub struct Tally {
    /// The end of the ramp.
    pub from: Instant,
    pub until: Option<Instant>,
    /// Turns scheduled, and rounds and verdicts finished, between `from` and `until`.
    pub offered: u64,
    pub rounds: u64,
    pub verdicts: u64,
    pub verdicts_with_ramp: u64,
    /// Turns that are due or out, and not answered.
    pub backlog: u64,
    pub largest_backlog: u64,
    /// Of the rounds scheduled between `from` and `until`, however late they end.
    pub total: Timings,
    pub queue: Timings,
    pub provider: Timings,
    pub commit: Timings,
    pub by_tenant: BTreeMap<usize, Timings>,
    /// How late the generator's own clock fired.
    pub lateness: Timings,
    /// The longest that any host waited for any answer.
    pub longest_wait: Duration,
    pub interval: Interval,
    pub goals: u64,
    pub faults: Faults,
    pub finished: Vec<Finished>,
}

impl Tally {
    pub fn new(from: Instant) -> Self {
        Self {
            from,
            until: None,
            offered: 0,
            rounds: 0,
            verdicts: 0,
            verdicts_with_ramp: 0,
            backlog: 0,
            largest_backlog: 0,
            total: Timings::default(),
            queue: Timings::default(),
            provider: Timings::default(),
            commit: Timings::default(),
            by_tenant: BTreeMap::new(),
            lateness: Timings::default(),
            longest_wait: Duration::ZERO,
            interval: Interval::default(),
            goals: 0,
            faults: Faults::default(),
            finished: Vec::new(),
        }
    }

    fn is_measured(&self, instant: Instant) -> bool {
        self.from <= instant && self.until.is_none_or(|until| instant <= until)
    }

    pub fn offer(&mut self, scheduled: Instant) {
        self.offered += u64::from(self.is_measured(scheduled));
        self.interval.offered += 1;
        self.backlog += 1;
        self.largest_backlog = self.largest_backlog.max(self.backlog);
    }

    pub fn record(&mut self, round: &Round) {
        let (took, judged) = (round.told - round.scheduled, u64::from(round.call.is_some()));
        self.verdicts_with_ramp += judged;
        self.interval.latency.add(took);
        if self.is_measured(round.told) {
            self.rounds += 1;
            self.verdicts += judged;
        }
        if !self.is_measured(round.scheduled) {
            return;
        }
        self.total.add(took);
        self.by_tenant.entry(round.tenant).or_default().add(took);
        if let Some((came, answered)) = round.call {
            self.queue.add(came - round.scheduled);
            self.provider.add(answered - came);
            self.commit.add(round.told - answered);
        }
    }

    /// Keeps an even sample of at most `kept` goals for the audit.
    pub fn finish(&mut self, goal: Finished, kept: usize) {
        self.goals += 1;
        if self.finished.len() < kept {
            self.finished.push(goal);
        } else if let Some(place) = self.finished.get_mut(rand::random_range(0..self.goals) as usize) {
            *place = goal;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_that_ends_after_the_window_counts_for_latency_and_not_for_throughput() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut tally = Tally::new(at(10));
        tally.until = Some(at(20));
        tally.record(&Round { tenant: 0, scheduled: at(5), call: None, told: at(11) });
        tally.record(&Round { tenant: 0, scheduled: at(19), call: Some((at(20), at(22))), told: at(26) });
        assert_eq!((tally.rounds, tally.verdicts, tally.total.percentiles().count), (1, 0, 1));
        let parts = [&tally.total, &tally.queue, &tally.provider, &tally.commit];
        assert_eq!(parts.map(|part| (part.percentiles().p50_ms / 1000.0).round()), [7.0, 1.0, 2.0, 4.0]);
    }
}
