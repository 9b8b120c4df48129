//! The queue as people see it.

use std::cmp::Reverse;
use std::collections::HashMap;

use goalpost_schemas::{Millis, QueueStatus, SessionId, TenantId, TenantQueue};

use super::{Queue, State, session_of};

const MAX_LISTED: usize = 100;

impl Queue {
    /// What holds up the session's job, if it is in the queue.
    pub fn explain(&self, tenant: &TenantId, session: &SessionId) -> Option<String> {
        let entry = self.jobs.get(self.sessions.get(&session_of(tenant, session))?)?;
        Some(match (&entry.retries, entry.state) {
            (Some(tried), _) => format!("{}; it is being tried again", tried.why),
            (None, State::Out) => "the model has not answered yet".to_owned(),
            (None, _) => "it is queued for a free slot, under its tenant's cap and its provider's quota".to_owned(),
        })
    }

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
