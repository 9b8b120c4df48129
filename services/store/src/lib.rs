//! Postgres: migrations, batch commits, leases and queries.

mod commit;
mod connect;
mod error;
mod evidence;
mod footprint;
mod jobs;
mod lane;
mod leases;
mod listing;
mod log;
mod migrate;
mod once;
mod replay;
mod retention;
mod sessions;
mod tenants;
mod tickets;
mod tokens;
mod usage;
mod webhooks;

pub use commit::{Batch, EvidenceBody, Listing, RowSizes, SessionRow, Spending};
pub use connect::{Config, Store};
pub use error::{Error, Result};
pub use footprint::Footprint;
pub use lane::{Holdings, Lease, Loaded, Outage, StoredSession};
pub use listing::{GoalFilter, Place};
pub use log::LogRow;
pub use replay::Projection;
pub use retention::{Expiry, IdleSession};
pub use sessions::Head;
pub use tokens::{AccessChange, AccessReader, StoredGrant};
pub use usage::UsageFilter;
pub use webhooks::Delivery;

use goalpost_schemas::{Hash, SessionKey};
use uuid::Uuid;

/// Rows hold a hash as a `uuid`, which is Postgres's fixed 16 bytes.
pub(crate) fn hash_uuid(hash: Hash) -> Uuid {
    Uuid::from_bytes(hash.0)
}

pub(crate) fn uuid_hash(uuid: Uuid) -> Hash {
    Hash(uuid.into_bytes())
}

pub(crate) fn key_uuid(key: SessionKey) -> Uuid {
    hash_uuid(key.0)
}

pub(crate) fn uuid_key(uuid: Uuid) -> SessionKey {
    SessionKey(uuid_hash(uuid))
}

/// A `seq` or an instant as a `bigint`. Those from outside may be larger, and mean "never".
pub(crate) fn bigint(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

/// A text column that holds a checked name or one of an enum's words.
pub(crate) fn read_word<T: std::str::FromStr>(row: &tokio_postgres::Row, column: &str) -> Result<T> {
    row.get::<_, &str>(column).parse().map_err(|_| Error::Unreadable(format!("its {column} is not understood")))
}

pub(crate) fn read_optional_word<T: std::str::FromStr>(row: &tokio_postgres::Row, column: &str) -> Result<Option<T>> {
    row.get::<_, Option<&str>>(column).map(|_| read_word(row, column)).transpose()
}
