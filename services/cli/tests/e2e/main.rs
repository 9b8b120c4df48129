//! The real binary, on real Postgres and NATS.

mod adapters;
mod local_stack;
mod manual;
mod serve;
mod settings;
mod verifier;
