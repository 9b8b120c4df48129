//! The queue as an admin sees it.

use std::cmp::Reverse;
use std::collections::HashMap;

use goalpost_schemas::{Millis, QueueStatus, TenantQueue};

use super::{Queue, State};

const MAX_LISTED: usize = 100;

impl Queue {
    pub fn status(&self, now: Millis) -> QueueStatus {
        let mut tenants = HashMap::new();
        let mut oldest_wait_ms = 0;
        for entry in self.jobs.values() {
            let empty = || TenantQueue { tenant: entry.job.tenant.clone(), waiting: 0, running: 0 };
            let counts = tenants.entry(&entry.tenant).or_insert_with(empty);
            if entry.state == State::Out {
                counts.running += 1;
            } else {
                counts.waiting += 1;
                oldest_wait_ms = oldest_wait_ms.max(now - entry.arrived_at);
            }
        }
        let mut tenants: Vec<_> = tenants.into_values().collect();
        let waiting = tenants.iter().map(|counts| counts.waiting).sum();
        tenants.sort_unstable_by_key(|counts| Reverse(counts.waiting + counts.running));
        tenants.truncate(MAX_LISTED);
        QueueStatus {
            workers: self.workers.values().filter(|worker| worker.slots > 0).count() as u64,
            slots: self.workers.values().map(|worker| worker.slots as u64).sum(),
            waiting,
            running: self.runs.len() as u64,
            oldest_wait_ms,
            tenants,
            slowed_providers: self.lines.slowed(now).take(MAX_LISTED).collect(),
        }
    }
}
