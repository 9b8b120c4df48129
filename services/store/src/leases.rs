//! Roles that one process holds at a time, and who holds the partitions.

use std::time::{Duration, SystemTime};

use goalpost_schemas::PartitionStatus;
use uuid::Uuid;

use crate::{Result, Store};

impl Store {
    /// Takes or renews the role, and says whether `holder` has it for the next `term`.
    pub async fn hold_role(&self, role: &str, holder: Uuid, term: Duration) -> Result<bool> {
        let statement = "
            INSERT INTO roles VALUES ($1, $2, now() + make_interval(secs => $3))
            ON CONFLICT (name) DO UPDATE SET holder = $2, expires_at = excluded.expires_at
            WHERE roles.holder = $2 OR roles.expires_at < now()";
        let client = self.client().await?;
        Ok(client.execute(&client.prepare_cached(statement).await?, &[&role, &holder, &term.as_secs_f64()]).await? == 1)
    }

    pub async fn release_role(&self, role: &str, holder: Uuid) -> Result<()> {
        self.client().await?.execute("DELETE FROM roles WHERE name = $1 AND holder = $2", &[&role, &holder]).await?;
        Ok(())
    }

    /// Spares the wait for the leases of processes that died. One that lives loses nothing, and takes its lease again.
    pub async fn end_leases(&self) -> Result<()> {
        let statements = "SELECT FROM pulse FOR UPDATE; DELETE FROM lanes; DELETE FROM roles";
        Ok(self.client().await?.batch_execute(statements).await?)
    }

    pub async fn partitions(&self) -> Result<Vec<PartitionStatus>> {
        let query = "SELECT number, driver, expires_at, coalesce(batch, 0)
                     FROM partitions LEFT JOIN lanes ON token = holder AND expires_at > now() ORDER BY number";
        let status = |row: &tokio_postgres::Row| PartitionStatus {
            partition: row.get::<_, i16>(0) as u32,
            driver: row.get(1),
            lease_expires_at: row.get::<_, Option<SystemTime>>(2).map(Into::into),
            batches: row.get::<_, i64>(3) as u64,
        };
        Ok(self.client().await?.query(query, &[]).await?.iter().map(status).collect())
    }
}
