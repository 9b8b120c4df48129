//! A lane's life: join, take batches between renewals of the lease, and start over after any doubt.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{FutureExt, StreamExt};
use goalpost_bus::async_nats::Subject;
use goalpost_bus::{Bus, Subscriber, subjects};
use goalpost_schemas::internal::Reply;
use goalpost_schemas::{Problem, now};
use goalpost_store::{Holdings, Lease, Outage, Store};
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;

use crate::announce::{announce, refuse, respond};
use crate::batch::{Batch, encode, set_aside};
use crate::cache::Cache;
use crate::inbox::Inbox;
use crate::intake::{Intake, MAX_INPUTS};
use crate::metrics::METRICS;
use crate::request::{Request, Work};
use crate::timers::Timers;

const RENEW_EVERY: Duration = Duration::from_secs(1);
const REJOIN_AFTER: Duration = Duration::from_millis(250);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn run(name: String, cache_bytes: usize, store: Store, bus: Bus, stop: CancellationToken) -> Result<()> {
    let mut inbox = Inbox::new(bus.clone());
    let mut beacons = bus.client().subscribe(subjects::BEACON).await?;
    let mut rebalances = bus.client().subscribe(subjects::REBALANCE).await?;
    // A join that fails may still have left a row, but one that holds no partition and soon expires.
    let mut earlier = Vec::new();
    let mut last_error = String::new();
    while !stop.is_cancelled() {
        let joining = async {
            ensure!(bus.is_connected(), "NATS is out of reach");
            Ok(Lease::join(&store, &name, &earlier, false).await?)
        };
        let ended = match stop.run_until_cancelled(joining).await {
            None => break,
            Some(Err(error)) => Err(error),
            Some(Ok(lease)) => {
                earlier = vec![lease.token()];
                last_error.clear();
                let (cache, holdings) = (Cache::new(cache_bytes), Holdings::default());
                let (bus, inbox, timers) = (&bus, &mut inbox, Timers::default());
                Tenure {
                    bus,
                    lease,
                    cache,
                    holdings,
                    inbox,
                    intake: Intake::default(),
                    timers,
                    outages: Vec::new(),
                    beacons: &mut beacons,
                    heard_a_host: false,
                    behind_since: None,
                }
                .serve(&mut rebalances, &stop)
                .await
            }
        };
        if let Err(error) = ended {
            if std::mem::replace(&mut last_error, error.to_string()) != last_error {
                tracing::warn!(%error, "a lane holds no partitions, and will join again");
            }
            stop.run_until_cancelled(tokio::time::sleep(REJOIN_AFTER)).await;
        }
    }
    inbox.close().await;
    Ok(())
}

/// A lane for as long as one lease lasts.
struct Tenure<'a> {
    bus: &'a Bus,
    lease: Lease,
    holdings: Holdings,
    outages: Vec<Outage>,
    beacons: &'a mut Subscriber,
    /// Since the last pulse.
    heard_a_host: bool,
    cache: Cache,
    timers: Timers,
    inbox: &'a mut Inbox,
    intake: Intake,
    /// Since when every batch has been full.
    behind_since: Option<Instant>,
}

