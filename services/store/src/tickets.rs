//! The live page's single-use tickets.

use std::time::Duration;

use goalpost_schemas::Hash;

use crate::{Result, Store, hash_uuid};

/// A token's newer tickets push out its older ones.
const MAX_TICKETS_PER_TOKEN: i64 = 100;

impl Store {
    /// Also drops every ticket that has expired. `issuer` is the hash of the token that asked.
    pub async fn put_ticket(&self, hash: Hash, issuer: Hash, sealed: &[u8], lifetime: Duration) -> Result<()> {
        let statement = "
            WITH dropped AS (
                DELETE FROM page_tickets WHERE hash IN (
                    SELECT hash FROM page_tickets WHERE expires_at < now() OR hash = ANY (ARRAY(
                        SELECT hash FROM page_tickets WHERE issuer = $2 ORDER BY expires_at DESC OFFSET $5
                    )) FOR UPDATE SKIP LOCKED
                )
            )
            INSERT INTO page_tickets VALUES ($1, $2, $3, now() + make_interval(secs => $4))";
        let (hash, issuer, kept) = (hash_uuid(hash), hash_uuid(issuer), MAX_TICKETS_PER_TOKEN - 1);
        self.client().await?.execute(statement, &[&hash, &issuer, &sealed, &lifetime.as_secs_f64(), &kept]).await?;
        Ok(())
    }

    /// What the ticket seals. Of any number of callers, at most one gets it.
    pub async fn take_ticket(&self, hash: Hash) -> Result<Option<Vec<u8>>> {
        let statement = "DELETE FROM page_tickets WHERE hash = $1 AND expires_at > now() RETURNING sealed";
        let row = self.client().await?.query_opt(statement, &[&hash_uuid(hash)]).await?;
        Ok(row.map(|row| row.get(0)))
    }
}
