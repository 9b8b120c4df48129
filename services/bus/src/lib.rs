//! NATS: subjects, requests and trace propagation.
//!
//! Only core NATS is used. A sender waits for the reply that follows the commit and resends until it has one, and
//! whatever is owed can be read from Postgres, so a lost message costs time and nothing else.

mod connect;
mod outbox;
pub mod parcels;
mod replies;
mod request;
pub mod subjects;

pub use async_nats::{self, Message, Subscriber};
pub use connect::{Bus, Config};
pub use request::{PATIENCE, traceparent_of};
