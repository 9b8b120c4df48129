//! What the database uses, for load tests.

use crate::{Result, Store};

#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    pub database_bytes: i64,
    /// Written by the whole server since it was set up.
    pub wal_bytes: i64,
    /// Other clients' connections to the database, and those of them that are in a statement or a transaction.
    pub connections: i64,
    pub busy_connections: i64,
}

impl Store {
    pub async fn footprint(&self) -> Result<Footprint> {
        let client = self.client().await?;
        let query = "
            SELECT pg_database_size(current_database()), (pg_current_wal_insert_lsn() - '0/0')::bigint,
                count(*), count(*) FILTER (WHERE state <> 'idle')
            FROM pg_stat_activity
            WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()";
        let row = client.query_one(&client.prepare_cached(query).await?, &[]).await?;
        Ok(Footprint {
            database_bytes: row.get(0),
            wal_bytes: row.get(1),
            connections: row.get(2),
            busy_connections: row.get(3),
        })
    }
}
