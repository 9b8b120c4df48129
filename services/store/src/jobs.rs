//! What the verifier queue is rebuilt from.

use std::collections::HashMap;
use std::pin::pin;

use futures::TryStreamExt;
use goalpost_schemas::internal::Job;
use goalpost_schemas::{SessionKey, TenantId, TenantSettings};
use uuid::Uuid;

use crate::sessions::read_session;
use crate::{Result, Store, key_uuid, uuid_key};

const JOBS_PER_PAGE: usize = 256;

impl Store {
    /// One page of the verifications that are out, and where the next begins. A row that cannot be read strands no other.
    pub async fn owed_jobs(&self, after: Option<SessionKey>) -> Result<(Vec<Job>, Option<SessionKey>)> {
        let query = format!(
            "SELECT key, format, state, terms FROM sessions
             WHERE phase = 'active' AND code IS NULL AND verifying AND key > $1 ORDER BY key LIMIT {JOBS_PER_PAGE}"
        );
        let client = self.client().await?;
        let mut rows = pin!(client.query_raw(&query, [after.map_or(Uuid::nil(), key_uuid)]).await?);
        let (mut jobs, mut keys) = (Vec::new(), Vec::new());
        while let Some(row) = rows.try_next().await? {
            keys.push(uuid_key(row.get("key")));
            match read_session(&row) {
                Ok(session) => jobs.extend(session.job()),
                Err(error) => tracing::error!(%error, "a verification is skipped"),
            }
        }
        Ok((jobs, keys.get(JOBS_PER_PAGE - 1).copied()))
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
