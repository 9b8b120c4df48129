//! One verifier process dispatches at a time: the one that holds a lease in Postgres.
//!
//! The lease only saves money. Were two to dispatch, a job might be paid for twice, but drivers take one verdict.

use std::time::Duration;

use futures::StreamExt;
use goalpost_bus::Bus;
use goalpost_schemas::QueueStatus;
use goalpost_store::Store;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::Dispatcher;
use crate::messages::{self, OwnWorker, VACANCY};
use crate::{Config, metrics};

const ROLE: &str = "dispatcher";
const TERM: Duration = Duration::from_secs(5);
const RENEW_EVERY: Duration = Duration::from_secs(1);

/// Dispatches whenever this process has the lease, and hands it over on `stop`.
pub async fn campaign(
    config: &Config,
    store: &Store,
    bus: &Bus,
    own_worker: OwnWorker,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let lease = Lease { store, bus, holder: Uuid::new_v4() };
    let stopped = stop.run_until_cancelled(lease.serve(config, own_worker)).await.unwrap_or(Ok(()));
    if matches!(timeout(RENEW_EVERY, store.release_role(ROLE, lease.holder)).await, Ok(Ok(()))) {
        messages::publish(bus, VACANCY, &()).await;
    }
    stopped
}

struct Lease<'a> {
    store: &'a Store,
    bus: &'a Bus,
    holder: Uuid,
}

impl Lease<'_> {
    async fn serve(&self, config: &Config, own_worker: OwnWorker) -> anyhow::Result<()> {
        let mut vacancies = self.bus.client().subscribe(VACANCY).await?;
        loop {
            metrics::show_queue(&QueueStatus::default());
            let Ok(Some(until)) = timeout(TERM, self.hold()).await else {
                timeout(RENEW_EVERY, vacancies.next()).await.ok();
                continue;
            };
            tracing::info!("this process now dispatches verifications");
            let mut dispatcher = tokio::task::JoinSet::new();
            dispatcher.spawn(Dispatcher::new(config, self.store.clone(), self.bus.clone(), own_worker.clone()).run());
            tokio::select! {
                () = self.keep(until) => tracing::warn!("lost the dispatcher's lease"),
                Some(ended) = dispatcher.join_next() => ended??,
            }
        }
    }

    /// Returns when the lease has run out.
    async fn keep(&self, mut until: Instant) {
        let renew = || async {
            sleep(RENEW_EVERY).await;
            self.hold().await
        };
        while let Ok(renewed) = timeout_at(until, renew()).await {
            until = renewed.unwrap_or(until);
        }
    }

    /// A process that cannot hear NATS leaves the role to one that can.
    async fn hold(&self) -> Option<Instant> {
        let until = Instant::now() + TERM;
        let failed = |error: &_| tracing::debug!(%error, "cannot renew the dispatcher's lease");
        let held =
            self.bus.is_connected() && self.store.hold_role(ROLE, self.holder, TERM).await.inspect_err(failed).ok()?;
        held.then_some(until)
    }
}
