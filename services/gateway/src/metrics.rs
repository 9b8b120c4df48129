//! The gateway's metrics. No label holds a tenant, a session or anything else that a client chooses.

use std::sync::Arc;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use axum::http::StatusCode;
use goalpost_schemas::{GoalCount, ReasonCode};
use goalpost_telemetry::metrics::prometheus_client::metrics::counter::Counter;
use goalpost_telemetry::metrics::prometheus_client::metrics::family::Family;
use goalpost_telemetry::metrics::prometheus_client::metrics::gauge::Gauge;
use goalpost_telemetry::metrics::prometheus_client::metrics::histogram::Histogram;
use goalpost_telemetry::metrics::{register, seconds_histogram};

use crate::Gateway;

/// Counting reads every goal's index entry, so it is done seldom.
const COUNT_INTERVAL: Duration = Duration::from_secs(60);

type Labels<const N: usize> = [(&'static str, &'static str); N];

static REQUESTS: LazyLock<Family<[(&str, String); 2], Counter>> =
    LazyLock::new(|| register("http_requests", "HTTP requests by route and status", Family::default()));
static DURATIONS: LazyLock<Family<Labels<1>, Histogram>> = LazyLock::new(|| {
    let help = "Time to an answer's first byte by route, the wait of a long poll included";
    register("http_request_seconds", help, Family::new_with_constructor(seconds_histogram as fn() -> Histogram))
});
static POLLS: LazyLock<Gauge> = LazyLock::new(|| register("http_open_polls", "Long polls that wait", Gauge::default()));
static STREAMS: LazyLock<Gauge> =
    LazyLock::new(|| register("http_open_streams", "Open log and command streams", Gauge::default()));
static GOALS: LazyLock<Family<Labels<2>, Gauge>> = LazyLock::new(|| {
    register("goals", "Current goals by phase and reason; every gateway reports the same total", Family::default())
});
static WEBHOOKS: LazyLock<Family<Labels<1>, Counter>> =
    LazyLock::new(|| register("webhook_attempts", "Webhook deliveries by outcome", Family::default()));
static EXPIRED: LazyLock<Family<Labels<1>, Counter>> =
    LazyLock::new(|| register("retention_removed", "What retention has removed, by kind", Family::default()));

/// One route's series, which appear with its first request.
pub struct Requests {
    route: &'static str,
    ok: OnceLock<Counter>,
    durations: OnceLock<Histogram>,
}

impl Requests {
    pub fn of(route: &'static str) -> Self {
        Self { route, ok: OnceLock::new(), durations: OnceLock::new() }
    }

    pub fn record(&self, status: StatusCode, took: Duration) {
        let labels = || [("route", self.route.to_owned()), ("status", status.as_str().to_owned())];
        let counter = || REQUESTS.get_or_create_owned(&labels());
        if status == StatusCode::OK {
            self.ok.get_or_init(counter).inc()
        } else {
            counter().inc()
        };
        let durations = self.durations.get_or_init(|| DURATIONS.get_or_create_owned(&[("route", self.route)]));
        durations.observe(took.as_secs_f64());
    }
}

/// Counts as open until it is dropped.
pub struct Open(&'static Gauge);

impl Open {
    pub fn poll() -> Self {
        POLLS.inc();
        Self(&POLLS)
    }

    pub fn stream() -> Self {
        STREAMS.inc();
        Self(&STREAMS)
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.0.dec();
    }
}

pub fn webhook_attempt(outcome: &'static str) {
    WEBHOOKS.get_or_create(&[("outcome", outcome)]).inc();
}

pub fn expired(kind: &'static str, count: u64) {
    EXPIRED.get_or_create(&[("kind", kind)]).inc_by(count);
}

pub async fn count_goals(gateway: Arc<Gateway>) {
    let mut ticks = crate::every(COUNT_INTERVAL);
    loop {
        ticks.tick().await;
        match gateway.store.goal_counts(None).await {
            Ok(counts) => {
                GOALS.clear();
                // With no goal yet, a dashboard shows 0 rather than a gap.
                GOALS.get_or_create(&[("phase", "active"), ("reason", "none")]).set(0);
                for GoalCount { phase, code, count } in counts {
                    let labels = [("phase", phase.as_str()), ("reason", code.map_or("none", ReasonCode::as_str))];
                    GOALS.get_or_create(&labels).set(count as i64);
                }
            }
            Err(error) => tracing::warn!(%error, "cannot count goals"),
        }
    }
}
