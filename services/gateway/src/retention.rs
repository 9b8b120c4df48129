//! Sweeps away what has expired. One gateway at a time does it.

use std::sync::Arc;
use std::time::Duration;

use goalpost_store::{Expiry, IdleSession};

use crate::api::Result;
use crate::purge::purge_sessions;
use crate::{Gateway, metrics};

const ROLE: &str = "retention";
/// Keeps the first sweep out of the start, yet lets a local stack that runs for minutes have one.
const FIRST_SWEEP: Duration = Duration::from_secs(30);

pub async fn sweep_expired(gateway: Arc<Gateway>) {
    let (interval, holder) = (Duration::from_secs(gateway.config.sweep_interval_s), uuid::Uuid::new_v4());
    tokio::time::sleep(FIRST_SWEEP.min(interval)).await;
    loop {
        // Two sweeps at once would only waste work, so the role need not outlast a long one.
        if gateway.store.hold_role(ROLE, holder, interval).await.unwrap_or(false) {
            let outcomes = [evidence(&gateway).await, tables(&gateway).await, sessions(&gateway).await];
            for error in outcomes.into_iter().filter_map(Result::err) {
                tracing::warn!(%error, "a retention sweep is incomplete");
            }
        }
        tokio::time::sleep(interval).await;
    }
}

async fn evidence(gateway: &Gateway) -> Result<()> {
    loop {
        match gateway.store.expire_evidence(gateway.config.evidence_retention_days).await? {
            0 => return Ok(()),
            goals => metrics::expired("evidence_of_goals", goals),
        }
    }
}

async fn tables(gateway: &Gateway) -> Result<()> {
    for expiry in Expiry::all(gateway.config.usage_retention_days) {
        metrics::expired(expiry.table, gateway.store.remove_expired(&expiry).await?);
    }
    Ok(())
}

async fn sessions(gateway: &Gateway) -> Result<()> {
    let mut after = None;
    loop {
        let (idle, next) = gateway.store.idle_sessions(gateway.config.session_retention_days, after).await?;
        let count = idle.len() as u64;
        let purge = |IdleSession { tenant, session, idle_since }| (tenant, session, Some(idle_since));
        purge_sessions(gateway, idle.into_iter().map(purge).collect()).await?;
        metrics::expired("sessions", count);
        after = next;
        if after.is_none() {
            return Ok(());
        }
    }
}
