//! A typed client for goalpost's HTTP API.
//!
//! Every write carries an `Idempotency-Key`, so a request whose answer was lost is simply sent again.

mod error;
mod loops;
mod overview;
mod session;
mod stream;
mod tenants;
mod transport;

pub use error::{Error, Result};
pub use overview::GoalQuery;
pub use session::Session;
pub use transport::{Client, Patience, is_loopback};
