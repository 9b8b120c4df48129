//! The real binary, on real Postgres and NATS.

mod adapters;
mod eval;
mod gateway;
mod local_stack;
mod manual;
mod serve;
mod settings;
mod verifier;
