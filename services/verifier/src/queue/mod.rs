//! The fair queue. It does no I/O and reads no clock, and all that it holds can be rebuilt from rows and heartbeats.

mod gate;
mod lines;
mod retry;
mod status;
mod sweep;
#[cfg(test)]
mod tests;
mod workers;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

pub use gate::Quota;
use goalpost_schemas::internal::{Job, JobNews};
use goalpost_schemas::{Millis, SessionId, TenantId, TenantSettings};
use lines::{Lines, Tenant};
pub use retry::BACKOFF;
use retry::Retries;
use sweep::Sweep;
use workers::{Run, Worker};

use crate::messages::{Assignment, Ticket, WorkerId, short_hash};
use crate::provider::{DEFAULT_WINDOW, typical_tokens};

/// Past this, inline evidence is dropped, and workers read it from Postgres.
const MAX_INLINE_BYTES: usize = 64 << 20;
/// Past this, jobs wait in their rows for a later sweep.
const MAX_JOB_BYTES: usize = 128 << 20;
/// A tenant with fewer jobs is never turned away, so a full queue is as fair as an empty one.
const JOBS_ALWAYS_ADMITTED: usize = 64;
/// A job's names and its entries in the indexes.
const BOOKKEEPING_BYTES: usize = 768;
const INSTRUCTION_AND_ANSWER_TOKENS: u64 = 1000;
const TOKENS_PER_TOOL_CALL: u64 = 200;

pub struct Settings {
    /// Verifications at once, for a tenant with no cap of its own.
    pub tenant_cap: usize,
    /// How long a job is retried.
    pub patience: Millis,
    pub quota: Quota,
    pub window: u64,
}

pub struct Queue {
    patience: Millis,
    window: u64,
    jobs: HashMap<Ticket, Entry>,
    /// The one job that each session owes.
    sessions: HashMap<u64, Ticket>,
    lines: Lines,
    held: BTreeSet<(Millis, Ticket)>,
    doomed: BTreeSet<Ticket>,
    /// What workers have. A job that was withdrawn keeps its slot until its call ends.
    runs: HashMap<Ticket, Run>,
    workers: HashMap<WorkerId, Worker>,
    sweep: Option<Sweep>,
    wants_sweep: bool,
    /// Until the first sweep ends, nobody knows whose calls the workers already run, so caps cannot be kept.
    has_swept: bool,
    arrivals: u64,
    job_bytes: usize,
    inline_bytes: usize,
}

struct Entry {
    job: Arc<Job>,
    turn: Option<Box<[u8]>>,
    tenant: Tenant,
    session: u64,
    arrival: u64,
    arrived_at: Millis,
    bytes: usize,
    state: State,
    retries: Option<Box<Retries>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Held {
        until: Millis,
    },
    Ready {
        since: Millis,
    },
    /// Waits for a worker to report its failure, and for no provider.
    Doomed,
    Out,
}

/// A job that may start now.
pub struct Release {
    pub worker: WorkerId,
    pub assignment: Assignment,
    /// How long it was ready.
    pub waited: Millis,
}

fn session_of(tenant: &TenantId, session: &SessionId) -> u64 {
    short_hash([tenant.as_str().as_bytes(), session.as_str().as_bytes()])
}

impl Queue {
    pub fn new(settings: Settings) -> Self {
        Self {
            patience: settings.patience,
            window: settings.window,
            jobs: HashMap::new(),
            sessions: HashMap::new(),
            lines: Lines::new(settings.tenant_cap, settings.quota),
            held: BTreeSet::new(),
            doomed: BTreeSet::new(),
            runs: HashMap::new(),
            workers: HashMap::new(),
            sweep: None,
            wants_sweep: true,
            has_swept: false,
            arrivals: 0,
            job_bytes: 0,
            inline_bytes: 0,
        }
    }

    pub fn hear(&mut self, news: JobNews, now: Millis) {
        match news {
            JobNews::Asked(job) => {
                self.admit(Ticket::of(&job.tenant, &job.session, &job.id), job, State::Ready { since: now }, now)
            }
            JobNews::Withdrawn { tenant, session, id } => self.remove(Ticket::of(&tenant, &session, &id)),
        }
    }

    /// The tenants whose settings should be read and given to [`Self::set_settings`].
    pub fn take_unread_tenants(&mut self) -> Vec<TenantId> {
        self.lines.take_unread()
    }

    pub fn set_settings(&mut self, tenant: TenantId, settings: TenantSettings) {
        self.lines.set_settings(tenant, settings);
    }

    pub fn forget_settings(&mut self, tenant: TenantId) {
        self.lines.forget_settings(tenant);
    }

