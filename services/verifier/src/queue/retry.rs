//! How long a job waits after a failed attempt, and when it is given up.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use goalpost_schemas::Millis;

use crate::provider::MAX_SHRINKS;

/// Jitter adds up to as much again.
pub const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(Duration::from_secs(15))
    .without_max_times()
    .with_jitter();

/// What a job's failed attempts have shown.
#[derive(Debug)]
pub struct Retries {
    backoff: ExponentialBackoff,
    /// Time spent in failed calls and in the waits after them. Waiting for a turn is not counted.
    trouble: Millis,
    shrinks: u32,
    /// Why the last attempt failed.
    pub why: String,
    pub window: Option<u64>,
    pub give_up: Option<String>,
}

impl Default for Retries {
    fn default() -> Self {
        Self { backoff: BACKOFF.build(), trouble: 0, shrinks: 0, why: String::new(), window: None, give_up: None }
    }
}

impl Retries {
    /// The wait after a call that failed in `took`. If it would outlast `patience`, the job is given up then.
    pub fn failed(&mut self, why: &str, took: Millis, asked: Option<Millis>, patience: Millis) -> Millis {
        why.clone_into(&mut self.why);
        let backoff = self.backoff.next().map_or(0, |wait| wait.as_millis() as Millis);
        let wait = backoff.max(asked.unwrap_or(0));
        let left = patience.saturating_sub(self.trouble + took);
        if wait >= left {
            self.give_up_after(patience, why);
        }
        self.trouble += took + wait.min(left);
        wait.min(left)
    }

    pub fn give_up_after(&mut self, patience: Millis, why: &str) {
        let patience = humantime::format_duration(Duration::from_millis(patience));
        self.give_up = Some(format!("gave up after {patience}: {why}"));
    }

    pub fn too_long(&mut self, why: String, window: u64) {
        self.why.clone_from(&why);
        self.shrinks += 1;
        self.window = Some(window);
        if self.shrinks > MAX_SHRINKS {
            self.give_up = Some(why);
        }
    }
}
