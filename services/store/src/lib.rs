//! Postgres: migrations, batch commits, leases and queries.

mod commit;
mod connect;
mod error;
mod evidence;
mod jobs;
mod lane;
mod leases;
mod log;
mod migrate;
mod replay;
mod sessions;

pub use commit::{Batch, EvidenceBody, Listing, SessionRow, Spending};
pub use connect::{Config, Store};
pub use error::{Error, Result};
pub use lane::{Holdings, Lease, Loaded, Outage, StoredSession};
pub use log::LogRow;
pub use replay::Projection;
pub use sessions::Head;

use goalpost_schemas::{Hash, SessionKey};
use uuid::Uuid;

/// A session's key as its rows hold it.
pub(crate) fn key_uuid(key: SessionKey) -> Uuid {
    Uuid::from_bytes(key.0.0)
}

pub(crate) fn uuid_key(uuid: Uuid) -> SessionKey {
    SessionKey(Hash(uuid.into_bytes()))
}

/// A `seq` or an instant as a `bigint`. Those from outside may be larger, and mean "never".
pub(crate) fn bigint(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}
