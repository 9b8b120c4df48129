//! The host runtime, `run`, and opencode's plugin. opencode is the real program; its model is scripted.

pub mod opencode;
mod run;
mod runtime;
