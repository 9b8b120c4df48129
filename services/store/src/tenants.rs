//! Tenants. A deleted one keeps a marked row until no write of its own can still be under way.

use std::time::{Duration, SystemTime};

use deadpool_postgres::Transaction;
use goalpost_schemas::{Hash, NewTenant, Problem, SessionId, Tenant, TenantId, TenantSettings};
use tokio_postgres::Row;
use tokio_postgres::types::Json;

use crate::once::{Begun, Once};
use crate::{Error, Result, Store, read_word};

const LIVE: &str = "SELECT id, created_at, settings FROM tenants WHERE deleted_at IS NULL";

fn no_tenant(id: &TenantId) -> Problem {
    Problem::new(404, "no_tenant", format!("there is no tenant `{id}`"))
}

impl Store {
    pub async fn tenant(&self, id: &TenantId) -> Result<Tenant> {
        let row = self.client().await?.query_opt(&format!("{LIVE} AND id = $1"), &[&id.as_str()]).await?;
        read_tenant(&row.ok_or_else(|| no_tenant(id))?)
    }

    pub async fn tenants(&self, after: &str, limit: usize) -> Result<Vec<Tenant>> {
        let query = format!("{LIVE} AND id > $1 ORDER BY id LIMIT $2");
        self.client().await?.query(&query, &[&after, &(limit as i64)]).await?.iter().map(read_tenant).collect()
    }

    pub async fn create_tenant(&self, new: &NewTenant, key: Option<Hash>) -> Result<Tenant> {
        let (mut client, id) = (self.client().await?, new.id.as_str());
        let once = match Once::begin(&mut client, &new.id, key).await? {
            Begun::First(once) => once,
            Begun::Repeat(tenant) => return Ok(tenant),
        };
        let insert = "INSERT INTO tenants (id, settings) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING *";
        let exists = || Problem::new(409, "tenant_exists", format!("the tenant `{id}` exists already"));
        let row = once.tx.query_opt(insert, &[&id, &Json(&new.settings)]).await?.ok_or_else(exists)?;
        // An earlier tenant of this id leaves its totals to the admin, and not to its successor.
        let set_aside = "UPDATE usage SET tenant = tenant || '~' || $2::bigint WHERE tenant = $1";
        once.tx.execute(set_aside, &[&id, &row.get::<_, i64>("version")]).await?;
        once.commit(read_tenant(&row)?).await
    }

    /// `edit` gets the settings under a lock, so that two edits at once both count.
    pub async fn edit_tenant(
        &self,
        id: &TenantId,
        key: Option<Hash>,
        edit: impl FnOnce(TenantSettings) -> Result<TenantSettings, Problem>,
    ) -> Result<Tenant> {
        let mut client = self.client().await?;
        let once = match Once::begin(&mut client, id, key).await? {
            Begun::First(once) => once,
            Begun::Repeat(tenant) => return Ok(tenant),
        };
        let mut tenant = lock_tenant(&once.tx, id).await?;
        tenant.settings = edit(tenant.settings)?;
        let update = "UPDATE tenants SET settings = $2 WHERE id = $1";
        once.tx.execute(update, &[&id.as_str(), &Json(&tenant.settings)]).await?;
        announce_change(&once.tx, id).await?;
        once.commit(tenant).await
    }

    /// Shuts the tenant out. Its sessions are still to be purged; until they are, this may be called again.
    pub async fn mark_tenant_deleted(&self, id: &TenantId, key: Option<Hash>) -> Result<()> {
        let mut client = self.client().await?;
        let Begun::First(once) = Once::begin::<()>(&mut client, id, key).await? else { return Ok(()) };
        let mark = "UPDATE tenants SET deleted_at = coalesce(deleted_at, now())
                    WHERE id = $1 AND (deleted_at IS NULL OR EXISTS (SELECT FROM sessions WHERE tenant = $1))";
        if once.tx.execute(mark, &[&id.as_str()]).await? == 0 {
            return Err(no_tenant(id).into());
        }
        once.tx.execute("DELETE FROM tokens WHERE tenant = $1", &[&id.as_str()]).await?;
        announce_change(&once.tx, id).await?;
        once.commit(()).await
    }

