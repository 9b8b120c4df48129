//! Partition workers: the only writers of a session.
//!
//! A driver runs a few lanes. A lane leases partitions, takes whatever inputs have arrived for them, decides in memory,
//! commits once, and only then answers.

mod announce;
mod batch;
mod cache;
mod draft;
mod inbox;
mod intake;
mod lane;
mod metrics;
mod replay;
mod request;
mod timers;

use goalpost_bus::Bus;
use goalpost_store::Store;
pub use replay::{Difference, Replayed, replay};
use tokio_util::sync::CancellationToken;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "driver")]
pub struct Config {
    /// Batches that a driver commits side by side; two, or one for every four cores, unless set
    #[arg(long, env = "GOALPOST_DRIVER_LANES", value_parser = clap::value_parser!(u16).range(1..=64))]
    pub driver_lanes: Option<u16>,
    /// The memory that a driver keeps sessions in, in MiB
    #[arg(long, env = "GOALPOST_DRIVER_CACHE_MIB", default_value_t = 128)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub driver_cache_mib: u32,
    /// The name under which a driver's partitions are listed; its host and process id unless set
    #[arg(long, env = "GOALPOST_DRIVER_NAME")]
    pub driver_name: Option<String>,
}

/// One lane, yet to be run. It is fastest with a thread and a NATS connection to itself.
#[derive(Clone)]
pub struct Lane {
    driver: String,
    cache_bytes: usize,
}

impl Config {
    pub fn lanes(self) -> Vec<Lane> {
        // Fewer lanes make larger batches, which cost Postgres less. But while one waits for the disk, another can work.
        let by_cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get() / 4).clamp(2, 8);
        let count = self.driver_lanes.map_or_else(by_cores, usize::from);
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "driver".to_owned());
        let driver = self.driver_name.unwrap_or_else(|| format!("{host}:{}", std::process::id()));
        vec![Lane { driver, cache_bytes: ((self.driver_cache_mib as usize) << 20) / count }; count]
    }
}

impl Lane {
    /// Drives sessions until `stop`, then hands the partitions over.
    pub async fn run(self, store: Store, bus: Bus, stop: CancellationToken) -> anyhow::Result<()> {
        lane::run(self.driver, self.cache_bytes, store, bus, stop).await
    }
}