impl Tenure<'_> {
    /// The cache ends with the lease: the lane never guesses whether a commit happened.
    async fn serve(mut self, rebalances: &mut Subscriber, stop: &CancellationToken) -> Result<()> {
        let ended = self.take_batches(rebalances, stop).await;
        let released = self.hold(Holdings::default()).await;
        METRICS.lanes_lost.inc_by(ended.is_err().into());
        if let Ok(Ok(())) = tokio::time::timeout(LEAVE_TIMEOUT, self.lease.leave()).await {
            call_for_rebalance(self.bus).await;
        }
        ended.and(released)
    }

    async fn take_batches(&mut self, rebalances: &mut Subscriber, stop: &CancellationToken) -> Result<()> {
        call_for_rebalance(self.bus).await;
        let mut renewals = tokio::time::interval(RENEW_EVERY);
        renewals.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => return Ok(()),
                _ = renewals.tick() => self.renew().await?,
                () = std::future::ready(()), if !self.intake.is_empty() => self.take_batch().await?,
                received = self.inbox.next() => self.intake.add(self.bus, &self.cache, received).await,
                () = self.timers.first_is_due() => self.take_batch().await?,
                Some(_) = rebalances.next() => {
                    drain(rebalances);
                    self.renew().await?;
                }
            }
            if self.timers.needs_read() {
                self.timers.read(&self.lease, &self.holdings.shards).await?;
            }
        }
    }

    async fn renew(&mut self) -> Result<()> {
        ensure!(self.bus.is_connected(), "NATS is out of reach");
        let holdings = self.lease.renew().await?;
        let gave_up = holdings.partitions.len() < self.holdings.partitions.len();
        self.hold(holdings).await?;
        if gave_up {
            call_for_rebalance(self.bus).await;
        }
        let is_reachable = drain(self.beacons) | std::mem::take(&mut self.heard_a_host);
        self.outages = self.lease.take_pulse(is_reachable && !self.holdings.shards.is_empty()).await?;
        // No clock fires during an outage.
        if self.outages.iter().any(|outage| outage.ended.is_none()) {
            self.timers = Timers::default();
            return Ok(());
        }
        Ok(self.timers.read(&self.lease, &self.holdings.shards).await?)
    }

    async fn hold(&mut self, holdings: Holdings) -> Result<()> {
        if holdings.shards != self.holdings.shards {
            tracing::info!(partitions = holdings.partitions.len(), "a lane's share changed");
            self.cache.keep_shards(&holdings.shards);
            self.intake.keep_shards(self.bus, &holdings.shards).await;
            self.inbox.listen_to(&holdings.shards).await?;
            METRICS.move_partitions(&self.holdings.partitions, &holdings.partitions);
            METRICS.shards_held.inc_by(holdings.shards.len() as i64 - self.holdings.shards.len() as i64);
        }
        self.holdings = holdings;
        Ok(())
    }

    /// Takes whatever has arrived. Nothing lingers, so one session sees low latency and many share one commit.
    async fn take_batch(&mut self) -> Result<()> {
        while !self.intake.is_full()
            && let Some(received) = tokio::task::unconstrained(self.inbox.next()).now_or_never()
        {
            self.intake.add(self.bus, &self.cache, received).await;
        }
        self.behind_since = self.intake.is_full().then(|| self.behind_since.unwrap_or_else(Instant::now));
        let Intake { mut requests, pings, heard_a_host, .. } = std::mem::take(&mut self.intake);
        self.heard_a_host |= heard_a_host;
        let now = now();
        let due = std::iter::from_fn(|| self.timers.pop_due(now)).take(MAX_INPUTS / 2);
        requests.splice(..0, due.map(|key| Request::own(key, Work::Wake)));
        METRICS.lag_seconds.observe(self.behind_since.map_or(0.0, |since| since.elapsed().as_secs_f64()));
        if requests.is_empty() && pings.is_empty() {
            return Ok(());
        }
        self.commit(&requests).await?;
        for (_, ping) in pings {
            respond(self.bus, ping, encode(&Reply::Done)).await;
        }
        Ok(())
    }

    /// If Postgres refuses the data, each input runs alone, and only one that fails again is set aside.
    async fn commit(&mut self, requests: &[Request]) -> Result<()> {
        let mut outcome = self.try_commit(requests).await;
        if outcome.as_ref().is_err_and(|error| error.is_bad_data()) {
            outcome = self.commit_each(requests).await;
        }
        if outcome.is_err() {
            for request in requests {
                let problem = Problem::unavailable("the commit was not confirmed; send the request again");
                refuse(self.bus, request.reply_to.clone(), problem).await;
            }
        }
        Ok(outcome?)
    }

    async fn commit_each(&mut self, requests: &[Request]) -> goalpost_store::Result<()> {
        for request in requests {
            match self.try_commit(std::slice::from_ref(request)).await {
                Err(error) if error.is_bad_data() => {
                    tracing::error!(session = %request.key, %error, "an input is set aside");
                    let disarmed = self.try_commit(&[Request::own(request.key, Work::Broken)]).await;
                    disarmed.or_else(|error| if error.is_bad_data() { Ok(()) } else { Err(error) })?;
                    refuse(self.bus, request.reply_to.clone(), set_aside()).await;
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    async fn try_commit(&mut self, requests: &[Request]) -> goalpost_store::Result<()> {
        let mut batch = Batch::decide(&self.lease, &mut self.cache, &self.outages, requests).await?;
        self.intake.fill_during(batch.commit(&mut self.lease, requests), self.bus, &self.cache, self.inbox).await?;
        announce(self.bus, &mut batch, requests).await;
        // Lets that leave before the next batch takes up the thread.
        tokio::task::yield_now().await;
        for (key, draft) in batch.drafts {
            // A session with no row is not cached, so that its tenant is looked up again.
            let Some(listing) = &draft.cached.listing else { continue };
            listing.wake_at.into_iter().for_each(|at| self.timers.set(key, at, batch.now));
            self.cache.put(key, draft.cached);
        }
        Ok(())
    }
}

/// Takes what has arrived, and says whether anything had.
fn drain(subscriber: &mut Subscriber) -> bool {
    std::iter::from_fn(|| tokio::task::unconstrained(subscriber.next()).now_or_never()?).count() > 0
}

async fn call_for_rebalance(bus: &Bus) {
    bus.tell(Subject::from_static(subjects::REBALANCE), Vec::new(), None).await;
}
