//! Reads the log beside the rows that were folded from it.

use std::collections::BTreeMap;

use deadpool_postgres::Client;
use futures::TryStreamExt;
use goalpost_core::Session;
use goalpost_schemas::{Hash, SessionKey};
use tokio_postgres::{IsolationLevel, Row};
use uuid::Uuid;

use crate::lane::hashes;
use crate::log::read_log_row;
use crate::sessions::read_session;
use crate::{Listing, LogRow, Result, Store, key_uuid, uuid_key};

/// A session's row as it is stored.
pub struct Projection {
    pub session: Session,
    pub listing: Listing,
    pub log_seq: u64,
    pub command_seq: u64,
    pub verifying: bool,
    pub older_ids: Vec<Hash>,
    pub recent_ids: Vec<Hash>,
}

/// The key that ends a page of `$2` sessions after `$1`, found by skipping along the log's index.
const PAGE_END: &str = "
    WITH RECURSIVE keys AS (
        (SELECT key, 1::bigint AS place FROM log WHERE key > $1 ORDER BY key LIMIT 1)
        UNION ALL
        SELECT (SELECT key FROM log WHERE key > keys.key ORDER BY key LIMIT 1), place + 1
        FROM keys WHERE place < $2 AND key IS NOT NULL
    ) SELECT key FROM keys WHERE place = $2 AND key IS NOT NULL";

impl Store {
    /// Gives `fold` the log of about `limit` sessions after `after`, in order, and returns their rows as of the same
    /// instant, with the key to go on from.
    pub async fn replay_page(
        &self,
        after: Option<SessionKey>,
        limit: usize,
        mut fold: impl FnMut(SessionKey, Result<LogRow>),
    ) -> Result<(BTreeMap<SessionKey, Result<Projection>>, Option<SessionKey>)> {
        let mut client: Client = self.client().await?;
        let snapshot = client.build_transaction().isolation_level(IsolationLevel::RepeatableRead).read_only(true);
        let snapshot = snapshot.start().await?;
        let after = after.map_or(Uuid::nil(), key_uuid);
        let end: Option<Uuid> = snapshot.query_opt(PAGE_END, &[&after, &(limit as i64)]).await?.map(|row| row.get(0));
        let range = [after, end.unwrap_or(Uuid::max())];

        let log =
            "SELECT key, last_seq, at, format, entries FROM log WHERE key > $1 AND key <= $2 ORDER BY key, last_seq";
        let mut log = std::pin::pin!(snapshot.query_raw(log, range).await?);
        while let Some(row) = log.try_next().await? {
            fold(uuid_key(row.get("key")), read_log_row(&row));
        }
        let rows = "SELECT *, (SELECT string_agg(ids, '') FROM seen WHERE seen.key = sessions.key) AS older_ids
                    FROM sessions WHERE key > $1 AND key <= $2";
        let rows = snapshot.query(rows, &[&range[0], &range[1]]).await?;
        Ok((rows.iter().map(|row| (uuid_key(row.get("key")), projection(row))).collect(), end.map(uuid_key)))
    }
}

fn projection(row: &Row) -> Result<Projection> {
    let number = |column: &str| row.get::<_, Option<i64>>(column).map(|number| number as u64);
    let word = |column: &str| row.get::<_, Option<&str>>(column);
    Ok(Projection {
        session: read_session(row)?,
        listing: Listing {
            phase: word("phase").and_then(|phase| phase.parse().ok()),
            code: word("code").and_then(|code| code.parse().ok()),
            goal_created_at: number("goal_created_at"),
            search: row.get("search"),
            in_progress: row.get("in_progress"),
            has_loops: row.get("has_loops"),
            wake_at: number("wake_at"),
        },
        log_seq: number("log_seq").unwrap_or_default(),
        command_seq: number("command_seq").unwrap_or_default(),
        verifying: row.get("verifying"),
        older_ids: hashes(row.get("older_ids")),
        recent_ids: hashes(row.get("recent_ids")),
    })
}
