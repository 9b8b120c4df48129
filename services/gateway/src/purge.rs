//! Purges sessions through their drivers, and deleted tenants with them.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use goalpost_schemas::internal::{Envelope, Input};
use goalpost_schemas::{Millis, Problem, SessionId, TenantId};

use crate::Gateway;
use crate::api::Result;

const PURGES_AT_ONCE: usize = 64;
const SESSIONS_PER_PAGE: usize = 1024;
/// How long a request purges before it leaves the rest to the background.
const PATIENCE: Duration = Duration::from_secs(20);
/// By then no gateway honours a deleted tenant's tokens.
const REVOCATION: Duration = Duration::from_secs(5);
/// By then every write that was accepted before has also landed or been given up.
const QUIET: Duration = Duration::from_secs(30);
const CHECK_INTERVAL: Duration = Duration::from_secs(10);

pub async fn purge_sessions(gateway: &Gateway, sessions: Vec<(TenantId, SessionId, Option<Millis>)>) -> Result<()> {
    let purges = futures::stream::iter(sessions).map(Ok);
    purges
        .try_for_each_concurrent(PURGES_AT_ONCE, |(tenant, session, idle_since)| async move {
            gateway.command(Envelope::new(tenant, session, Input::Purge { idle_since }), None).await.map(drop)
        })
        .await
}

/// Empties a tenant that is marked as deleted. Its id stays taken for now.
pub async fn purge_tenant(gateway: &Gateway, id: &TenantId) -> Result<()> {
    patiently(id, empty(gateway, id, false)).await
}

/// If the id belonged to a tenant that was just deleted, waits until nothing of that one can reach a successor.
pub async fn free_id(gateway: &Gateway, id: &TenantId) -> Result<()> {
    let Some((_, age)) = gateway.store.deleted_tenants(Some(id)).await?.pop() else { return Ok(()) };
    tokio::time::sleep(REVOCATION.saturating_sub(age)).await;
    patiently(id, empty(gateway, id, true)).await
}

/// Finishes deletions whose request timed out, and removes what slipped in while they were under way.
pub async fn finish_deletions(gateway: Arc<Gateway>) {
    let mut ticks = crate::every(CHECK_INTERVAL);
    loop {
        ticks.tick().await;
        let finish = async {
            for (id, _) in gateway.store.deleted_tenants(None).await?.iter().filter(|(_, age)| *age > QUIET) {
                empty(&gateway, id, true).await?;
            }
            Result::<()>::Ok(())
        };
        if let Err(error) = finish.await {
            tracing::warn!(%error, "cannot finish deleting a tenant");
        }
    }
}

async fn patiently(id: &TenantId, purge: impl Future<Output = Result<()>>) -> Result<()> {
    let unfinished = |_| Problem::unavailable(format!("`{id}` is still being purged; send the request again"));
    tokio::time::timeout(PATIENCE, purge).await.map_err(unfinished)?
}

async fn empty(gateway: &Gateway, id: &TenantId, free_id: bool) -> Result<()> {
    loop {
        let sessions = gateway.store.sessions_to_purge(id, SESSIONS_PER_PAGE).await?;
        if sessions.is_empty() {
            return Ok(gateway.store.clear_tenant(id, free_id).await?);
        }
        purge_sessions(gateway, sessions.into_iter().map(|session| (id.clone(), session, None)).collect()).await?;
    }
}
