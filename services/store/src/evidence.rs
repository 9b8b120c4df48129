//! Stored evidence.

use goalpost_schemas::internal::{Calls, TurnEvidence};
use goalpost_schemas::{Hash, SessionKey, ToolCall};
use uuid::Uuid;

use crate::{Result, Store, bigint, hash_uuid, key_uuid};

const BODIES: &str = "SELECT e.seq, coalesce(e.body, b.body) AS body, coalesce(length(e.body), length(b.body)) AS bytes
                      FROM evidence e LEFT JOIN blobs b ON b.key = e.key AND b.hash = e.blob WHERE e.key = $1";
/// More than the largest window shows.
const MAX_CALLS_READ: i64 = 1000;

impl Store {
    /// Stores evidence that is too large for a message. It counts once a driver's commit names its hash.
    pub async fn put_blobs(&self, key: SessionKey, blobs: &[(Hash, Vec<u8>)]) -> Result<()> {
        let hashes: Vec<Uuid> = blobs.iter().map(|(hash, _)| hash_uuid(*hash)).collect();
        let bodies: Vec<&[u8]> = blobs.iter().map(|(_, body)| &body[..]).collect();
        // A blob that is sent again is young again, so that the janitor does not take it for an orphan.
        let statement = "
            INSERT INTO blobs (key, hash, body)
            SELECT DISTINCT ON (hash) $1, hash, body FROM (SELECT unnest($2::uuid[]) hash, unnest($3::bytea[]) body) new
            ON CONFLICT (key, hash) DO UPDATE SET created_at = now()";
        let client = self.client().await?;
        client.execute(&client.prepare_cached(statement).await?, &[&key_uuid(key), &hashes, &bodies]).await?;
        Ok(())
    }

    /// The turn that the log entry `seq` recorded, unless it was purged or has expired.
    pub async fn turn_evidence(&self, key: SessionKey, seq: u64) -> Result<Option<TurnEvidence>> {
        let client = self.client().await?;
        let query = client.prepare_cached(&format!("{BODIES} AND e.seq = $2 AND NOT e.is_call")).await?;
        let row = client.query_opt(&query, &[&key_uuid(key), &bigint(seq)]).await?;
        let body = row.as_ref().and_then(|row| row.get::<_, Option<&[u8]>>("body"));
        Ok(body.map(TurnEvidence::from_stored).transpose()?)
    }

    /// The newest of these calls that fit in about `max_bytes`, oldest first, each with its `seq`.
    pub async fn call_evidence(&self, key: SessionKey, calls: Calls, max_bytes: usize) -> Result<Vec<(u64, ToolCall)>> {
        let query = format!(
            "SELECT seq, body FROM (
                SELECT seq, body, sum(bytes) OVER (ORDER BY seq DESC) - bytes AS newer_bytes
                FROM ({BODIES} AND e.is_call AND e.seq BETWEEN $2 AND $3 ORDER BY e.seq DESC LIMIT {MAX_CALLS_READ}) c
             ) AS calls WHERE newer_bytes < $4 AND body IS NOT NULL ORDER BY seq"
        );
        let client = self.client().await?;
        let query = client.prepare_cached(&query).await?;
        let (first, last, max_bytes) = (bigint(calls.first), bigint(calls.last), bigint(max_bytes as u64));
        let rows = client.query(&query, &[&key_uuid(key), &first, &last, &max_bytes]).await?;
        rows.iter().map(|row| Ok((row.get::<_, i64>(0) as u64, serde_json::from_slice(row.get(1))?))).collect()
    }
}
