//! Squares the queue with the rows, which are the truth. Rows are read while jobs come and go, so what was heard
//! since the read began outranks them.

use std::collections::HashSet;

use goalpost_schemas::Millis;
use goalpost_schemas::internal::Job;

use super::{Queue, State, session_of};
use crate::messages::Ticket;

/// How long a job that only a row told of is held back, in case a worker is about to say that it has it.
pub const GRACE: Millis = 750;

pub struct Sweep {
    /// Jobs up to this arrival were known before the read began.
    known_before: u64,
    seen: HashSet<Ticket>,
    /// Their rows may have been read before their verdicts were committed.
    pub ended: HashSet<Ticket>,
}

impl Queue {
    /// Whether a job was lost that only a sweep can bring back.
    pub fn wants_sweep(&self) -> bool {
        self.wants_sweep
    }

    /// Call it before the first row is read.
    pub fn begin_sweep(&mut self, now: Millis) {
        self.wants_sweep = false;
        self.sweep = Some(Sweep { known_before: self.arrivals, seen: HashSet::new(), ended: HashSet::new() });
        self.lines.tidy(now);
        self.give_up_on_the_shut_out(now);
    }

    pub fn found(&mut self, job: Job, now: Millis) {
        let Some(sweep) = &mut self.sweep else { return };
        let ticket = Ticket::of(&job.tenant, &job.session, &job.id);
        if self.jobs.contains_key(&ticket) {
            sweep.seen.insert(ticket);
            return;
        }
        let current = self.sessions.get(&session_of(&job.tenant, &job.session));
        let overtaken = current.is_some_and(|current| self.jobs[current].arrival > sweep.known_before);
        if !overtaken && !sweep.ended.contains(&ticket) {
            self.admit(ticket, job, State::Held { until: now + GRACE }, now);
        }
    }

    /// After a `complete` read, a job that no row named is no longer owed.
    pub fn end_sweep(&mut self, complete: bool) {
        self.has_swept = true;
        let Some(sweep) = self.sweep.take().filter(|_| complete) else { return };
        let unseen = self
            .jobs
            .iter()
            .filter(|(ticket, entry)| entry.arrival <= sweep.known_before && !sweep.seen.contains(ticket));
        for ticket in unseen.map(|(ticket, _)| *ticket).collect::<Vec<_>>() {
            self.remove(ticket);
        }
    }

    /// A paused provider gets too few calls for each job to fail by itself, and none may wait for ever.
    fn give_up_on_the_shut_out(&mut self, now: Millis) {
        let tenants = self.lines.shut_out(self.patience);
        let mut given_up = Vec::new();
        for (ticket, entry) in &mut self.jobs {
            if entry.state != State::Out && now >= entry.arrived_at + self.patience && tenants.contains(&entry.tenant) {
                let why = "the verifier answered every call with 429 Too Many Requests";
                entry.retries.get_or_insert_default().give_up_after(self.patience, why);
                given_up.push(*ticket);
            }
        }
        given_up.into_iter().for_each(|ticket| self.set_state(ticket, State::Doomed));
    }
}
