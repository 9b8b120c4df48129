//! The verifier's metrics. No label names a tenant or a model, so their number is fixed.

use std::sync::LazyLock;
use std::time::Duration;

use goalpost_schemas::internal::Outcome;
use goalpost_schemas::{Millis, QueueStatus};
use goalpost_telemetry::metrics::prometheus_client::metrics::counter::Counter;
use goalpost_telemetry::metrics::prometheus_client::metrics::family::Family;
use goalpost_telemetry::metrics::prometheus_client::metrics::gauge::Gauge;
use goalpost_telemetry::metrics::prometheus_client::metrics::histogram::Histogram;
use goalpost_telemetry::metrics::{register, seconds_histogram};

use crate::provider::{Attempt, Setback};

type Counters = Family<[(&'static str, &'static str); 1], Counter>;

struct Metrics {
    waiting: Gauge,
    running: Gauge,
    slots: Gauge,
    slowed_providers: Gauge,
    oldest_wait: Gauge,
    wait: Histogram,
    call_time: Histogram,
    commit_time: Histogram,
    calls: Counters,
    verdicts: Counters,
    tokens: Counters,
}

static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    waiting: register("verifier_jobs_waiting", "Verifications that wait for a turn or a retry", Gauge::default()),
    running: register("verifier_jobs_running", "Verifications that workers have", Gauge::default()),
    slots: register("verifier_slots", "Calls that the live workers can make at once", Gauge::default()),
    slowed_providers: register("verifier_slowed_providers", "Providers slowed after 429s", Gauge::default()),
    oldest_wait: register("verifier_oldest_wait_seconds", "The age of the oldest waiting job", Gauge::default()),
    wait: register("verifier_queue_seconds", "From an attempt being ready to its release", seconds_histogram()),
    call_time: register("verifier_provider_seconds", "The length of a call to a provider", seconds_histogram()),
    commit_time: register("verifier_commit_seconds", "From a verdict to the driver's reply", seconds_histogram()),
    calls: register("verifier_calls", "Calls to providers", Family::default()),
    verdicts: register("verifier_verdicts", "Verdicts that drivers took", Family::default()),
    tokens: register("verifier_tokens", "Tokens that providers counted", Family::default()),
});

/// Only the dispatcher has a queue. Other processes show an empty one, so that a sum is right.
pub fn show_queue(status: &QueueStatus) {
    METRICS.waiting.set(status.waiting as i64);
    METRICS.running.set(status.running as i64);
    METRICS.slots.set(status.slots as i64);
    METRICS.slowed_providers.set(status.slowed_providers.len() as i64);
    METRICS.oldest_wait.set((status.oldest_wait_ms / 1000) as i64);
}

pub fn count_release(waited: Millis) {
    METRICS.wait.observe(Duration::from_millis(waited).as_secs_f64());
}

/// Returns the label that the call was counted under.
pub fn count_call(attempt: &Attempt, took: Duration) -> &'static str {
    let result = match &attempt.result {
        Ok(outcome) => label(outcome),
        Err(Setback::Transient { rate_limited: true, .. }) => "rate_limited",
        Err(Setback::Transient { .. }) => "transient",
        Err(Setback::TooLong { .. }) => "too_long",
        Err(Setback::Amended) => "amended",
    };
    METRICS.calls.get_or_create(&[("result", result)]).inc();
    METRICS.call_time.observe(took.as_secs_f64());
    if let Some(usage) = &attempt.usage {
        METRICS.tokens.get_or_create(&[("direction", "input")]).inc_by(usage.input);
        METRICS.tokens.get_or_create(&[("direction", "output")]).inc_by(usage.output);
    }
    result
}

pub fn count_verdict(outcome: &'static str, took: Duration) {
    METRICS.verdicts.get_or_create(&[("outcome", outcome)]).inc();
    METRICS.commit_time.observe(took.as_secs_f64());
}

pub fn label(outcome: &Outcome) -> &'static str {
    match outcome {
        Outcome::Decoded { .. } => "decoded",
        Outcome::Undecoded { .. } => "undecoded",
        Outcome::Failed { .. } => "failed",
        Outcome::Spent => "spent",
    }
}
