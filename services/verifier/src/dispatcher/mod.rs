//! Feeds the [`Queue`] with news, reports and rows, and sends workers what it releases.

mod lease;

use std::collections::HashMap;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use goalpost_bus::{Bus, Message, parcels, subjects};
use goalpost_schemas::internal::{Brief, Job, JobNews};
use goalpost_schemas::{Millis, TenantId, TenantSettings};
use goalpost_store::{Result, Store};
pub use lease::campaign;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior};

use crate::messages::{self, Assignment, Next, OwnWorker, REPORTS, ROLL_CALL, Report, WorkerId};
use crate::queue::{Queue, Quota, Settings};
use crate::{Config, metrics};

const TICK: Millis = 1000;
/// Between sweeps. A sweep reads every armed goal, so the rest after a long one is longer.
const MIN_REST: Millis = 4000;
const MAX_REST: Millis = 60_000;
const REST_PER_SWEEP_TIME: u64 = 50;
const MAX_MESSAGES_AT_ONCE: usize = 64;
/// A batch is sent once it is this large, which leaves room in its message for one more job.
const BATCH_BYTES: usize = 64 * 1024;

struct Dispatcher {
    queue: Queue,
    store: Store,
    bus: Bus,
    own_worker: OwnWorker,
    epoch: Instant,
    last_tick: Millis,
    sweep_began: Millis,
    next_sweep: Millis,
    sweep: Option<BoxStream<'static, Result<Vec<Job>>>>,
    settings: JoinSet<Result<Vec<(TenantId, TenantSettings)>>>,
    /// The failed attempts since the last tick, and the cause of the latest. They make one line in the log.
    setbacks: Option<(u64, String)>,
}

impl Dispatcher {
    fn new(config: &Config, store: Store, bus: Bus, own_worker: OwnWorker) -> Self {
        let provider = &config.provider;
        let queue = Queue::new(Settings {
            tenant_cap: config.max_verifications as usize,
            patience: config.retry_for.as_millis() as Millis,
            quota: Quota {
                model: None,
                requests_per_minute: provider.requests_per_minute,
                tokens_per_minute: provider.tokens_per_minute,
            },
            window: provider.window,
        });
        let (epoch, settings) = (Instant::now(), JoinSet::new());
        Self {
            queue,
            store,
            bus,
            own_worker,
            epoch,
            last_tick: 0,
            sweep_began: 0,
            next_sweep: 0,
            sweep: None,
            settings,
            setbacks: None,
        }
    }

