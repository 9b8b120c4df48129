//! The queue by itself, in made-up time.

mod fairness;
mod recovery;
mod retries;

use goalpost_schemas::VerifierSettings;
use goalpost_schemas::internal::{Brief, JobId};
use serde_json::json;

use super::*;
use crate::messages::{Ended, Next, Report};

const SECOND: Millis = 1000;
const MINUTE: Millis = 60 * SECOND;
const PATIENCE: Millis = 30 * MINUTE;
const WORKER: WorkerId = WorkerId(1);

/// A queue with one worker, and the tenants' settings.
struct Bench {
    queue: Queue,
    now: Millis,
    slots: usize,
    settings: HashMap<TenantId, TenantSettings>,
}

fn job(tenant: &str, session: usize) -> Job {
    Job {
        tenant: tenant.parse().unwrap(),
        session: format!("s{session}").parse().unwrap(),
        id: JobId { goal: "g".into(), seq: 1 },
        asked_at: 0,
        brief: Brief::default(),
        turn: None,
        trace: None,
    }
}

fn ticket(job: &Job) -> Ticket {
    Ticket::of(&job.tenant, &job.session, &job.id)
}

fn own_verifier() -> TenantSettings {
    let verifier: VerifierSettings =
        serde_json::from_value(json!({"url": "http://own.invalid", "model": "own"})).unwrap();
    TenantSettings { verifier: Some(verifier), ..TenantSettings::default() }
}

fn retry(after_ms: Option<Millis>, rate_limited: bool) -> Next {
    Next::Retry { why: "it is down".into(), after_ms, rate_limited }
}

impl Bench {
    fn new(slots: usize) -> Self {
        Self::with_quota(slots, Quota::default())
    }

    fn with_quota(slots: usize, quota: Quota) -> Self {
        let mut bench = Self::taking_over(slots, quota);
        bench.heartbeat(WORKER, &[]);
        bench.sweep([]);
        bench
    }

    fn taking_over(slots: usize, quota: Quota) -> Self {
        let queue = Queue::new(Settings { tenant_cap: 64, patience: PATIENCE, quota, window: DEFAULT_WINDOW });
        Self { queue, now: 0, slots, settings: HashMap::new() }
    }

    fn ask(&mut self, tenant: &str, sessions: std::ops::Range<usize>) {
        sessions.for_each(|session| self.queue.hear(JobNews::Asked(job(tenant, session)), self.now));
    }

    fn withdraw(&mut self, Job { tenant, session, id, .. }: Job) {
        self.queue.hear(JobNews::Withdrawn { tenant, session, id }, self.now);
    }

    fn sweep(&mut self, rows: impl IntoIterator<Item = Job>) {
        self.queue.begin_sweep(self.now);
        rows.into_iter().for_each(|job| self.queue.found(job, self.now));
        self.queue.end_sweep(true);
    }

    fn heartbeat(&mut self, worker: WorkerId, running: &[Ticket]) {
        let running = Some(running.to_vec());
        self.queue.report(Report { worker, slots: self.slots, ended: vec![], running, gone: false }, self.now);
    }

    fn end(&mut self, ticket: Ticket, next: Next) {
        self.end_counting(ticket, next, 0);
    }

    fn end_counting(&mut self, ticket: Ticket, next: Next, tokens: u64) {
        let ended = vec![Ended { ticket, tokens, next }];
        self.queue.report(Report { worker: WORKER, slots: self.slots, ended, running: None, gone: false }, self.now);
    }

    fn release(&mut self) -> Vec<Assignment> {
        for tenant in self.queue.take_unread_tenants() {
            let settings = self.settings.get(&tenant).cloned().unwrap_or_default();
            self.queue.set_settings(tenant, settings);
        }
        std::iter::from_fn(|| self.queue.release(self.now)).map(|release| release.assignment).collect()
    }

    /// Runs until no job is left. `answer` is given each attempt and the time, and takes none.
    fn drain(&mut self, mut answer: impl FnMut(&Assignment, Millis) -> Next) {
        while !self.queue.jobs.is_empty() {
            let released = self.release();
            if released.is_empty() {
                let wake = self.queue.next_wake().expect("a waiting job has a time to wake");
                assert!(wake > self.now, "the dispatcher would spin");
                self.now = wake;
                self.queue.begin_sweep(self.now);
                self.queue.end_sweep(false);
            }
            for assignment in released {
                let next = answer(&assignment, self.now);
                self.end(assignment.ticket, next);
            }
        }
        assert_eq!((self.queue.job_bytes, self.queue.inline_bytes, self.queue.sessions.len()), (0, 0, 0));
    }
}