    /// Marked tenants, each with the time since it was deleted: all of them, or the one named.
    pub async fn deleted_tenants(&self, id: Option<&TenantId>) -> Result<Vec<(TenantId, Duration)>> {
        let query = "SELECT id, greatest(extract(epoch FROM now() - deleted_at), 0)::float8 FROM tenants
                     WHERE deleted_at IS NOT NULL AND ($1::text IS NULL OR id = $1) ORDER BY deleted_at LIMIT 1000";
        let rows = self.client().await?.query(query, &[&id.map(TenantId::as_str)]).await?;
        rows.iter().map(|row| Ok((read_word(row, "id")?, Duration::from_secs_f64(row.get(1))))).collect()
    }

    /// Some of the sessions that a marked tenant still has.
    pub async fn sessions_to_purge(&self, id: &TenantId, limit: usize) -> Result<Vec<SessionId>> {
        let query = "SELECT session FROM sessions WHERE tenant = $1
                     AND EXISTS (SELECT FROM tenants WHERE id = $1 AND deleted_at IS NOT NULL) LIMIT $2";
        let rows = self.client().await?.query(query, &[&id.as_str(), &(limit as i64)]).await?;
        rows.iter().map(|row| read_word(row, "session")).collect()
    }

    /// Removes what a marked tenant has left once its sessions are gone. `free_id` also removes the mark.
    pub async fn clear_tenant(&self, id: &TenantId, free_id: bool) -> Result<()> {
        // The reply to the deletion itself stays, so that a repeat of it cannot delete a successor.
        let statement = "
            WITH gone AS (SELECT id FROM tenants WHERE id = $1 AND deleted_at IS NOT NULL FOR UPDATE),
            replies AS (DELETE FROM tenant_replies USING gone WHERE tenant = gone.id AND reply <> 'null'),
            ended AS (DELETE FROM ended_goals USING gone WHERE tenant = gone.id),
            outbox AS (DELETE FROM webhooks USING gone WHERE tenant = gone.id),
            freed AS (DELETE FROM tenants USING gone WHERE tenants.id = gone.id AND $2)
            UPDATE tenants SET settings = '{}' FROM gone WHERE tenants.id = gone.id AND NOT $2";
        self.client().await?.execute(statement, &[&id.as_str(), &free_id]).await?;
        Ok(())
    }
}

/// Makes changes to one tenant and its tokens take turns.
pub(crate) async fn lock_tenant(tx: &Transaction<'_>, id: &TenantId) -> Result<Tenant> {
    let row = tx.query_opt(&format!("{LIVE} AND id = $1 FOR NO KEY UPDATE"), &[&id.as_str()]).await?;
    read_tenant(&row.ok_or_else(|| no_tenant(id))?)
}

/// Tells every gateway to read the tenant and its tokens again.
pub(crate) async fn announce_change(tx: &Transaction<'_>, id: &TenantId) -> Result<()> {
    let statement = "WITH changed AS (UPDATE tenants SET version = DEFAULT WHERE id = $1 RETURNING id, version)
                     INSERT INTO access_changes (tenant, version) SELECT * FROM changed";
    tx.execute(statement, &[&id.as_str()]).await?;
    Ok(())
}

pub(crate) fn read_settings(row: &Row) -> Result<TenantSettings> {
    let settings = row.try_get::<_, Json<TenantSettings>>("settings");
    settings.map(|settings| settings.0).map_err(|error| Error::Unreadable(crate::error::describe(&error)))
}

fn read_tenant(row: &Row) -> Result<Tenant> {
    let created_at = row.get::<_, SystemTime>("created_at").into();
    Ok(Tenant { id: read_word(row, "id")?, created_at, settings: read_settings(row)? })
}
