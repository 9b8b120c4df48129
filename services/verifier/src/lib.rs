//! The fair queue, its workers and the LLM providers.
//!
//! Every process is a worker, which makes one call for each assignment. One also holds the dispatcher's lease: it
//! feeds the queue, which alone decides what runs when, and what is tried again.

mod config;
mod dispatcher;
mod messages;
mod metrics;
mod provider;
mod queue;
mod worker;

pub use config::Config;
use goalpost_bus::Bus;
use goalpost_store::Store;
pub use provider::{Connections, Judgement, Key, NOT_CONFIGURED, Provider, ProviderConfig};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// Verifies turns until `stop`, and then for as long as `config.drain` while calls are running.
pub async fn run(config: Config, store: Store, bus: Bus, stop: CancellationToken) -> anyhow::Result<()> {
    let (worker, own_worker) = worker::Worker::new(&config, store.clone(), bus.clone())?;
    // A task of its own, so that its many wake-ups poll nothing else.
    let worker = AbortOnDropHandle::new(tokio::spawn(worker.run(stop.clone())));
    tokio::try_join!(async { worker.await? }, dispatcher::campaign(&config, &store, &bus, own_worker, stop))?;
    messages::flush(&bus).await;
    Ok(())
}
