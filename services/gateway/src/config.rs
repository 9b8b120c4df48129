//! The gateway's settings.

const MIB: u64 = 1024 * 1024;
/// Anything shorter could be guessed.
const MIN_ADMIN_TOKEN_BYTES: usize = 16;

#[derive(Clone, clap::Args)]
#[group(id = "gateway")]
pub struct Config {
    /// The token that manages tenants and reads everything; without it nobody is admin
    #[arg(long, env = "GOALPOST_ADMIN_TOKEN", hide_env_values = true)]
    pub admin_token: Option<String>,
    /// Requests a second that this gateway takes from one tenant, unless the tenant has its own cap
    #[arg(long, env = "GOALPOST_REQUESTS_PER_SECOND", default_value_t = 5000, value_parser = positive())]
    pub requests_per_second: u64,
    /// The largest request body, unless the tenant has its own cap
    #[arg(long, env = "GOALPOST_MAX_BODY_BYTES", default_value_t = 16 * MIB, value_parser = positive())]
    pub max_body_bytes: u64,
    /// Bytes of large bodies that are in memory at once; one tenant may use half of them
    #[arg(long, env = "GOALPOST_BODY_MEMORY_BYTES", default_value_t = 128 * MIB, value_parser = positive())]
    pub body_memory_bytes: u64,
    /// Seconds that a client has to send a body
    #[arg(long, env = "GOALPOST_BODY_TIMEOUT_S", default_value_t = 60, value_parser = positive())]
    pub body_timeout_s: u64,
    /// Open connections; further ones wait to be accepted
    #[arg(long, env = "GOALPOST_MAX_CONNECTIONS", default_value_t = 40_000, value_parser = positive())]
    pub max_connections: u64,
    /// Milliseconds that a stopping gateway goes on taking requests while it reports that it is not ready
    #[arg(long, env = "GOALPOST_DRAIN_MS", default_value_t = 200)]
    pub drain_ms: u64,
    /// Days that evidence is kept after its goal ends, unless the tenant has its own setting
    #[arg(long, env = "GOALPOST_EVIDENCE_RETENTION_DAYS", default_value_t = 30)]
    pub evidence_retention_days: u64,
    /// Days that a session with nothing in progress is kept after its last input, unless the tenant has its own setting
    #[arg(long, env = "GOALPOST_SESSION_RETENTION_DAYS", default_value_t = 365, value_parser = positive())]
    pub session_retention_days: u64,
    /// Days that the daily totals of usage are kept, also those of deleted tenants
    #[arg(long, env = "GOALPOST_USAGE_RETENTION_DAYS", default_value_t = 3650)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    pub usage_retention_days: u16,
    /// Seconds between sweeps for what has expired
    #[arg(long, env = "GOALPOST_SWEEP_INTERVAL_S", default_value_t = 600, value_parser = positive())]
    pub sweep_interval_s: u64,
}

fn positive() -> clap::builder::RangedU64ValueParser {
    clap::value_parser!(u64).range(1..=u64::from(u32::MAX))
}

impl Config {
    /// Without the line end that a file of secrets adds.
    pub(crate) fn admin_token(&self) -> Option<&str> {
        self.admin_token.as_deref().map(str::trim).filter(|token| !token.is_empty())
    }

    /// Finds settings that cannot work.
    pub fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.admin_token().is_none_or(|token| token.len() >= MIN_ADMIN_TOKEN_BYTES),
            "GOALPOST_ADMIN_TOKEN must be at least {MIN_ADMIN_TOKEN_BYTES} characters long; try `openssl rand -hex 24`"
        );
        anyhow::ensure!(
            self.max_body_bytes <= self.largest_body(),
            "GOALPOST_BODY_MEMORY_BYTES must be at least twice GOALPOST_MAX_BODY_BYTES"
        );
        Ok(())
    }

    /// One tenant's share of the memory for bodies. No cap can be higher.
    pub(crate) fn largest_body(&self) -> u64 {
        self.body_memory_bytes / 2
    }
}
