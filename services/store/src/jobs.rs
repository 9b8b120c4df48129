//! What the verifier queue is rebuilt from.

use std::collections::HashMap;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use goalpost_schemas::internal::Job;
use goalpost_schemas::{TenantId, TenantSettings};
use tokio_postgres::Row;
use uuid::Uuid;

use crate::sessions::read_session;
use crate::{Error, Result, Store};

const JOBS_PER_PAGE: usize = 256;
/// `verifying` is in no index, so every armed goal's row is read. In an index's order, a million such reads would each
/// fetch a page, and push those that commits need out of Postgres's cache.
const IN_TABLE_ORDER: &str = "SET LOCAL enable_indexscan = off; SET LOCAL max_parallel_workers_per_gather = 0";

impl Store {
    /// The verifications that are out, page by page.
    pub fn owed_jobs(self) -> impl Stream<Item = Result<Vec<Job>>> {
        let pages = async move {
            let keys = self.verifying_sessions().await?;
            Result::<_>::Ok(stream::iter(keys).chunks(JOBS_PER_PAGE).then(move |keys| self.clone().jobs_of(keys)))
        };
        stream::once(pages).try_flatten()
    }

    async fn verifying_sessions(&self) -> Result<Vec<Uuid>> {
        let mut client = self.client().await?;
        let transaction = client.transaction().await?;
        transaction.batch_execute(IN_TABLE_ORDER).await?;
        let query = "SELECT key FROM sessions WHERE phase = 'active' AND code IS NULL AND verifying";
        let keys = transaction.query_raw(query, std::iter::empty::<Uuid>()).await?.map_ok(|row| row.get::<_, Uuid>(0));
        let keys = keys.try_collect().await?;
        transaction.commit().await?;
        Ok(keys)
    }

    /// A row that cannot be read strands no other.
    async fn jobs_of(self, keys: Vec<Uuid>) -> Result<Vec<Job>> {
        let client = self.client().await?;
        let rows = client.query_raw("SELECT format, state, terms FROM sessions WHERE key = ANY ($1)", [keys]).await?;
        let job = |row: Row| {
            let skipped = |error: &Error| tracing::error!(%error, "a verification is skipped");
            std::future::ready(Ok(read_session(&row).inspect_err(skipped).ok().and_then(|session| session.job())))
        };
        Ok(rows.try_filter_map(job).try_collect().await?)
    }

    /// A tenant with no row has the defaults. One whose settings cannot be read is left out, and so must wait.
    pub async fn settings_of(&self, tenants: Vec<TenantId>) -> Result<Vec<(TenantId, TenantSettings)>> {
        let ids: Vec<&str> = tenants.iter().map(TenantId::as_str).collect();
        let client = self.client().await?;
        let query = client.prepare_cached("SELECT id, settings::text FROM tenants WHERE id = ANY ($1)").await?;
        let rows = client.query(&query, &[&ids]).await?;
        let stored: HashMap<&str, &str> = rows.iter().map(|row| (row.get(0), row.get(1))).collect();
        let read = |tenant: TenantId| {
            let settings = serde_json::from_str(stored.get(tenant.as_str()).unwrap_or(&"{}"));
            let settings =
                settings.inspect_err(|error| tracing::error!(%tenant, %error, "unreadable settings")).ok()?;
            Some((tenant, settings))
        };
        Ok(tenants.into_iter().filter_map(read).collect())
    }
}
