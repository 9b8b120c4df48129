//! Every way of hosting an agent. opencode and Codex are the real programs; their model is scripted.

mod claude;
mod commands;
mod particulars;
mod scenarios;
pub mod world;