    /// The next job to start, if a worker has a free slot and a job's turn has come.
    pub fn release(&mut self, now: Millis) -> Option<Release> {
        self.wake(now);
        let worker = self.freest_worker()?;
        let (ticket, gate, verifier) = match self.doomed.first() {
            Some(ticket) => (*ticket, None, None),
            None => self.lines.next_turn(now).map(|turn| (turn.ticket, Some(turn.gate), turn.verifier))?,
        };
        let entry = self.jobs.get_mut(&ticket)?;
        let turn = entry.turn.take();
        self.inline_bytes -= turn.as_ref().map_or(0, |turn| turn.len());
        let (window, give_up) =
            entry.retries.as_ref().map_or((None, None), |tried| (tried.window, tried.give_up.clone()));
        let whole_window = verifier.as_ref().map_or(self.window, |own| own.window.unwrap_or(DEFAULT_WINDOW));
        let estimate = entry.estimated_tokens().min(window.unwrap_or(whole_window));
        let waited = if let State::Ready { since } = entry.state { now - since } else { 0 };
        let assignment = Assignment { ticket, job: entry.job.clone(), turn, verifier, window, give_up };
        if let Some(gate) = gate.and_then(|gate| self.lines.gate(gate)) {
            gate.pass(estimate, now);
        }
        self.start(ticket, Run::new(worker, gate.map(|gate| (gate, estimate)), now));
        Some(Release { worker, assignment, waited })
    }

    /// When [`Self::release`] may have something, though nothing else happens.
    pub fn next_wake(&self) -> Option<Millis> {
        self.freest_worker()?;
        [self.held.first().map(|held| held.0), self.lines.next_opening()].into_iter().flatten().min()
    }

    fn wake(&mut self, now: Millis) {
        while let Some(&(until, ticket)) = self.held.first()
            && until <= now
        {
            let given_up = self.jobs[&ticket].retries.as_ref().is_some_and(|tried| tried.give_up.is_some());
            self.set_state(ticket, if given_up { State::Doomed } else { State::Ready { since: until } });
        }
    }

    fn admit(&mut self, ticket: Ticket, mut job: Job, state: State, now: Millis) {
        if let Some(known) = self.jobs.get(&ticket) {
            // A sweep saw it before its news came.
            if matches!(known.state, State::Held { .. }) && known.retries.is_none() {
                self.set_state(ticket, state);
            }
            return;
        }
        let session = session_of(&job.tenant, &job.session);
        if let Some(&overtaken) = self.sessions.get(&session) {
            self.remove(overtaken);
        }
        let (tenant, tenants_jobs) = self.lines.open(&job.tenant);
        let texts = job.brief.items.iter().map(|item| &item.text).chain(&job.brief.checks);
        let bytes = BOOKKEEPING_BYTES + texts.map(String::len).sum::<usize>();
        if self.job_bytes + bytes > MAX_JOB_BYTES && tenants_jobs >= JOBS_ALWAYS_ADMITTED {
            return;
        }
        let turn = job.turn.take().filter(|turn| self.inline_bytes + turn.len() <= MAX_INLINE_BYTES);
        self.inline_bytes += turn.as_ref().map_or(0, |turn| turn.len());
        self.job_bytes += bytes;
        self.arrivals += 1;
        self.lines.change(&tenant, |line| line.jobs += 1);
        self.sessions.insert(session, ticket);
        let (job, arrival) = (Arc::new(job), self.arrivals);
        let entry =
            Entry { job, turn, tenant, session, arrival, arrived_at: now, bytes, state: State::Out, retries: None };
        self.jobs.insert(ticket, entry);
        if self.runs.contains_key(&ticket) { self.match_run(ticket) } else { self.set_state(ticket, state) }
    }

    fn remove(&mut self, ticket: Ticket) {
        if let Some(sweep) = &mut self.sweep {
            sweep.ended.insert(ticket);
        }
        self.set_state(ticket, State::Out);
        let Some(entry) = self.jobs.remove(&ticket) else { return };
        self.sessions.remove(&entry.session);
        self.job_bytes -= entry.bytes;
        self.inline_bytes -= entry.turn.map_or(0, |turn| turn.len());
        self.lines.change(&entry.tenant, |line| line.jobs -= 1);
    }

    /// Moves a job from the index of its old state to that of its new one.
    fn set_state(&mut self, ticket: Ticket, state: State) {
        let Some(entry) = self.jobs.get_mut(&ticket) else { return };
        let place = (entry.arrival, ticket);
        match std::mem::replace(&mut entry.state, state) {
            State::Held { until } => _ = self.held.remove(&(until, ticket)),
            State::Ready { .. } => self.lines.change(&entry.tenant, |line| _ = line.ready.remove(&place)),
            State::Doomed => _ = self.doomed.remove(&ticket),
            State::Out => {}
        }
        match state {
            State::Held { until } => _ = self.held.insert((until, ticket)),
            State::Ready { .. } => self.lines.change(&entry.tenant, |line| _ = line.ready.insert(place)),
            State::Doomed => _ = self.doomed.insert(ticket),
            State::Out => {}
        }
    }
}

impl Entry {
    fn estimated_tokens(&self) -> u64 {
        let brief = &self.job.brief;
        let calls = brief.calls.map_or(0, |calls| calls.count) * TOKENS_PER_TOOL_CALL;
        INSTRUCTION_AND_ANSWER_TOKENS + typical_tokens(brief.diff_bytes + self.bytes as u64) + calls
    }
}
