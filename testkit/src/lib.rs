//! Starts the real binary, on real Postgres and NATS, for tests.
//!
//! Everything here panics when it fails. Whatever it starts or creates goes when it is dropped, or at the latest when
//! the test binary ends, however that happens.

pub mod agents;
mod deployment;
mod manual;
mod program;
mod scratch;
pub mod scripted;
mod stack;
mod tenant;

use std::time::{Duration, Instant};

pub use deployment::{Deployment, Service};
pub use goalpost_local::{Process, Signal, free_port};
pub use manual::{manual, repository};
pub use program::{Outcome, binary, goalpost, http, outcome, outcome_within, tool};
pub use scratch::scratch;
pub use stack::Stack;
pub use tenant::Tenant;

/// The admin token of every stack and deployment that tests start.
pub const ADMIN_TOKEN: &str = "admin-token-for-tests-0123456789abcdef";

/// How long to wait for what must happen. It is long because machines get busy, and a passing test never spends it.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Asks until `probe` gives a value.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}
