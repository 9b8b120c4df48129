//! The settings of a verifier process.

use std::path::PathBuf;
use std::time::Duration;

use crate::ProviderConfig;

/// A heartbeat lists every running job, and must fit one NATS message.
const MAX_SLOTS: i64 = 40_000;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "verifier-service")]
pub struct Config {
    #[command(flatten)]
    pub provider: ProviderConfig,
    /// Calls that this process makes at once
    #[arg(id = "verifier-slots", long, env = "GOALPOST_VERIFIER_SLOTS", value_name = "N", default_value_t = 12_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=MAX_SLOTS))]
    pub slots: u32,
    /// Verifications at once for a tenant with no cap of its own
    #[arg(long, env = "GOALPOST_MAX_VERIFICATIONS", value_name = "N", default_value_t = 64)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub max_verifications: u32,
    /// How long a failing verification is retried before its goal is disarmed
    #[arg(id = "verifier-retry-for", long, env = "GOALPOST_VERIFIER_RETRY_FOR", value_name = "DURATION")]
    #[arg(default_value = "30m", value_parser = positive_duration)]
    pub retry_for: Duration,
    /// How long running calls may go on after SIGTERM, before others make them again
    #[arg(id = "verifier-drain", long, env = "GOALPOST_VERIFIER_DRAIN", value_name = "DURATION")]
    #[arg(default_value = "5s", value_parser = humantime::parse_duration)]
    pub drain: Duration,
    /// A folder where local hosts name a verifier for their own session; used only when no other is set
    #[arg(long, env = "GOALPOST_SESSION_VERIFIERS", value_name = "DIR", hide = true)]
    pub session_verifiers: Option<PathBuf>,
}

pub(crate) fn positive_duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_hours(24);
    let duration = humantime::parse_duration(text).ok().filter(|duration| !duration.is_zero() && *duration <= LONGEST);
    duration.ok_or_else(|| "must be a duration such as 90s or 5m, above zero and at most 24h".to_owned())
}
