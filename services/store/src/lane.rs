//! A lane's own connection: its lease, and the reads that its batches need.

use std::time::Duration;

use deadpool_postgres::ClientWrapper;
use goalpost_core::Session;
use goalpost_schemas::{Hash, Millis, SHARDS, SessionKey, TenantId};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;
use uuid::Uuid;

use crate::sessions::read_session;
use crate::{Result, RowSizes, Store, bigint, hash_uuid, key_uuid, uuid_hash, uuid_key};

/// A lane that has not renewed for this long is deposed by the next one that does.
const TERM_MS: i64 = 5000;
/// No lane being reachable for this long means that goalpost is down.
const OUTAGE_MS: i64 = 3000;
/// After this the lane gives its connection up. The call is not cancelled, and the fence settles its fate.
const CALL_TIMEOUT: Duration = Duration::from_secs(35);
/// Plans are made once, perhaps while the tables are empty, and must stay right when they are large.
const PLANNER: &str = "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off;
                       SET enable_hashjoin = off; SET enable_mergejoin = off";

/// The right to write the sessions of some partitions. After any error but bad data, drop it and join again.
pub struct Lease {
    client: ClientWrapper,
    pub(crate) token: Uuid,
    pub(crate) batch: i64,
    pub(crate) first_shard: i16,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Holdings {
    pub partitions: Vec<u16>,
    pub shards: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outage {
    pub began: Millis,
    /// Absent while it goes on.
    pub ended: Option<Millis>,
}

pub struct StoredSession {
    pub session: Session,
    pub sizes: RowSizes,
    pub wake_at: Option<Millis>,
    pub older_ids: Vec<Hash>,
    pub recent_ids: Vec<Hash>,
}

pub enum Loaded {
    /// An error if its row does not decode.
    Found(Result<Box<StoredSession>>),
    New,
    NoSuchTenant,
}

impl Lease {
    /// Deposes this lane's earlier token first. That waits for any commit of it that is in flight, or makes it fail,
    /// so whatever is read afterwards is final. With `takes_all`, the other lanes give up their partitions.
    pub async fn join(store: &Store, driver: &str, earlier: &[Uuid], takes_all: bool) -> Result<Self> {
        let token = Uuid::new_v4();
        let lease = Self { client: store.own_client().await?, token, batch: 0, first_shard: 0 };
        tokio::time::timeout(CALL_TIMEOUT, lease.client.batch_execute(PLANNER)).await??;
        lease.depose(earlier).await?;
        let join = "INSERT INTO lanes VALUES ($1, $2, $3, 0, now() + $4::bigint * interval '1 ms')";
        lease.call(join, &[&token, &driver, &takes_all, &TERM_MS]).await?;
        Ok(lease)
    }

    pub fn token(&self) -> Uuid {
        self.token
    }

    pub async fn leave(self) -> Result<()> {
        self.depose(&[self.token]).await
    }

    async fn depose(&self, tokens: &[Uuid]) -> Result<()> {
        // Takes the lock that renewals take first, so that the two cannot deadlock.
        let statement = "DELETE FROM lanes WHERE token = ANY ($1) AND EXISTS (SELECT FROM pulse FOR UPDATE)";
        self.call(statement, &[&tokens]).await.map(drop)
    }

    /// Call it about once a second, between batches.
    pub async fn renew(&mut self) -> Result<Holdings> {
        let renew = "SELECT number, first_shard, last_shard FROM renew_lane($1, $2)";
        let mut holdings = Holdings::default();
        for row in self.call(renew, &[&self.token, &TERM_MS]).await? {
            holdings.partitions.push(row.get::<_, i16>(0) as u16);
            holdings.shards.extend(row.get::<_, i16>(1) as u8..=row.get::<_, i16>(2) as u8);
        }
        self.first_shard = holdings.shards.first().copied().unwrap_or_default().into();
        Ok(holdings)
    }

    /// Says whether hosts can reach this lane, and returns the times when they could reach none.
    pub async fn take_pulse(&self, is_reachable: bool) -> Result<Vec<Outage>> {
        let rows = self.call("SELECT began, ended FROM take_pulse($1, $2)", &[&is_reachable, &OUTAGE_MS]).await?;
        let outage = |row: &Row| Outage {
            began: row.get::<_, i64>(0) as u64,
            ended: row.get::<_, Option<i64>>(1).map(|at| at as u64),
        };
        Ok(rows.iter().map(outage).collect())
    }

    /// One answer for each session, in order. A new session needs its tenant.
    pub async fn load(&self, sessions: &[(SessionKey, Option<&TenantId>)]) -> Result<Vec<Loaded>> {
        if sessions.is_empty() {
            return Ok(Vec::new());
        }
        let query = "
            SELECT format, state, wake_at, recent_ids,
                   CASE WHEN state IS NOT NULL THEN (SELECT string_agg(ids, '') FROM seen WHERE key = wanted.key) END,
                   EXISTS (SELECT FROM tenants WHERE id = wanted.tenant AND deleted_at IS NULL), terms
            FROM unnest($1::uuid[], $2::text[]) WITH ORDINALITY AS wanted (key, tenant, place)
            LEFT JOIN sessions USING (key) ORDER BY place";
        let keys: Vec<Uuid> = sessions.iter().map(|(key, _)| key_uuid(*key)).collect();
        let tenants: Vec<Option<&str>> = sessions.iter().map(|(_, tenant)| tenant.map(TenantId::as_str)).collect();
        let loaded = |row: &Row| match row.get::<_, Option<i16>>(0) {
            Some(_) => Loaded::Found(read_session(row).map(|session| {
                let wake_at = row.get::<_, Option<i64>>(2).map(|at| at as u64);
                Box::new(StoredSession {
                    sizes: RowSizes {
                        state: row.get::<_, &[u8]>(1).len(),
                        terms: row.get::<_, Option<&str>>(6).map(str::len),
                    },
                    session,
                    wake_at,
                    recent_ids: hashes(row.get(3)),
                    older_ids: hashes(row.get(4)),
                })
            })),
            None if row.get(5) => Loaded::New,
            None => Loaded::NoSuchTenant,
        };
        Ok(self.call(query, &[&keys, &tenants]).await?.iter().map(loaded).collect())
    }

    /// The first replies to those of these requests that were made before.
    pub async fn kept_replies(&self, requests: &[(SessionKey, Hash)]) -> Result<Vec<((SessionKey, Hash), Vec<u8>)>> {
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        let query = "SELECT key, request, reply FROM unnest($1::uuid[], $2::uuid[]) AS wanted (key, request)
                     JOIN replies USING (key, request)";
        let keys: Vec<Uuid> = requests.iter().map(|(key, _)| key_uuid(*key)).collect();
        let hashes: Vec<Uuid> = requests.iter().map(|(_, hash)| hash_uuid(*hash)).collect();
        let kept = |row: &Row| ((uuid_key(row.get(0)), uuid_hash(row.get(1))), row.get(2));
        Ok(self.call(query, &[&keys, &hashes]).await?.iter().map(kept).collect())
    }

    /// The first `limit` sessions of these shards that are due by `until`.
    pub async fn due(&self, shards: &[u8], until: Millis, limit: usize) -> Result<Vec<(Millis, SessionKey)>> {
        let mut held = [0_u8; SHARDS];
        shards.iter().for_each(|shard| held[usize::from(*shard)] = 1);
        let query = "SELECT wake_at, key FROM sessions
                     WHERE wake_at <= $1 AND get_byte($2, get_byte(uuid_send(key), 0)) = 1 ORDER BY wake_at LIMIT $3";
        let rows = self.call(query, &[&bigint(until), &&held[..], &(limit as i64)]).await?;
        Ok(rows.iter().map(|row| (row.get::<_, i64>(0) as u64, uuid_key(row.get(1)))).collect())
    }

    pub(crate) async fn call(&self, sql: &str, parameters: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>> {
        let call = async { self.client.query(&self.client.prepare_cached(sql).await?, parameters).await };
        Ok(tokio::time::timeout(CALL_TIMEOUT, call).await??)
    }
}

pub(crate) fn hashes(bytes: Option<&[u8]>) -> Vec<Hash> {
    bytes.unwrap_or_default().as_chunks().0.iter().copied().map(Hash).collect()
}
