//! Logs, traces and metrics.

mod context;
mod export;
mod logs;
pub mod metrics;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use context::{Parent, add_link, traceparent};
pub use logs::{Config, LogFormat};
use opentelemetry_sdk::trace::SdkTracerProvider;
#[doc(hidden)]
pub use tracing;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// How long a dead collector may hold up the end of the process.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// Sends the spans that are still queued when it is dropped.
#[must_use]
pub struct Guard(Option<SdkTracerProvider>);

impl Drop for Guard {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.take().map(|provider| provider.shutdown_with_timeout(FLUSH_TIMEOUT)) {
            tracing::warn!(%error, "the last spans did not reach the collector");
        }
    }
}

/// Sets up logs on standard error, and traces if an OTLP endpoint is set. Call it once, outside any async runtime.
pub fn init(config: &Config, service_name: &'static str, default_level: LevelFilter) -> anyhow::Result<Guard> {
    let provider = export::provider(service_name)?;
    let logs = tracing_subscriber::registry().with(logs::layer(config, default_level, std::io::stderr));
    match &provider {
        Some(provider) => {
            logs.with(export::layer(provider)).try_init()?;
            context::enable(opentelemetry_sdk::trace::Config::default().sampler);
        }
        None => logs.try_init()?,
    }
    Ok(Guard(provider))
}
