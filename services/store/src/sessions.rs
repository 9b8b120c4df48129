//! Reads of sessions' rows.

use goalpost_core::Session;
use goalpost_schemas::SessionKey;
use tokio_postgres::Row;
use uuid::Uuid;

use crate::{Error, Result, Store, key_uuid, uuid_key};

/// How far a session's log and commands have come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Head {
    pub key: SessionKey,
    pub log_seq: u64,
    pub command_seq: u64,
}

impl Store {
    pub async fn session(&self, key: SessionKey) -> Result<Option<Session>> {
        let client = self.client().await?;
        let query = client.prepare_cached("SELECT format, state, terms FROM sessions WHERE key = $1").await?;
        client.query_opt(&query, &[&key_uuid(key)]).await?.as_ref().map(read_session).transpose()
    }

    /// Sessions that do not exist are left out.
    pub async fn heads(&self, keys: &[SessionKey]) -> Result<Vec<Head>> {
        let keys: Vec<Uuid> = keys.iter().copied().map(key_uuid).collect();
        let query = "SELECT key, log_seq, command_seq FROM sessions WHERE key = ANY ($1)";
        let head = |row: &Row| Head {
            key: uuid_key(row.get(0)),
            log_seq: row.get::<_, i64>(1) as u64,
            command_seq: row.get::<_, i64>(2) as u64,
        };
        Ok(self.client().await?.query(query, &[&keys]).await?.iter().map(head).collect())
    }
}

/// Decodes a row that has the columns `format`, `state` and `terms`. Where that last is null, the state is whole.
pub(crate) fn read_session(row: &Row) -> Result<Session> {
    let session: Session = match row.get::<_, i16>("format") {
        1 => serde_json::from_slice(row.get("state"))?,
        2 => Session::from_stored(row.get("state")).map_err(|error| Error::Unreadable(error.to_string()))?,
        later => return Err(Error::later_format(later)),
    };
    Ok(match row.get("terms") {
        Some(terms) => session.with_terms(serde_json::from_str(terms)?),
        None => session,
    })
}
