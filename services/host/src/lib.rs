//! The agent's side: baseline, diff, checks and one adapter per agent.

pub mod process;
pub mod secrets;
pub mod workspace;
