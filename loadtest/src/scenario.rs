//! What load to offer: the fields of a scenario file.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, ensure};
use goalpost_local::{NATS_SERVER_VARIABLE, POSTGRES_BIN_VARIABLE};
use goalpost_schemas::TenantSettings;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const DEFAULT_SESSIONS: usize = 64;
const DEFAULT_SESSIONS_AT_A_RATE: usize = 10_000;
const MAX_SESSIONS: usize = 100_000;
const MAX_TENANTS: usize = 1000;
const MAX_RATE: f64 = 1e6;
const MAX_ROUNDS_PER_GOAL: u32 = 5000;
const MAX_EVIDENCE_BYTES: usize = 8 << 20;
const MAX_TOOL_CALLS: usize = 1000;
const MAX_REPLICAS: usize = 16;
const LONGEST_SPAN: Duration = Duration::from_secs(30 * 86_400);

/// A duration as people write it: `250ms`, `5s`, `1h 30m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Span(pub Duration);

impl Span {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&humantime::format_duration(self.0))
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer).ok();
        let span = text.and_then(|text| humantime::parse_duration(&text).ok()).filter(|span| *span <= LONGEST_SPAN);
        span.map(Self).ok_or_else(|| serde::de::Error::custom("expected a duration up to 30 days, such as \"5s\""))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    #[default]
    Http,
    Nats,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scenario {
    pub description: String,
    /// How hosts send events. Goals are always set through HTTP.
    pub transport: Transport,
    /// Sessions at once. With a `rate`, the most that are opened to keep it.
    pub sessions: Option<usize>,
    /// Turns a second, sent at random instants whether or not earlier ones were answered.
    pub rate: Option<f64>,
    /// The load rises for this long before it is measured.
    pub ramp: Span,
    pub duration: Span,
    /// Runs exactly this many goals to their end, in place of `ramp` and `duration`.
    pub goals: Option<u64>,
    pub seed: u64,
    pub tenants: usize,
    /// The exponent of the Zipf law that gives goals to tenants; 0 is even.
    pub skew: f64,
    pub rounds_per_goal: u32,
    /// How long an agent works on a round.
    pub think: Span,
    /// A goal that is told nothing for this long is lost.
    pub patience: Span,
    /// Sessions stored before the run, which then sets its goals in them.
    pub stored_sessions: u64,
    /// Long polls held open on idle sessions throughout.
    pub idle_polls: usize,
    /// Further sessions, each with a loop that runs once a second.
    pub loops: usize,
    /// Further sessions, each with a loop that is not due for a day.
    pub waiting_loops: u64,
    /// How many goals have their log compared with what was acknowledged.
    pub audited_goals: usize,
    /// Sets goals with an `Idempotency-Key`, which makes a resend after a fault harmless.
    pub idempotency_keys: bool,
    pub turn: TurnShape,
    pub llm: LlmScript,
    pub neighbours: Option<Neighbours>,
    pub tenant_settings: TenantSettings,
    pub local: Layout,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            description: String::new(),
            transport: Transport::Http,
            sessions: None,
            rate: None,
            ramp: Span::seconds(2),
            duration: Span::seconds(10),
            goals: None,
            seed: 1,
            tenants: 32,
            skew: 0.0,
            rounds_per_goal: 8,
            think: Span::default(),
            patience: Span::seconds(120),
            stored_sessions: 0,
            idle_polls: 0,
            loops: 0,
            waiting_loops: 0,
            audited_goals: 200,
            idempotency_keys: false,
            turn: TurnShape::default(),
            llm: LlmScript::default(),
            neighbours: None,
            tenant_settings: TenantSettings::default(),
            local: Layout::default(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TurnShape {
    pub diff_bytes: usize,
    pub tool_calls: usize,
    pub tool_output_bytes: usize,
    /// The share of turns, a goal's last aside, whose check fails, so that no LLM is called.
    pub decided_by_code: f64,
    /// Sends the claim and each tool call in a request of its own.
    pub separate_requests: bool,
}

impl Default for TurnShape {
    fn default() -> Self {
        Self { diff_bytes: 2048, tool_calls: 0, tool_output_bytes: 500, decided_by_code: 0.0, separate_requests: false }
    }
}

/// How the scripted LLM behaves.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LlmScript {
    /// The median.
    pub latency: Span,
    /// Makes the latency log-normal, with this 99th percentile.
    pub p99: Option<Span>,
    /// Calls past either quota get 429 with `Retry-After`.
    pub requests_per_second: Option<f64>,
    pub tokens_per_second: Option<f64>,
    /// The share of calls answered with 500.
    pub errors: f64,
    /// The share of calls never answered.
    pub hangs: f64,
    /// The share of calls whose connection is cut.
    pub resets: f64,
    /// The share of calls answered with 200 and no verdict.
    pub garbage: f64,
    pub outages: Vec<Outage>,
}

/// Every call gets 503 from `at`, counted from the start of the ramp.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Outage {
    pub at: Span,
    pub lasts: Span,
}

/// Other tenants' verifications. The load is measured without them, and again once they are all asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Neighbours {
    pub tenants: usize,
    pub turns: u64,
    pub llm_latency: Span,
    #[serde(default)]
    pub tenant_settings: TenantSettings,
}

