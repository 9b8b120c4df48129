//! Kept-alive HTTP/1.1 connections with as little as possible above them, for the verifier and the load generator.
//!
//! No redirect is followed, and no request is sent twice. HTTP/2 would put all calls on one connection, behind the
//! server's limit on its streams.

mod origin;
mod pool;

pub use hyper_util::client::proxy::matcher::Matcher as Proxies;
pub use origin::Origin;
pub use pool::{Error, Outgoing, Pool};
