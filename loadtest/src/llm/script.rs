//! Decides what becomes of each call to the scripted LLM.

use std::f64::consts::TAU;
use std::time::{Duration, Instant};

use rand::RngExt;

use crate::mark::Mark;
use crate::scenario::LlmScript;
use crate::work::dice;

/// The 99th percentile of the standard normal distribution.
const Z_99: f64 = 2.326;
const LONGEST_LATENCY: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Verdict(Duration),
    Garbage(Duration),
    OverQuota,
    Error,
    Outage,
    Hang,
    Reset,
}

/// A quota that holds one second's worth. A call may overdraw it, so that no call is too large ever to pass.
struct Bucket {
    per_second: f64,
    level: f64,
    filled_at: Instant,
}

impl Bucket {
    fn has_room(&mut self, now: Instant) -> bool {
        self.level = self.per_second.min(self.level + (now - self.filled_at).as_secs_f64() * self.per_second);
        self.filled_at = now;
        self.level > 0.0
    }
}

pub struct Script {
    script: LlmScript,
    seed: u64,
    began: Instant,
    /// Of requests, and of tokens.
    quotas: [Option<Bucket>; 2],
}

impl Script {
    pub fn new(script: &LlmScript, seed: u64, began: Instant) -> Self {
        let bucket = |per_second| Bucket { per_second, level: per_second, filled_at: began };
        let quotas = [script.requests_per_second.map(bucket), script.tokens_per_second.map(bucket)];
        Self { script: script.clone(), seed, began, quotas }
    }

    pub fn fate(&mut self, mark: Mark, attempt: u32, tokens: u64, now: Instant) -> Fate {
        let (script, elapsed) = (&self.script, now - self.began);
        if script.outages.iter().any(|outage| (outage.at.0..outage.at.0 + outage.lasts.0).contains(&elapsed)) {
            return Fate::Outage;
        }
        if !self.quotas.iter_mut().flatten().all(|quota| quota.has_room(now)) {
            return Fate::OverQuota;
        }
        for (quota, cost) in self.quotas.iter_mut().zip([1, tokens]) {
            quota.iter_mut().for_each(|quota| quota.level -= cost as f64);
        }
        let mut random = dice(self.seed, mark.goal, u64::from(attempt) << 32 | u64::from(mark.round));
        let latency = script.p99.map_or(script.latency.0, |p99| log_normal(script.latency.0, p99.0, random.random()));
        let mut roll: f64 = random.random();
        let mishaps = [
            (script.errors, Fate::Error),
            (script.hangs, Fate::Hang),
            (script.resets, Fate::Reset),
            (script.garbage, Fate::Garbage(latency)),
        ];
        let hit = mishaps.into_iter().find(|(share, _)| {
            roll -= share;
            roll < 0.0
        });
        hit.map_or(Fate::Verdict(latency), |(_, fate)| fate)
    }
}

fn log_normal(median: Duration, p99: Duration, (u, v): (f64, f64)) -> Duration {
    let sigma = p99.div_duration_f64(median).ln() / Z_99;
    let normal = (-2.0 * (1.0 - u).ln()).sqrt() * (TAU * v).cos();
    Duration::from_secs_f64((median.as_secs_f64() * (sigma * normal).exp()).min(LONGEST_LATENCY.as_secs_f64()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mark::Cue;
    use crate::scenario::{Outage, Span};

    /// The fates of 10,000 calls of 100 tokens, one a millisecond.
    fn fates(script: LlmScript) -> Vec<Fate> {
        let began = Instant::now();
        let mut script = Script::new(&script, 1, began);
        let mark = |goal| Mark { goal, round: 1, cue: Cue::Met };
        (0..10_000).map(|call| script.fate(mark(call), 1, 100, began + Duration::from_millis(call))).collect()
    }

    fn count(script: LlmScript, fate: Fate) -> usize {
        fates(script).into_iter().filter(|found| *found == fate).count()
    }

    #[test]
    fn latency_has_the_median_and_tail_asked_for() {
        let script = LlmScript { latency: Span::seconds(2), p99: Some(Span::seconds(20)), ..LlmScript::default() };
        let seconds = |fate| if let Fate::Verdict(latency) = fate { latency.as_secs_f64() } else { f64::NAN };
        let mut latencies: Vec<f64> = fates(script).into_iter().map(seconds).collect();
        latencies.sort_by(f64::total_cmp);
        assert!((1.9..2.1).contains(&latencies[5000]) && (17.0..23.0).contains(&latencies[9900]));
    }

    #[test]
    fn quotas_errors_and_outages_take_their_share() {
        let (plain, verdict) = (LlmScript::default, Fate::Verdict(Duration::ZERO));
        assert!((109..=111).contains(&count(LlmScript { requests_per_second: Some(10.0), ..plain() }, verdict)));
        assert!((54..=56).contains(&count(LlmScript { tokens_per_second: Some(500.0), ..plain() }, verdict)));
        assert!((900..1100).contains(&count(LlmScript { errors: 0.2, resets: 0.1, ..plain() }, Fate::Reset)));
        let outages = vec![Outage { at: Span::seconds(1), lasts: Span::seconds(2) }];
        assert_eq!(count(LlmScript { outages, ..plain() }, Fate::Outage), 2000);
    }
}
