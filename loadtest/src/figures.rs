//! The result of one measured run, as the JSON report holds it.

use std::collections::BTreeMap;
use std::fmt;

use goalpost_schemas::TenantId;
use serde::Serialize;

use crate::llm::LlmTotals;
use crate::scenario::Scenario;
use crate::tally::{Faults, Finished, Percentiles};

/// The generator runs on one thread.
const SATURATED_CORES: f64 = 0.9;
const TOO_LATE_MS: f64 = 50.0;

#[derive(Clone, Debug, Serialize)]
pub struct Figures {
    pub scenario: Scenario,
    /// `scripted`, unless a real provider judged.
    pub model: String,
    pub spent_usd: Option<f64>,
    /// The length of the measured window, over which the three rates are taken.
    pub seconds: f64,
    pub offered_per_s: f64,
    pub rounds_per_s: f64,
    /// Rounds that the LLM judged.
    pub verdicts_per_s: f64,
    /// In the whole run, the ramp included, as `llm` counts its calls.
    pub verdicts: u64,
    pub largest_backlog: u64,
    pub latency: Latency,
    /// The one with the highest p99.
    pub worst_tenant: Option<(TenantId, Percentiles)>,
    /// The longest that a host waited for any answer, the ramp included.
    pub longest_wait_ms: f64,
    pub llm: LlmTotals,
    /// Goals that ended as they should.
    pub goals: u64,
    pub audited_goals: usize,
    /// How long after it was due each run of a loop reached its host.
    pub loop_delay: Percentiles,
    pub faults: Faults,
    /// Attempts that were sent again: those that failed, and those that got 429.
    pub failed_requests: u64,
    pub throttled_requests: u64,
    pub last_failure: Option<String>,
    pub generator: GeneratorHealth,
    pub processes: BTreeMap<String, Cost>,
    pub postgres: Option<PostgresCost>,
    pub timeline: Vec<Point>,
    #[serde(skip)]
    pub(crate) finished: Vec<Finished>,
}

impl Figures {
    /// Whether any round was measured, and every answer was right.
    pub fn passed(&self) -> bool {
        self.faults.total() == 0 && self.latency.total.count > 0
    }

    pub fn cpu_ms_per_round(&self) -> f64 {
        self.processes.values().map(|cost| cost.cpu_ms_per_round).sum()
    }

    pub fn per_verdict(&self, count: u64) -> f64 {
        count as f64 / self.verdicts.max(1) as f64
    }

    /// What fixed sessions would reach if a round took only the agent's and the LLM's time.
    pub fn ideal_rounds_per_s(&self) -> Option<f64> {
        let scenario = &self.scenario;
        let llm_s = self.latency.provider.mean_ms / 1000.0 * self.verdicts_per_s / self.rounds_per_s;
        let waits = !(scenario.think.0 + scenario.llm.latency.0).is_zero();
        (waits && scenario.rate.is_none() && scenario.goals.is_none() && self.rounds_per_s > 0.0)
            .then(|| scenario.max_sessions() as f64 / (scenario.think.0.as_secs_f64() + llm_s))
    }
}

/// From the scheduled send until the host is told what follows. The parts are of rounds that the LLM judged.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Latency {
    pub total: Percentiles,
    /// Until the LLM gets the call that it answers: the turn's commit, the queue and any retries.
    pub queue: Percentiles,
    pub provider: Percentiles,
    /// From the LLM's answer: the verdict's commit and the command's way to the host.
    pub commit: Percentiles,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Cost {
    pub cpu_ms_per_round: f64,
    pub cores: f64,
    pub peak_memory_mib: f64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct PostgresCost {
    pub stored_bytes_per_round: f64,
    pub wal_bytes_per_round: f64,
    pub connections: i64,
    /// The most that were in a statement or a transaction in any sample.
    pub most_busy_connections: i64,
}

#[derive(Clone, Debug, Serialize)]
pub struct GeneratorHealth {
    pub cores: f64,
    pub p99_lateness_ms: f64,
    pub unsent_turns: usize,
    /// Present when the generator, not the deployment, may have set the figures.
    pub limit: Option<String>,
}

impl GeneratorHealth {
    pub fn new(cores: f64, p99_lateness_ms: f64, unsent_turns: usize) -> Self {
        let health = Self { cores, p99_lateness_ms, unsent_turns, limit: None };
        let limit = if health.is_saturated() {
            Some("its thread was busy all the time".to_owned())
        } else if unsent_turns > 0 {
            Some(format!("{unsent_turns} turns were never sent, because all its sessions were waiting"))
        } else {
            (p99_lateness_ms > TOO_LATE_MS).then(|| format!("it sent up to {p99_lateness_ms:.0} ms late (p99)"))
        };
        Self { limit, ..health }
    }

    pub fn is_saturated(&self) -> bool {
        self.cores >= SATURATED_CORES
    }
}

/// What happened since the point before.
#[derive(Clone, Debug, Serialize)]
pub struct Point {
    /// Counted from the start of the ramp.
    pub at_s: f64,
    pub offered_per_s: f64,
    pub rounds_per_s: f64,
    pub backlog: u64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub memory_mib: BTreeMap<String, f64>,
    pub busy_connections: Option<i64>,
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { at_s, rounds_per_s, backlog, p99_ms, .. } = self;
        write!(f, "{at_s:.0} s: {rounds_per_s:.0} rounds/s, p99 {p99_ms:.1} ms, backlog {backlog}")
    }
}
