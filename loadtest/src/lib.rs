//! The load generator, a scripted LLM, the comparison with a peer, and the fault runs.
//!
//! The generator and the LLM share one thread, so that one clock splits each round's latency, and so that they leave
//! the other cores to the deployment.

mod arrivals;
mod audit;
mod deployment;
pub mod experiments;
pub mod faults;
mod figures;
mod generator;
mod hosts;
mod http;
pub mod library;
mod llm;
mod mark;
mod measure;
mod processes;
pub mod report;
mod rig;
mod roster;
mod scenario;
mod tally;
mod work;

pub use deployment::Target;
pub use llm::ProviderSettings;
pub use rig::Setting;
pub use scenario::Scenario;
