//! Reads that span many sessions.

use goalpost_core::Session;
use goalpost_schemas::{GoalCount, Millis, Phase, ReasonCode, SessionKey, TenantId};
use tokio_postgres::Row;
use uuid::Uuid;

use crate::sessions::read_session;
use crate::{Result, Store, bigint, key_uuid, read_optional_word, read_word, uuid_key};

/// A page ends with the goal that takes it past this size.
const PAGE_BYTES: i64 = 4 << 20;
const HEADS_PER_PAGE: i64 = 10_000;

pub struct GoalFilter<'a> {
    /// `None` for every tenant.
    pub tenant: Option<&'a TenantId>,
    pub phases: &'a [Phase],
    pub code: Option<ReasonCode>,
    /// Part of the name, the objective or the session, in any case.
    pub text: Option<&'a str>,
}

/// A goal's place in the list.
#[derive(Clone, Copy)]
pub struct Place {
    pub created_at: Millis,
    pub key: SessionKey,
}

impl Store {
    /// Sessions by their goal, newest first, with the place to go on from if there are more.
    pub async fn goals(
        &self,
        filter: &GoalFilter<'_>,
        after: Option<Place>,
        limit: usize,
    ) -> Result<(Vec<Session>, Option<Place>)> {
        // The index orders one tenant's goals of one phase, so the newest of each such list are merged.
        let query = "
            WITH page AS (
                SELECT found.* FROM tenants, unnest($2::text[]) AS phases (phase), LATERAL (
                    SELECT goal_created_at, key FROM sessions
                    WHERE tenant = tenants.id AND phase = phases.phase AND (goal_created_at, key) < ($5, $6)
                      AND ($3::text IS NULL OR code = $3) AND ($4::text IS NULL OR strpos(search, $4) > 0)
                    ORDER BY goal_created_at DESC, key DESC LIMIT $7::bigint + 1
                ) AS found
                WHERE ($1::text IS NULL OR tenants.id = $1) AND deleted_at IS NULL
                ORDER BY goal_created_at DESC, key DESC LIMIT $7 + 1
            ), measured AS (
                SELECT page.*, format, state, terms,
                       row_number() OVER newest <= $7 AND sum(bytes) OVER newest - bytes < $8 AS fits
                FROM page JOIN sessions USING (key),
                     LATERAL (SELECT octet_length(state) + coalesce(octet_length(terms), 0) AS bytes) AS size
                WINDOW newest AS (ORDER BY page.goal_created_at DESC, key DESC)
            )
            SELECT goal_created_at, key, format,
                   CASE WHEN fits THEN state END AS state, CASE WHEN fits THEN terms END AS terms
            FROM measured ORDER BY goal_created_at DESC, key DESC";
        let (tenant, code) = (filter.tenant.map(TenantId::as_str), filter.code.map(ReasonCode::as_str));
        let phases: Vec<&str> = filter.phases.iter().map(|phase| phase.as_str()).collect();
        let text = filter.text.map(|text| goalpost_schemas::text::one_line(text, usize::MAX).to_lowercase());
        let (created_at, key) = after.map_or((i64::MAX, Uuid::max()), |at| (bigint(at.created_at), key_uuid(at.key)));
        let (client, limit) = (self.client().await?, limit as i64);
        let rows =
            client.query(query, &[&tenant, &phases, &code, &text, &created_at, &key, &limit, &PAGE_BYTES]).await?;
        let (shown, rest) = rows.split_at(rows.partition_point(|row| row.get::<_, Option<&[u8]>>("state").is_some()));
        let place = |row: &Row| Place { created_at: row.get::<_, i64>(0) as u64, key: uuid_key(row.get(1)) };
        Ok((shown.iter().map(read_session).collect::<Result<_>>()?, rest.first().and(shown.last()).map(place)))
    }

    pub async fn goal_counts(&self, tenant: Option<&TenantId>) -> Result<Vec<GoalCount>> {
        let query = "SELECT phase, code, count(*) FROM sessions
                     WHERE ($1::text IS NULL OR tenant = $1) AND phase <> 'cleared' GROUP BY 1, 2 ORDER BY 1, 2";
        let count = |row: &Row| {
            let (phase, code) = (read_word(row, "phase")?, read_optional_word(row, "code")?);
            Ok(GoalCount { phase, code, count: row.get::<_, i64>(2) as u64 })
        };
        self.client().await?.query(query, &[&tenant.map(TenantId::as_str)]).await?.iter().map(count).collect()
    }

    /// Sessions with an open loop, in the order of their keys and from `from` on.
    pub async fn sessions_with_loops(
        &self,
        tenant: Option<&TenantId>,
        from: Option<SessionKey>,
        limit: usize,
    ) -> Result<Vec<Session>> {
        let query = "SELECT format, state, terms FROM sessions
                     WHERE has_loops AND ($1::text IS NULL OR tenant = $1) AND key >= $2 ORDER BY key LIMIT $3";
        let (tenant, from) = (tenant.map(TenantId::as_str), from.map_or(Uuid::nil(), key_uuid));
        self.client().await?.query(query, &[&tenant, &from, &(limit as i64)]).await?.iter().map(read_session).collect()
    }

    /// A page of the tenant's sessions that have issued a command above `seq`, each with its highest.
    pub async fn commanded_since(
        &self,
        tenant: &TenantId,
        seq: u64,
        after: Option<SessionKey>,
    ) -> Result<Vec<(SessionKey, u64)>> {
        let query = "SELECT key, command_seq FROM sessions
                     WHERE tenant = $1 AND command_seq > $2 AND key > $3 ORDER BY key LIMIT $4";
        let (client, after) = (self.client().await?, after.map_or(Uuid::nil(), key_uuid));
        let rows = client.query(query, &[&tenant.as_str(), &bigint(seq), &after, &HEADS_PER_PAGE]).await?;
        Ok(rows.iter().map(|row| (uuid_key(row.get(0)), row.get::<_, i64>(1) as u64)).collect())
    }

    /// Sessions that do not exist are left out.
    pub async fn sessions(&self, keys: &[SessionKey]) -> Result<Vec<Session>> {
        let keys: Vec<Uuid> = keys.iter().copied().map(key_uuid).collect();
        let query = "SELECT format, state, terms FROM sessions WHERE key = ANY ($1)";
        self.client().await?.query(query, &[&keys]).await?.iter().map(read_session).collect()
    }
}
