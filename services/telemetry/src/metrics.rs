//! The process's Prometheus metrics.

use std::sync::LazyLock;

use parking_lot::RwLock;
pub use prometheus_client;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

/// The media type of what [`encode`] returns.
pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const SECONDS_BUCKETS: [f64; 16] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 60.0, 300.0, 1800.0];

static REGISTRY: LazyLock<RwLock<Registry>> = LazyLock::new(RwLock::default);

/// Publishes `metric` as `goalpost_<name>` and hands it back. Call it once per name, inside a `LazyLock`.
/// A counter's name gets `_total` by itself.
pub fn register<M: Metric + Clone>(name: &str, help: &str, metric: M) -> M {
    REGISTRY.write().register(format!("goalpost_{name}"), help.trim_end_matches('.'), metric.clone());
    metric
}

/// A histogram for durations from half a millisecond to half an hour.
pub fn seconds_histogram() -> Histogram {
    Histogram::new(SECONDS_BUCKETS)
}

/// Every registered metric, in the OpenMetrics text format.
pub fn encode() -> String {
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &REGISTRY.read()).expect("writing to a string cannot fail");
    text
}
