//! Removes what has expired, a bounded amount per statement.

use goalpost_schemas::{Millis, SessionId, SessionKey, TenantId};
use tokio_postgres::Row;
use uuid::Uuid;

use crate::{Result, Store, bigint, key_uuid, read_word, uuid_key};

const ROWS_PER_STATEMENT: u64 = 2000;
const GOALS_PER_STATEMENT: u64 = 100;
const SESSIONS_PER_SCAN: i64 = 10_000;

/// A table whose rows simply expire.
pub struct Expiry {
    pub table: &'static str,
    condition: String,
}

impl Expiry {
    pub fn all(usage_days: u16) -> [Self; 8] {
        // Stored for a request that no driver ever committed.
        let orphaned = "created_at < now() - interval '1 hour'
                        AND NOT EXISTS (SELECT FROM evidence WHERE evidence.key = blobs.key AND blob = hash)";
        // Skips from tenant to tenant along the index, so that a sweep does not read years of totals.
        let old_totals = format!(
            "day < (now() AT TIME ZONE 'UTC')::date - {usage_days} AND tenant = ANY (ARRAY(
                WITH RECURSIVE billed AS (
                    SELECT min(tenant) AS id FROM usage
                    UNION ALL
                    SELECT (SELECT min(tenant) FROM usage WHERE tenant > id) FROM billed WHERE id IS NOT NULL
                ) SELECT id FROM billed))"
        );
        let conditions = [
            ("replies", "created_at < now() - interval '24 hours'"),
            ("tenant_replies", "created_at < now() - interval '24 hours'"),
            ("tokens", "expires_at < now()"),
            ("page_tickets", "expires_at < now()"),
            ("access_changes", "at < now() - interval '10 minutes'"),
            ("webhooks", "due_at < now() - interval '7 days'"),
            ("blobs", orphaned),
            ("usage", &old_totals),
        ];
        conditions.map(|(table, condition)| Self { table, condition: condition.to_owned() })
    }
}

/// A session that has had no input since before `idle_since`, and nothing in progress.
pub struct IdleSession {
    pub tenant: TenantId,
    pub session: SessionId,
    pub idle_since: Millis,
}

impl Store {
    /// Returns how many rows it removed.
    pub async fn remove_expired(&self, Expiry { table, condition }: &Expiry) -> Result<u64> {
        let statement = format!(
            "DELETE FROM {table} WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM {table} WHERE {condition} LIMIT {ROWS_PER_STATEMENT} FOR UPDATE SKIP LOCKED))"
        );
        let mut total = 0;
        loop {
            let removed = self.client().await?.execute(&statement, &[]).await?;
            total += removed;
            if removed < ROWS_PER_STATEMENT {
                return Ok(total);
            }
        }
    }

    /// Removes the evidence of some goals that ended long enough ago, and returns how many goals.
    pub async fn expire_evidence(&self, default_days: u64) -> Result<u64> {
        // A purged session's numbers begin again, so the time must match as well as the `seq`.
        let statement = format!(
            "WITH goals AS (
                DELETE FROM ended_goals WHERE ctid = ANY (ARRAY(
                    SELECT due.ctid FROM tenants, LATERAL (
                        SELECT ctid FROM ended_goals WHERE tenant = tenants.id AND ended_at < now()
                            - coalesce((settings ->> 'evidence_retention_days')::bigint, $1) * interval '1 day'
                        LIMIT {GOALS_PER_STATEMENT}
                    ) AS due LIMIT {GOALS_PER_STATEMENT}))
                RETURNING *
            ), pieces AS (
                DELETE FROM evidence USING goals
                WHERE evidence.key = goals.key AND seq <= last_seq AND created_at <= ended_at
                RETURNING evidence.key, blob, last_seq, ended_at
            ), large AS (
                DELETE FROM blobs USING pieces
                WHERE blobs.key = pieces.key AND hash = pieces.blob AND created_at <= ended_at
                  AND NOT EXISTS (SELECT FROM evidence WHERE key = blobs.key AND seq > last_seq AND blob = hash)
            )
            SELECT count(*) FROM goals"
        );
        Ok(self.client().await?.query_one(&statement, &[&bigint(default_days)]).await?.get::<_, i64>(0) as u64)
    }

    /// The idle ones among the next sessions after `after`, with the key to go on from.
    pub async fn idle_sessions(
        &self,
        default_days: u64,
        after: Option<SessionKey>,
    ) -> Result<(Vec<IdleSession>, Option<SessionKey>)> {
        let (client, after) = (self.client().await?, after.map_or(Uuid::nil(), key_uuid));
        let end = "SELECT key FROM sessions WHERE key > $1 ORDER BY key OFFSET $2 LIMIT 1";
        let end: Option<Uuid> = client.query_opt(end, &[&after, &SESSIONS_PER_SCAN]).await?.map(|row| row.get(0));
        let query = "
            SELECT tenant, session, idle_since FROM sessions LEFT JOIN tenants ON id = tenant, LATERAL (
                SELECT (extract(epoch FROM now()) * 1000)::bigint
                       - coalesce((settings ->> 'session_retention_days')::bigint, $3) * 86400000 AS idle_since
            ) AS cutoff
            WHERE key > $1 AND key <= $2 AND NOT in_progress AND updated_at < idle_since";
        let rows = client.query(query, &[&after, &end.unwrap_or(Uuid::max()), &bigint(default_days)]).await?;
        let idle = |row: &Row| {
            let (tenant, session) = (read_word(row, "tenant")?, read_word(row, "session")?);
            Ok(IdleSession { tenant, session, idle_since: row.get::<_, i64>("idle_since") as u64 })
        };
        Ok((rows.iter().map(idle).collect::<Result<_>>()?, end.map(uuid_key)))
    }
}
