//! Creates and upgrades the tables, and sets the number of partitions.

use goalpost_schemas::SHARDS;
use tokio_postgres::error::SqlState;

use crate::{Error, Result, Store};

refinery::embed_migrations!("migrations");

const DEFAULT_PARTITIONS: u16 = 32;
/// The advisory lock's number is "goalpost" in ASCII.
const TAKE_TURNS: &str = "SET statement_timeout = 0; SELECT pg_advisory_lock(7453283107530584948)";

impl Store {
    /// Safe to run twice, at once, and beside running services. Returns the number of partitions.
    pub async fn migrate(&self, partitions: Option<u16>) -> Result<u16> {
        if partitions.is_some_and(|count| !(1..=SHARDS).contains(&count.into())) {
            return Err(Error::Setup(format!("the number of partitions is 1 to {SHARDS}")));
        }
        // The lock ends with this connection, however this returns.
        let mut client = self.own_client().await?;
        client.batch_execute(TAKE_TURNS).await?;
        let runner = migrations::runner().set_abort_missing(false);
        runner
            .run_async(&mut *client)
            .await
            .map_err(|error| Error::Setup(format!("cannot migrate: {}", cause(&error))))?;

        let current = client.query_one("SELECT count(*) FROM partitions", &[]).await?.get::<_, i64>(0) as u16;
        let wanted = partitions.unwrap_or(if current == 0 { DEFAULT_PARTITIONS } else { current });
        if wanted != current {
            // Every lane is deposed, finds that out at its next commit, and joins again.
            let statements = format!(
                "SELECT FROM pulse FOR UPDATE; DELETE FROM lanes; DELETE FROM partitions;
                 INSERT INTO partitions SELECT n, n * {SHARDS} / {wanted}, (n + 1) * {SHARDS} / {wanted} - 1
                 FROM generate_series(0, {wanted} - 1) AS n"
            );
            client.batch_execute(&statements).await?;
        }
        Ok(wanted)
    }

    /// Fails unless every migration of this release was applied. Later ones may have been, during an upgrade.
    pub async fn check_schema(&self) -> Result<()> {
        let needed = migrations::runner().get_migrations().iter().map(|migration| migration.version()).max();
        let query = "SELECT max(version) FROM refinery_schema_history WHERE EXISTS (SELECT FROM partitions)";
        let applied: Option<i32> = match self.client().await?.query_one(query, &[]).await {
            Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => None,
            row => row?.get(0),
        };
        if applied < needed {
            return Err(Error::Setup(
                "the database's tables are missing or out of date: run `goalpost migrate`".into(),
            ));
        }
        Ok(())
    }
}

fn cause(error: &refinery::Error) -> String {
    let postgres = std::error::Error::source(error).and_then(|source| source.downcast_ref());
    postgres.map_or_else(|| error.to_string(), crate::error::describe)
}
