//! HTTP, auth and the web page.
//!
//! A gateway holds nothing that cannot be lost: writes go to the session's driver, reads go to Postgres, and any
//! gateway can take any request.

mod access;
mod api;
mod config;
#[cfg(test)]
mod documents;
mod live;
mod metrics;
mod offload;
mod page;
mod purge;
mod queue;
mod retention;
mod routes;
mod server;
mod settings;
mod webhooks;

use std::sync::Arc;
use std::time::Duration;

pub use config::Config;
use goalpost_bus::{Bus, subjects};
use goalpost_schemas::Problem;
use goalpost_store::Store;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Interval, MissedTickBehavior};
use tokio_util::sync::CancellationToken;

/// What all requests share.
struct Gateway {
    config: Config,
    store: Store,
    bus: Bus,
    stop: CancellationToken,
    access: access::Access,
    body_memory: api::BodyMemory,
    cores: Arc<Semaphore>,
    polls: live::Watchers<live::News>,
    /// The last `seq` of each log that is being followed.
    logs: live::Watchers<u64>,
    readiness: routes::Readiness,
}

/// Serves until `stop`, then finishes the requests in hand.
pub async fn run(
    config: Config,
    store: Store,
    bus: Bus,
    stop: CancellationToken,
    listener: TcpListener,
) -> anyhow::Result<()> {
    config.check()?;
    if config.admin_token().is_none() {
        tracing::warn!("GOALPOST_ADMIN_TOKEN is not set, so this gateway cannot manage tenants or tokens");
    }

    let (access, keeper) = access::Access::new(&config, store.clone());
    let gateway = Arc::new(Gateway {
        body_memory: api::BodyMemory::new(config.body_memory_bytes),
        cores: Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from))),
        polls: live::Watchers::default(),
        logs: live::Watchers::default(),
        readiness: routes::Readiness::default(),
        config,
        store,
        bus,
        stop,
        access,
    });
    let mut chores = JoinSet::new();
    chores.spawn(keeper.run());
    chores.spawn(send_beacons(gateway.clone()));
    chores.spawn(live::watch_commands(gateway.clone()));
    chores.spawn(live::watch_logs(gateway.clone()));
    chores.spawn(webhooks::deliver_webhooks(gateway.clone()));
    chores.spawn(purge::finish_deletions(gateway.clone()));
    chores.spawn(retention::sweep_expired(gateway.clone()));
    chores.spawn(metrics::count_goals(gateway.clone()));
    let router = api::router(page::router(), routes::all(), &gateway);
    let serve = async {
        tokio::join!(server::serve(listener, router, &gateway.config, &gateway.stop), live::release_polls(&gateway))
    };
    tokio::select! {
        _ = serve => Ok(()),
        ended = chores.join_next() => anyhow::bail!("a background task ended: {ended:?}"),
    }
}

/// Time during which no host can get through is not held against any host.
async fn send_beacons(gateway: Arc<Gateway>) {
    let mut ticks = every(Duration::from_millis(500));
    loop {
        ticks.tick().await;
        if !gateway.stop.is_cancelled() {
            gateway.bus.tell(subjects::BEACON.into(), Vec::new(), None).await;
        }
    }
}

/// The OpenAPI 3.1 document of every route.
fn openapi() -> serde_json::Value {
    api::openapi(&routes::all())
}

impl Gateway {
    /// Runs heavy work off the threads that serve requests, on no more threads than there are cores.
    async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> api::Result<T> {
        let (core, span) = (self.cores.clone().acquire_owned().await, tracing::Span::current());
        let done = tokio::task::spawn_blocking(move || {
            let _held = core;
            span.in_scope(work)
        });
        done.await.map_err(|_| Problem::new(500, "internal_error", "the request broke the gateway; see its log"))
    }
}

/// Ticks at once, and then never sooner than `period` after the tick before.
fn every(period: Duration) -> Interval {
    let mut ticks = tokio::time::interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}
