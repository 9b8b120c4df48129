//! Reads of a session's log.

use deadpool_postgres::GenericClient;
use goalpost_core::Entry;
use goalpost_schemas::{Actor, LogEntry, LogPage, Millis, SessionKey, Timestamp};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio_postgres::Row;

use crate::{Error, Result, Store, bigint, key_uuid};

/// A page ends with the row that takes it past this size.
const PAGE_BYTES: i64 = 4 << 20;

/// The entries that one commit added to one session.
pub struct LogRow {
    pub last_seq: u64,
    pub at: Millis,
    pub entries: Vec<Entry>,
}

#[derive(Deserialize)]
struct StoredEntry {
    #[serde(rename = "type")]
    kind: String,
    actor: Actor,
    #[serde(flatten)]
    fields: serde_json::Map<String, serde_json::Value>,
}

impl Store {
    /// Up to `limit` entries after the `seq` `after`.
    pub async fn log(&self, key: SessionKey, after: u64, limit: usize) -> Result<LogPage> {
        let mut entries = Vec::new();
        for row in rows(&self.client().await?, key, after, limit).await? {
            if entries.len() >= limit {
                break;
            }
            let stored: Vec<StoredEntry> = read_entries(&row)?;
            let (last_seq, at) = position(&row);
            let seqs = last_seq + 1 - stored.len() as u64..;
            let entry = |(StoredEntry { kind, actor, mut fields }, seq)| {
                // The hash of a client's Idempotency-Key is of no use to readers.
                fields.remove("request");
                LogEntry { seq, at: Timestamp(at), kind, actor, fields }
            };
            entries.extend(stored.into_iter().zip(seqs).filter(|(_, seq)| *seq > after).map(entry));
        }
        entries.truncate(limit);
        Ok(LogPage { next: entries.last().map_or(after, |entry| entry.seq), entries })
    }
}

async fn rows(client: &impl GenericClient, key: SessionKey, after: u64, limit: usize) -> Result<Vec<Row>> {
    let query = "
        SELECT last_seq, at, format, entries FROM (
            SELECT *, sum(octet_length(entries)) OVER (ORDER BY last_seq) - octet_length(entries) AS bytes_before
            FROM log WHERE key = $1 AND last_seq > $2 ORDER BY last_seq LIMIT $3
        ) AS page WHERE bytes_before < $4 ORDER BY last_seq";
    let query = client.prepare_cached(query).await?;
    Ok(client.query(&query, &[&key_uuid(key), &bigint(after), &(limit as i64), &PAGE_BYTES]).await?)
}

fn position(row: &Row) -> (u64, Millis) {
    (row.get::<_, i64>("last_seq") as u64, row.get::<_, i64>("at") as u64)
}

pub(crate) fn read_log_row(row: &Row) -> Result<LogRow> {
    let (last_seq, at) = position(row);
    Ok(LogRow { last_seq, at, entries: read_entries(row)? })
}

fn read_entries<T: DeserializeOwned>(row: &Row) -> Result<Vec<T>> {
    match row.get("format") {
        1 => Ok(serde_json::from_str(row.get("entries"))?),
        later => Err(Error::later_format(later)),
    }
}
