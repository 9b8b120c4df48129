//! The real binary, on real Postgres and NATS.

mod adapters;
mod client_commands;
mod eval;
mod gateway;
mod goal_loop;
mod hosting;
mod loadtest;
mod local_stack;
mod loops;
mod manual;
mod provider;
mod serve;
mod settings;
mod verifier;
