//! What `up` and `serve` share: running services in one process, and stopping them in order.

mod operations;
mod threads;

use std::net::SocketAddr;

use anyhow::{Context, Result, anyhow};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use goalpost_bus::Bus;
use goalpost_store::Store;
pub use operations::OperationsFlag;
pub use threads::favour_batches;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

/// Connections that wait to be accepted. The system may allow fewer.
const BACKLOG: u32 = 8192;
/// Well above the most calls of a verifier and the connections of a gateway together.
const MAX_OPEN_FILES: u64 = 1 << 20;

#[derive(clap::Args)]
#[group(skip)]
pub struct ListenFlag {
    /// The address of the HTTP API and the live page; port 0 picks a free one
    #[arg(long, env = "GOALPOST_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:7420")]
    #[arg(value_parser = socket_address)]
    pub listen: SocketAddr,
}

impl ListenFlag {
    pub fn bind(&self) -> Result<TcpListener> {
        bind(self.listen, "--listen")
    }
}

fn socket_address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.trim().replacen("localhost:", "127.0.0.1:", 1);
    address.parse().map_err(|_| "it must be an IP address and a port, such as 127.0.0.1:7420 or [::]:7420")
}

/// `setting` names where the address came from.
fn bind(address: SocketAddr, setting: &str) -> Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().map_err(|error| anyhow!("cannot listen on {address}: {error}; choose another address with {setting}"))
}

/// The settings of all three services.
#[derive(clap::Args)]
#[group(skip)]
pub struct Configs {
    #[command(flatten, next_help_heading = "Gateway")]
    pub gateway: goalpost_gateway::Config,
    #[command(flatten, next_help_heading = "Driver")]
    pub driver: goalpost_driver::Config,
    #[command(flatten, next_help_heading = "Verifier")]
    pub verifier: goalpost_verifier::Config,
}

impl Configs {
    pub fn roles(self, api: TcpListener) -> Roles {
        Roles { gateway: Some((self.gateway, api)), verifier: Some(self.verifier), driver: Some(self.driver) }
    }
}

/// The services that one process runs.
#[derive(Default)]
pub struct Roles {
    pub gateway: Option<(goalpost_gateway::Config, TcpListener)>,
    pub verifier: Option<goalpost_verifier::Config>,
    pub driver: Option<goalpost_driver::Config>,
}

impl Roles {
    /// Finds settings that cannot work, before anything is started.
    pub fn check(&self) -> Result<()> {
        self.gateway.iter().try_for_each(|(config, _)| config.check())?;
        self.verifier.iter().try_for_each(|config| config.provider.provider().map(drop))
    }
}

/// Services in the order in which they stop: each still needs the later ones for the work it has in hand.
pub struct Services {
    running: Vec<Service>,
    operations: operations::Server,
}

struct Service {
    name: &'static str,
    stop: CancellationToken,
    task: JoinHandle<Result<()>>,
}

impl Service {
    fn spawn<F>(
        name: &'static str,
        threads: &Handle,
        stop: CancellationToken,
        run: impl FnOnce(CancellationToken) -> F,
    ) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        Self { name, task: threads.spawn(run(stop.clone())), stop }
    }

    async fn end(&mut self) -> Result<()> {
        (&mut self.task).await?.with_context(|| format!("the {} failed", self.name))
    }
}

impl Services {
    pub async fn start(
        roles: Roles,
        store: Store,
        nats: &goalpost_bus::Config,
        operations: TcpListener,
    ) -> Result<Self> {
        allow_many_connections();
        // With a connection each, one service's flood cannot delay another's replies.
        let mut buses = Vec::new();
        let count: usize =
            [roles.driver.is_some(), roles.verifier.is_some(), roles.gateway.is_some()].map(usize::from).iter().sum();
        let share = std::thread::available_parallelism()?.get() / count;
        let mut prepare = async |name, threads| -> Result<(Handle, Store, Bus)> {
            let (threads, nats) = (threads::start(name, threads)?, nats.clone());
            let bus = threads.spawn(async move { Bus::connect(&nats).await }).await??;
            buses.push(bus.clone());
            Ok((threads, store.clone(), bus))
        };
        let mut running = Vec::new();
        // Lanes stop together, so that none takes over another's partitions first.
        let stop_lanes = CancellationToken::new();
        for lane in roles.driver.into_iter().flat_map(goalpost_driver::Config::lanes) {
            let (thread, store, bus) = prepare("driver", 1).await?;
            running.push(Service::spawn("driver", &thread, stop_lanes.clone(), |stop| lane.run(store, bus, stop)));
        }
        if let Some(config) = roles.verifier {
            let (threads, store, bus) = prepare("verifier", share).await?;
            running.push(Service::spawn("verifier", &threads, CancellationToken::new(), |stop| {
                goalpost_verifier::run(config, store, bus, stop)
            }));
        }
        if let Some((config, listener)) = roles.gateway {
            let (threads, store, bus) = prepare("gateway", share).await?;
            running.push(Service::spawn("gateway", &threads, CancellationToken::new(), |stop| {
                goalpost_gateway::run(config, store, bus, stop, listener)
            }));
        }
        running.reverse();
        Ok(Self { running, operations: operations::Server::start(operations, store, buses) })
    }

    /// Runs until `until` ends or a service does, and then stops them all.
    pub async fn run_until<T>(mut self, until: impl Future<Output = Result<T>>) -> Result<T> {
        let mut outcome = tokio::select! {
            outcome = until => outcome,
            error = self.first_failure() => Err(error),
        };
        self.operations.report_stopping();
        for service in &mut self.running {
            service.stop.cancel();
            outcome = match (outcome, service.end().await) {
                (Ok(_), Err(error)) => Err(error),
                (earlier, _) => earlier,
            };
        }
        self.operations.disconnect().await;
        outcome
    }

    async fn first_failure(&mut self) -> anyhow::Error {
        let ends = self.running.iter_mut().enumerate().map(async |(index, service)| (index, service.end().await));
        let first = ends.collect::<FuturesUnordered<_>>().next().await;
        let (index, result) = first.expect("a process runs at least one service");
        let name = self.running.remove(index).name;
        result.err().unwrap_or_else(|| anyhow!("the {name} stopped by itself"))
    }
}

/// Every waiting host and every call to a verifier is a socket.
pub fn allow_many_connections() {
    crate::open_files::allow(MAX_OPEN_FILES);
}
