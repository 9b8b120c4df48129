//! The agent's side: baseline, diff, checks and one adapter per agent.

pub mod adapters;
mod agent;
pub mod loan;
pub mod mcp;
pub mod process;
pub mod runtime;
pub mod secrets;
mod socket;
pub mod text_file;
mod toolbox;
pub mod workspace;

pub use agent::*;
pub use socket::PrivateSocket;
pub use toolbox::Toolbox;
