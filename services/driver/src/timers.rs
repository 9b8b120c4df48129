//! The sessions that are due soon. All others wait in their rows.

use std::collections::BTreeSet;
use std::time::Duration;

use goalpost_schemas::{Millis, SessionKey, now};
use goalpost_store::Lease;

/// Rows are read this far ahead, which is longer than the time between two reads.
const HORIZON_MS: Millis = 2500;
const MAX_READ: usize = 10_000;

#[derive(Default)]
pub struct Timers {
    due: BTreeSet<(Millis, SessionKey)>,
    /// The last read was cut short.
    more: bool,
}

impl Timers {
    pub async fn read(&mut self, lease: &Lease, shards: &[u8]) -> goalpost_store::Result<()> {
        self.due = lease.due(shards, now() + HORIZON_MS, MAX_READ).await?.into_iter().collect();
        self.more = self.due.len() == MAX_READ;
        Ok(())
    }

    pub fn needs_read(&self) -> bool {
        self.more && self.due.is_empty()
    }

    pub fn set(&mut self, key: SessionKey, at: Millis, now: Millis) {
        if at <= now + HORIZON_MS {
            self.due.insert((at, key));
        }
    }

    pub async fn first_is_due(&self) {
        match self.due.first() {
            Some((at, _)) => tokio::time::sleep(Duration::from_millis(at.saturating_sub(now()))).await,
            None => std::future::pending().await,
        }
    }

    pub fn pop_due(&mut self, now: Millis) -> Option<SessionKey> {
        self.due.first().filter(|(at, _)| *at <= now)?;
        self.due.pop_first().map(|(_, key)| key)
    }
}
