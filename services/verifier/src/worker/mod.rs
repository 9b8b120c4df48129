//! Makes the attempts that the dispatcher assigns, and tells it what is running and what has ended.

mod attempt;
mod providers;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use attempt::Attempts;
use futures::{FutureExt, StreamExt};
use goalpost_bus::Bus;
use goalpost_store::Store;
use nix::sys::resource::{Resource, getrlimit};
use providers::Providers;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;

use crate::Config;
use crate::messages::{self, Assignment, Ended, OwnWorker, REPORTS, ROLL_CALL, Report, Ticket, WorkerId};

const HEARTBEAT: Duration = Duration::from_secs(1);
/// Keeps a report well within a NATS message.
const MAX_ENDED_PER_REPORT: usize = 512;
/// Open files that are left for everything but calls.
const SPARE_FILES: u64 = 512;

pub struct Worker {
    id: WorkerId,
    slots: usize,
    drain: Duration,
    bus: Bus,
    from_own_dispatcher: mpsc::UnboundedReceiver<Vec<Assignment>>,
    attempts: Arc<Attempts>,
    running: HashSet<Ticket>,
    tasks: JoinSet<Ended>,
}

impl Worker {
    pub fn new(config: &Config, store: Store, bus: Bus) -> anyhow::Result<(Self, OwnWorker)> {
        let (id, (assignments, from_own_dispatcher)) = (WorkerId(rand::random()), mpsc::unbounded_channel());
        let worker = Self {
            id,
            from_own_dispatcher,
            slots: affordable_slots(config.slots.into())? as usize,
            drain: config.drain,
            attempts: Arc::new(Attempts::new(Providers::new(config)?, store, bus.clone())),
            bus,
            running: HashSet::new(),
            tasks: JoinSet::new(),
        };
        Ok((worker, OwnWorker { id, assignments }))
    }

    /// After `stop` it asks for no more, and gives the calls that are already paid for some time to end.
    pub async fn run(mut self, stop: CancellationToken) -> anyhow::Result<()> {
        let mut work = self.bus.client().subscribe(self.id.subject()).await?;
        let mut roll_calls = self.bus.client().subscribe(ROLL_CALL).await?;
        let mut heartbeats = tokio::time::interval(HEARTBEAT);
        heartbeats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let drain = self.drain;
        let mut stopped = std::pin::pin!(stop.cancelled());
        let mut drained = std::pin::pin!(stop.cancelled().then(|()| tokio::time::sleep(drain)));
        while self.slots > 0 || !self.tasks.is_empty() {
            tokio::select! {
                Some(message) = work.next() => {
                    self.start(messages::read_parcels(&message).map(|(sent, turn)| Assignment { turn, ..sent }));
                }
                Some(assignments) = self.from_own_dispatcher.recv() => self.start(assignments),
                Some(first) = self.tasks.join_next() => self.report_ended(first?).await?,
                Some(_) = roll_calls.next() => self.heartbeat().await,
                _ = heartbeats.tick() => self.heartbeat().await,
                () = &mut stopped, if self.slots > 0 => {
                    self.slots = 0;
                    self.heartbeat().await;
                }
                () = &mut drained => break,
            }
        }
        self.tasks.shutdown().await;
        messages::publish(&self.bus, REPORTS, &Report { gone: true, ..self.report() }).await;
        Ok(())
    }

    fn start(&mut self, assignments: impl IntoIterator<Item = Assignment>) {
        for assignment in assignments {
            if self.running.insert(assignment.ticket) {
                self.tasks.spawn(self.attempts.clone().run(assignment));
            }
        }
    }

    async fn report_ended(&mut self, first: Ended) -> anyhow::Result<()> {
        // One commit ends many attempts, which then share a report.
        tokio::task::yield_now().await;
        let more = std::iter::from_fn(|| self.tasks.try_join_next()).take(MAX_ENDED_PER_REPORT);
        let ended: Vec<_> = std::iter::once(Ok(first)).chain(more).collect::<Result<_, _>>()?;
        ended.iter().for_each(|ended| _ = self.running.remove(&ended.ticket));
        messages::publish(&self.bus, REPORTS, &Report { ended, ..self.report() }).await;
        Ok(())
    }

    async fn heartbeat(&self) {
        let running = Some(self.running.iter().copied().collect());
        messages::publish(&self.bus, REPORTS, &Report { running, ..self.report() }).await;
    }

    fn report(&self) -> Report {
        Report { worker: self.id, slots: self.slots, ended: Vec::new(), running: None, gone: false }
    }
}

/// Each call holds a socket.
fn affordable_slots(wanted: u64) -> anyhow::Result<u64> {
    let (files, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let slots = wanted.min(files.saturating_sub(SPARE_FILES).max(files / 2));
    if slots < wanted {
        tracing::info!(slots, files, "the limit on open files allows fewer calls at once than GOALPOST_VERIFIER_SLOTS");
    }
    Ok(slots)
}