/// The processes of a local deployment. With no count set, it is `goalpost up`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Layout {
    pub gateways: Option<usize>,
    pub drivers: Option<usize>,
    pub verifiers: Option<usize>,
    /// `GOALPOST_` variables for its services. They stay out of reports, since one may be a key.
    #[serde(skip_serializing)]
    pub environment: BTreeMap<String, String>,
}

impl Layout {
    /// How many gateways, drivers and verifiers, when they run as separate processes.
    pub fn replicas(&self) -> Option<[usize; 3]> {
        let counts = [self.gateways, self.drivers, self.verifiers];
        counts.iter().any(Option::is_some).then(|| counts.map(|count| count.unwrap_or(1)))
    }
}

impl Scenario {
    pub fn max_sessions(&self) -> usize {
        self.sessions.unwrap_or(if self.rate.is_some() { DEFAULT_SESSIONS_AT_A_RATE } else { DEFAULT_SESSIONS })
    }

    /// Refuses what is out of range, naming the field.
    pub fn check(&self) -> anyhow::Result<()> {
        within("sessions", self.max_sessions(), 1, MAX_SESSIONS)?;
        within("rate", self.rate.unwrap_or(1.0), 0.01, MAX_RATE)?;
        within("goals", self.goals.unwrap_or(1), 1, u32::MAX.into())?;
        within("tenants", self.tenants, 1, MAX_TENANTS)?;
        within("skew", self.skew, 0.0, 10.0)?;
        within("rounds_per_goal", self.rounds_per_goal, 1, MAX_ROUNDS_PER_GOAL)?;
        within("stored_sessions", self.stored_sessions, 0, u32::MAX.into())?;
        within("loops", self.loops, 0, MAX_SESSIONS)?;
        within("waiting_loops", self.waiting_loops, 0, u32::MAX.into())?;
        within("idle_polls", self.idle_polls, 0, MAX_SESSIONS)?;
        ensure!(!self.duration.0.is_zero() && !self.patience.0.is_zero(), "duration and patience must not be zero");
        ensure!(self.goals.is_none() || self.rate.is_none(), "goals and rate exclude each other");
        ensure!(
            self.stored_sessions == 0 || self.stored_sessions >= 2 * self.max_sessions() as u64,
            "stored_sessions must be at least twice sessions ({})",
            self.max_sessions()
        );
        if let Some(neighbours) = &self.neighbours {
            within("neighbours.tenants", neighbours.tenants, 1, MAX_TENANTS)?;
            within("neighbours.turns", neighbours.turns, 1, u32::MAX.into())?;
        }
        for settings in self.neighbours.iter().map(|others| &others.tenant_settings).chain([&self.tenant_settings]) {
            let calls_out = settings.verifier.is_some() || settings.webhook.is_some();
            ensure!(!calls_out, "tenant_settings cannot set a verifier or a webhook");
        }
        self.check_turn()?;
        self.llm.check()?;
        self.check_layout()
    }

    fn check_turn(&self) -> anyhow::Result<()> {
        let turn = &self.turn;
        within("turn.diff_bytes", turn.diff_bytes, 0, MAX_EVIDENCE_BYTES)?;
        within("turn.tool_calls", turn.tool_calls, 0, MAX_TOOL_CALLS)?;
        within("turn.tool_output_bytes", turn.tool_output_bytes, 0, MAX_EVIDENCE_BYTES / turn.tool_calls.max(1))?;
        within("turn.decided_by_code", turn.decided_by_code, 0.0, 1.0)
    }

    fn check_layout(&self) -> anyhow::Result<()> {
        for count in self.local.replicas().into_iter().flatten() {
            within("each of local.gateways, local.drivers and local.verifiers", count, 1, MAX_REPLICAS)?;
        }
        // A scenario from a stranger must not choose what code is run.
        for name in self.local.environment.keys() {
            let names_program = [NATS_SERVER_VARIABLE, POSTGRES_BIN_VARIABLE].contains(&name.as_str());
            ensure!(name.starts_with("GOALPOST_") && !names_program, "local.environment cannot set {name}");
        }
        Ok(())
    }
}

impl LlmScript {
    fn check(&self) -> anyhow::Result<()> {
        let shares =
            [("errors", self.errors), ("hangs", self.hangs), ("resets", self.resets), ("garbage", self.garbage)];
        shares.iter().try_for_each(|(name, share)| within(&format!("llm.{name}"), *share, 0.0, 1.0))?;
        within("the sum of the llm's shares", shares.iter().map(|(_, share)| share).sum(), 0.0, 1.0)?;
        within("llm.requests_per_second", self.requests_per_second.unwrap_or(1.0), 0.01, 1e12)?;
        within("llm.tokens_per_second", self.tokens_per_second.unwrap_or(1.0), 0.01, 1e12)?;
        let has_tail = |p99| p99 >= self.latency && !self.latency.0.is_zero();
        self.p99.is_none_or(has_tail).then_some(()).context("llm.p99 needs an llm.latency above zero and no higher")
    }
}

fn within<T: PartialOrd + std::fmt::Display>(field: &str, value: T, least: T, most: T) -> anyhow::Result<()> {
    ensure!(least <= value && value <= most, "{field} must be between {least} and {most}, not {value}");
    Ok(())
}
