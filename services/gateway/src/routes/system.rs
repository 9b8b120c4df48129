//! The gateway itself, and the deployment behind it.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use goalpost_schemas::{Identity, Problem, Role, Status};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::Mutex;

use crate::Gateway;
use crate::api::{Call, Json, Result};

/// Anyone may probe, and each real probe costs a commit.
const PROBE_INTERVAL: Duration = Duration::from_millis(100);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Serialize, JsonSchema)]
pub struct Health {
    ok: bool,
}

/// The last probe, and when it ended.
#[derive(Default)]
pub struct Readiness(Mutex<Option<(Instant, Result<()>)>>);

pub async fn alive(_: Call) -> Result<Json<Health>> {
    Ok(Json(Health { ok: true }))
}

pub async fn ready(call: Call) -> Result<Json<Health>> {
    let gateway = call.gateway;
    if gateway.stop.is_cancelled() {
        return Err(Problem::unavailable("this gateway is stopping"));
    }
    let mut last = gateway.readiness.0.lock().await;
    let outcome = match &*last {
        Some((at, outcome)) if at.elapsed() < PROBE_INTERVAL => outcome.clone(),
        _ => {
            let outcome = probe(&gateway).await;
            *last = Some((Instant::now(), outcome.clone()));
            outcome
        }
    };
    outcome.map(|()| Json(Health { ok: true }))
}

async fn probe(gateway: &Gateway) -> Result<()> {
    let (postgres, drivers) =
        tokio::join!(tokio::time::timeout(PROBE_TIMEOUT, gateway.store.ping()), gateway.bus.ping_drivers());
    let cause = match (postgres, drivers) {
        (Ok(Ok(())), true) => return Ok(()),
        (Ok(Ok(())), false) if gateway.bus.is_connected() => "no driver answers",
        (Ok(Ok(())), false) => "NATS is out of reach",
        _ => "Postgres is out of reach",
    };
    Err(Problem::unavailable(cause))
}

pub async fn openapi(_: Call) -> Result<Json<&'static serde_json::Value>> {
    static DOCUMENT: LazyLock<serde_json::Value> = LazyLock::new(crate::openapi);
    Ok(Json(&DOCUMENT))
}

pub async fn whoami(call: Call) -> Result<Json<Identity>> {
    let grant = call.caller.grant();
    Ok(Json(Identity {
        role: grant.map_or(Role::Admin, |grant| grant.info.role),
        tenant: grant.map(|grant| grant.tenant.id.clone()),
        session: call.caller.session().cloned(),
        expires_at: grant.and_then(|grant| grant.info.expires_at),
    }))
}

pub async fn status(call: Call) -> Result<Json<Status>> {
    let gateway = call.gateway;
    let (partitions, pending, queue) =
        tokio::join!(gateway.store.partitions(), gateway.store.pending_webhooks(), crate::queue::status(&gateway));
    let version = env!("CARGO_PKG_VERSION").to_owned();
    Ok(Json(Status { version, partitions: partitions?, queue, pending_webhooks: pending? }))
}
