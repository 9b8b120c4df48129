//! One module per subcommand.

pub mod checkpoint;
pub mod completions;
pub mod doctor;
pub mod eval;
pub mod goal;
pub mod hook;
pub mod host;
pub mod install;
pub mod loadtest;
pub mod loops;
pub mod mcp;
pub mod migrate;
pub mod page;
pub mod replay;
pub mod run;
pub mod serve;
pub mod tenant;
pub mod token;
pub mod up;
pub mod usage;
