//! Health and metrics, on an address that tenants need not be able to reach.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::routing::get;
use goalpost_bus::Bus;
use goalpost_store::Store;
use goalpost_telemetry::metrics::prometheus_client::metrics::family::Family;
use goalpost_telemetry::metrics::prometheus_client::metrics::gauge::Gauge;
use goalpost_telemetry::metrics::{self, CONTENT_TYPE};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

const POSTGRES_TIMEOUT: Duration = Duration::from_secs(2);
const DISCONNECT_TIMEOUT: Duration = Duration::from_secs(1);

static DEPENDENCY_UP: LazyLock<Family<[(&str, &str); 1], Gauge>> = LazyLock::new(|| {
    metrics::register("dependency_up", "Whether this process reaches Postgres, or NATS", Family::default())
});

#[derive(clap::Args)]
#[group(skip)]
pub struct OperationsFlag {
    /// The address of /metrics, /healthz and /readyz; port 0 picks a free one
    #[arg(long, env = "GOALPOST_OPERATIONS_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:0")]
    #[arg(value_parser = super::socket_address)]
    pub operations_listen: SocketAddr,
}

impl OperationsFlag {
    pub fn bind(&self) -> anyhow::Result<TcpListener> {
        super::bind(self.operations_listen, "--operations-listen")
    }
}

/// It serves until the process ends, so that a stopping process is still seen to be alive.
pub struct Server(Arc<Health>);

struct Health {
    store: Store,
    buses: Vec<Bus>,
    stopping: CancellationToken,
}

impl Server {
    pub fn start(listener: TcpListener, store: Store, buses: Vec<Bus>) -> Self {
        let health = Arc::new(Health { store, buses, stopping: CancellationToken::new() });
        let router = Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(ready))
            .route("/metrics", get(scrape))
            .with_state(health.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self(health)
    }

    pub fn report_stopping(&self) {
        self.0.stopping.cancel();
    }

    /// Sends what is still buffered and hangs up, so that a server which stops next is not taken for lost.
    pub async fn disconnect(&self) {
        self.0.store.close();
        let drain = async |bus: &Bus| {
            let mut changes = bus.reconnections();
            if bus.client().drain().await.is_ok() {
                // The channel closes with the connection.
                while changes.changed().await.is_ok() {}
            }
        };
        let all = futures::future::join_all(self.0.buses.iter().filter(|bus| bus.is_connected()).map(drain));
        tokio::time::timeout(DISCONNECT_TIMEOUT, all).await.ok();
    }
}

impl Health {
    async fn dependencies(&self) -> [(&'static str, bool); 2] {
        let postgres = matches!(tokio::time::timeout(POSTGRES_TIMEOUT, self.store.ping()).await, Ok(Ok(())));
        [("postgres", postgres), ("nats", self.buses.iter().all(Bus::is_connected))]
    }
}

async fn ready(State(health): State<Arc<Health>>) -> (StatusCode, String) {
    if health.stopping.is_cancelled() {
        return (StatusCode::SERVICE_UNAVAILABLE, "stopping\n".into());
    }
    match health.dependencies().await.into_iter().find(|(_, is_up)| !is_up) {
        Some((name, _)) => (StatusCode::SERVICE_UNAVAILABLE, format!("{name} is out of reach\n")),
        None => (StatusCode::OK, "ready\n".into()),
    }
}

async fn scrape(State(health): State<Arc<Health>>) -> impl axum::response::IntoResponse {
    for (name, is_up) in health.dependencies().await {
        DEPENDENCY_UP.get_or_create(&[("dependency", name)]).set(is_up.into());
    }
    ([(header::CONTENT_TYPE, CONTENT_TYPE)], metrics::encode())
}
