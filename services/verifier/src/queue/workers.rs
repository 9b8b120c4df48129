//! Who runs what, as told by workers' reports.

use std::collections::HashSet;

use goalpost_schemas::Millis;

use super::lines::{GateId, Tenant};
use super::{Queue, State};
use crate::messages::{Ended, Next, Report, Ticket, WorkerId};

/// A worker that is silent for this long is dead. So is an attempt that its heartbeats still do not list.
pub const SILENCE: Millis = 5000;

#[derive(Default)]
pub struct Worker {
    pub slots: usize,
    running: usize,
    heard_at: Millis,
}

pub struct Run {
    worker: WorkerId,
    began: Millis,
    /// The gate that it passed and the tokens that it was charged there. Unknown for an earlier dispatcher's run.
    charged: Option<(GateId, u64)>,
    /// Unknown until the job is.
    tenant: Option<Tenant>,
}

impl Run {
    pub fn new(worker: WorkerId, charged: Option<(GateId, u64)>, now: Millis) -> Self {
        Self { worker, began: now, charged, tenant: None }
    }
}

impl Queue {
    pub fn report(&mut self, report: Report, now: Millis) {
        for ended in report.ended {
            self.ended(report.worker, ended, now);
        }
        if report.gone {
            self.workers.remove(&report.worker);
            return self.abandon(|_, run| run.worker == report.worker);
        }
        // A worker is offered nothing until it has said what it runs.
        if report.running.is_some() {
            self.workers.entry(report.worker).or_default();
        }
        if let Some(worker) = self.workers.get_mut(&report.worker) {
            (worker.slots, worker.heard_at) = (report.slots, now);
        }
        if let Some(running) = report.running {
            self.heartbeat(report.worker, running.into_iter().collect(), now);
        }
    }

    pub fn bury_silent_workers(&mut self, now: Millis) {
        let dead: HashSet<_> =
            self.workers.extract_if(|_, worker| now > worker.heard_at + SILENCE).map(|(id, _)| id).collect();
        if !dead.is_empty() {
            self.abandon(|_, run| dead.contains(&run.worker));
        }
    }

    /// For when the silence was the dispatcher's own.
    pub fn excuse_silence(&mut self, now: Millis) {
        self.workers.values_mut().for_each(|worker| worker.heard_at = now);
        self.wants_sweep = true;
    }

    pub(super) fn freest_worker(&self) -> Option<WorkerId> {
        let free = self.workers.iter().map(|(id, worker)| (worker.slots.saturating_sub(worker.running), *id));
        free.max().filter(|(free, _)| *free > 0 && self.has_swept).map(|(_, id)| id)
    }

    pub(super) fn start(&mut self, ticket: Ticket, run: Run) {
        self.workers.entry(run.worker).or_default().running += 1;
        self.runs.insert(ticket, run);
        self.match_run(ticket);
    }

    /// Once both a job and its run are known, the job is out, and counts against its tenant's cap.
    pub(super) fn match_run(&mut self, ticket: Ticket) {
        let (Some(run), Some(entry)) = (self.runs.get_mut(&ticket), self.jobs.get(&ticket)) else { return };
        if run.tenant.replace(entry.tenant.clone()).is_none() {
            self.lines.change(&entry.tenant, |line| line.running += 1);
        }
        self.set_state(ticket, State::Out);
    }

    fn finish(&mut self, ticket: Ticket) -> Option<Run> {
        let run = self.runs.remove(&ticket)?;
        if let Some(worker) = self.workers.get_mut(&run.worker) {
            worker.running -= 1;
        }
        if let Some(tenant) = &run.tenant {
            self.lines.change(tenant, |line| line.running -= 1);
        }
        Some(run)
    }

    fn heartbeat(&mut self, worker: WorkerId, running: HashSet<Ticket>, now: Millis) {
        self.abandon(|ticket, run| run.worker == worker && now > run.began + SILENCE && !running.contains(&ticket));
        for ticket in running {
            if !self.runs.contains_key(&ticket) {
                self.start(ticket, Run::new(worker, None, now));
            }
        }
    }

    /// Their verdicts may have been committed, so they are forgotten, and a sweep brings back those still owed.
    fn abandon(&mut self, is_lost: impl Fn(Ticket, &Run) -> bool) {
        let lost: Vec<_> =
            self.runs.iter().filter(|(ticket, run)| is_lost(**ticket, run)).map(|(ticket, _)| *ticket).collect();
        for ticket in lost {
            self.finish(ticket);
            self.remove(ticket);
            self.wants_sweep = true;
        }
    }

    fn ended(&mut self, worker: WorkerId, Ended { ticket, tokens, next }: Ended, now: Millis) {
        if self.runs.get(&ticket).is_some_and(|run| run.worker != worker) {
            // It was taken for dead, and another has the job now.
            if next == Next::Done {
                self.remove(ticket);
            }
            return;
        }
        let run = self.finish(ticket);
        if let Some((gate, estimate)) = run.as_ref().and_then(|run| run.charged)
            && let Some(gate) = self.lines.gate(gate)
        {
            // An answer with no count keeps its estimate.
            gate.correct_tokens(estimate, if tokens == 0 && next == Next::Done { estimate } else { tokens }, now);
            match next {
                Next::Retry { rate_limited: true, after_ms, .. } => gate.refused(ticket, after_ms, now),
                Next::Done => gate.answered(),
                _ => {}
            }
        }
        self.follow(ticket, next, run.map_or(0, |run| now - run.began), now);
    }

    fn follow(&mut self, ticket: Ticket, next: Next, took: Millis, now: Millis) {
        let wait = match (next, self.jobs.get_mut(&ticket)) {
            (Next::Done, _) => return self.remove(ticket),
            (_, None) => return,
            (Next::Retry { why, after_ms, .. }, Some(entry)) => {
                entry.retries.get_or_insert_default().failed(&why, took, after_ms, self.patience)
            }
            (Next::Smaller { why, window }, Some(entry)) => {
                entry.retries.get_or_insert_default().too_long(why, window);
                0
            }
        };
        self.set_state(ticket, State::Held { until: now + wait });
    }
}