    async fn run(mut self) -> anyhow::Result<()> {
        let mut subscriptions = Vec::new();
        for subject in [subjects::JOBS, REPORTS, subjects::QUEUE_STATUS, subjects::JOB_STATUS, subjects::TENANT_CHANGED]
        {
            subscriptions.push(self.bus.client().subscribe(subject).await?);
        }
        let mut inbox = stream::select_all(subscriptions).ready_chunks(MAX_MESSAGES_AT_ONCE);
        let mut reconnections = self.bus.reconnections();
        reconnections.mark_changed();
        let mut ticks = tokio::time::interval(Duration::from_millis(TICK));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let wake = self.queue.next_wake().filter(|_| self.bus.is_connected());
            let wake = wake.map(|wake| self.epoch + Duration::from_millis(wake));
            tokio::select! {
                Some(batch) = inbox.next() => self.read(batch).await,
                Some(page) = async { Some(self.sweep.as_mut()?.next().await) } => self.swept(page),
                Some(settings) = self.settings.join_next() => self.apply_settings(settings?),
                Ok(()) = reconnections.changed() => self.call_the_roll().await,
                _ = ticks.tick() => self.tick(),
                Some(()) = async { tokio::time::sleep_until(wake?).await; Some(()) } => {}
            }
            self.release().await;
            self.start_reads();
        }
    }

    /// Monotonic, so a change of the system's clock moves no deadline.
    fn now(&self) -> Millis {
        self.epoch.elapsed().as_millis() as Millis
    }

    async fn read(&mut self, batch: Vec<Message>) {
        let now = self.now();
        for message in batch {
            match message.subject.as_str() {
                subjects::JOBS => {
                    for (mut news, turn) in messages::read_parcels(&message) {
                        if let JobNews::Asked(job) = &mut news {
                            job.turn = turn;
                        }
                        self.queue.hear(news, now);
                    }
                }
                REPORTS => messages::read(&message).into_iter().for_each(|report| self.report(report, now)),
                subjects::TENANT_CHANGED => {
                    let tenant = String::from_utf8_lossy(&message.payload).parse();
                    tenant.into_iter().for_each(|tenant| self.queue.forget_settings(tenant));
                }
                subjects::JOB_STATUS => {
                    if let (Some((tenant, session)), Some(reply)) = (messages::read(&message), message.reply) {
                        messages::publish(&self.bus, reply, &self.queue.explain(&tenant, &session)).await;
                    }
                }
                _status => {
                    if let Some(reply) = message.reply {
                        messages::publish(&self.bus, reply, &self.queue.status(now)).await;
                    }
                }
            }
        }
    }

    fn report(&mut self, report: Report, now: Millis) {
        for ended in &report.ended {
            if let Next::Retry { why, .. } | Next::Smaller { why, .. } = &ended.next {
                let (count, latest) = self.setbacks.get_or_insert_default();
                *count += 1;
                latest.clone_from(why);
            }
        }
        self.queue.report(report, now);
    }

    async fn call_the_roll(&mut self) {
        self.queue.excuse_silence(self.now());
        messages::publish(&self.bus, ROLL_CALL, &()).await;
    }

    fn tick(&mut self) {
        let now = self.now();
        let stalled = now > std::mem::replace(&mut self.last_tick, now) + 2 * TICK;
        if stalled || !self.bus.is_connected() {
            self.queue.excuse_silence(now);
        }
        self.queue.bury_silent_workers(now);
        metrics::show_queue(&self.queue.status(now));
        if let Some((attempts, latest)) = self.setbacks.take() {
            tracing::warn!(attempts, latest, "verifications will be tried again");
        }
    }

    fn start_reads(&mut self) {
        if self.sweep.is_none() && (self.queue.wants_sweep() || self.last_tick >= self.next_sweep) {
            self.queue.begin_sweep(self.now());
            self.sweep = Some(self.store.clone().owed_jobs().boxed());
            self.sweep_began = self.now();
        }
        if self.settings.is_empty()
            && let tenants = self.queue.take_unread_tenants()
            && !tenants.is_empty()
        {
            let store = self.store.clone();
            self.settings.spawn(async move { store.settings_of(tenants).await });
        }
    }

    fn swept(&mut self, page: Option<Result<Vec<Job>>>) {
        let now = self.now();
        let complete = match page {
            Some(Ok(jobs)) => return jobs.into_iter().for_each(|job| self.queue.found(job, now)),
            Some(Err(error)) => {
                tracing::warn!(%error, "cannot read the verifications that are owed");
                false
            }
            None => true,
        };
        self.queue.end_sweep(complete);
        self.sweep = None;
        let rest = ((now - self.sweep_began) * REST_PER_SWEEP_TIME).clamp(MIN_REST, MAX_REST);
        self.next_sweep = now + if complete { rest } else { 1 };
    }

    /// After a failure, the next sweep asks for the same tenants again.
    fn apply_settings(&mut self, read: Result<Vec<(TenantId, TenantSettings)>>) {
        match read {
            Ok(all) => all.into_iter().for_each(|(tenant, settings)| self.queue.set_settings(tenant, settings)),
            Err(error) => tracing::warn!(%error, "cannot read tenants' settings"),
        }
    }

    async fn release(&mut self) {
        let now = self.now();
        let mut batches: HashMap<WorkerId, Vec<u8>> = HashMap::new();
        let mut own = Vec::new();
        while self.bus.is_connected()
            && let Some(release) = self.queue.release(now)
        {
            metrics::count_release(release.waited);
            if release.worker == self.own_worker.id {
                own.push(release.assignment);
                continue;
            }
            let batch = batches.entry(release.worker).or_default();
            append(batch, release.assignment, self.bus.client().max_payload().saturating_sub(BATCH_BYTES));
            if batch.len() >= BATCH_BYTES {
                send(&self.bus, release.worker, std::mem::take(batch)).await;
            }
        }
        if !own.is_empty() {
            self.own_worker.assignments.send(own).ok();
        }
        for (worker, batch) in batches.into_iter().filter(|(_, batch)| !batch.is_empty()) {
            send(&self.bus, worker, batch).await;
        }
    }
}

async fn send(bus: &Bus, worker: WorkerId, batch: Vec<u8>) {
    bus.tell(worker.subject().into(), batch, None).await;
}

/// A job that fits no message could never be delivered, so it is sent bare, to be failed.
fn append(batch: &mut Vec<u8>, assignment: Assignment, max_bytes: usize) {
    let start = batch.len();
    parcels::push(batch, &assignment, assignment.turn.as_deref().unwrap_or_default());
    if batch.len() - start > max_bytes {
        batch.truncate(start);
        let job = Job { brief: Brief::default(), ..Job::clone(&assignment.job) }.into();
        let give_up = Some("the goal's items are too large for a NATS message; shorten them".to_owned());
        parcels::push(batch, &Assignment { job, give_up, ..assignment }, &[]);
    }
}
