//! The outbox of webhooks, which drivers' commits fill.

use std::time::Duration;

use goalpost_schemas::{TenantId, WebhookSettings};
use tokio_postgres::Row;
use uuid::Uuid;

use crate::tenants::read_settings;
use crate::{Result, Store, read_word};

pub struct Delivery {
    pub id: Uuid,
    pub body: String,
    /// Attempts before this one.
    pub failures: usize,
}

impl Store {
    /// In random order, so that no tenant is always last. The settings are absent if the webhook has been removed.
    pub async fn tenants_with_due_webhooks(
        &self,
        except: &[TenantId],
        limit: usize,
    ) -> Result<Vec<(TenantId, Option<WebhookSettings>)>> {
        // Skips from tenant to tenant along the index, so an empty outbox costs one look and a backlog no more.
        let query = "
            WITH RECURSIVE earliest AS (
                (SELECT tenant, due_at FROM webhooks ORDER BY tenant, due_at LIMIT 1)
                UNION ALL
                SELECT next.* FROM earliest, LATERAL (
                    SELECT tenant, due_at FROM webhooks WHERE tenant > earliest.tenant ORDER BY tenant, due_at LIMIT 1
                ) AS next
            )
            SELECT tenant, coalesce((SELECT settings FROM tenants WHERE id = tenant), '{}') AS settings
            FROM earliest WHERE due_at <= now() AND tenant <> ALL ($1) ORDER BY random() LIMIT $2";
        let (client, except) = (self.client().await?, except.iter().map(TenantId::as_str).collect::<Vec<_>>());
        let rows = client.query(&client.prepare_cached(query).await?, &[&except, &(limit as i64)]).await?;
        rows.iter().map(|row| Ok((read_word(row, "tenant")?, read_settings(row)?.webhook))).collect()
    }

    /// Takes due deliveries, which nobody else gets for the next `claim`.
    pub async fn claim_webhooks(&self, tenant: &TenantId, limit: usize, claim: Duration) -> Result<Vec<Delivery>> {
        let statement = "
            UPDATE webhooks SET attempts = attempts + 1, due_at = now() + make_interval(secs => $3)
            WHERE id = ANY (ARRAY(SELECT id FROM webhooks WHERE tenant = $1 AND due_at <= now()
                                  ORDER BY due_at LIMIT $2 FOR UPDATE SKIP LOCKED))
            RETURNING id, body, attempts - 1";
        let client = self.client().await?;
        let rows = client.query(statement, &[&tenant.as_str(), &(limit as i64), &claim.as_secs_f64()]).await?;
        let delivery =
            |row: &Row| Delivery { id: row.get(0), body: row.get(1), failures: row.get::<_, i32>(2) as usize };
        Ok(rows.iter().map(delivery).collect())
    }

    /// Makes each delivery due again after its delay, and removes those that have none.
    pub async fn settle_webhooks(&self, outcomes: &[(Uuid, Option<Duration>)]) -> Result<()> {
        let statement = "
            WITH outcome AS (SELECT unnest($1::uuid[]) AS id, unnest($2::float8[]) AS delay),
            done AS (DELETE FROM webhooks USING outcome WHERE webhooks.id = outcome.id AND delay IS NULL)
            UPDATE webhooks SET due_at = now() + make_interval(secs => delay)
            FROM outcome WHERE webhooks.id = outcome.id AND delay IS NOT NULL";
        let (ids, delays): (Vec<_>, Vec<_>) =
            outcomes.iter().map(|(id, delay)| (*id, delay.map(|delay| delay.as_secs_f64()))).unzip();
        self.client().await?.execute(statement, &[&ids, &delays]).await?;
        Ok(())
    }

    pub async fn pending_webhooks(&self) -> Result<u64> {
        Ok(self.client().await?.query_one("SELECT count(*) FROM webhooks", &[]).await?.get::<_, i64>(0) as u64)
    }
}
