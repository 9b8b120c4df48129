//! The fair queue, its workers and the LLM providers.

mod config;
mod messages;
mod metrics;
mod provider;
mod queue;

pub use config::Config;
pub use provider::{Connections, Judgement, Key, NOT_CONFIGURED, Provider, ProviderConfig};
