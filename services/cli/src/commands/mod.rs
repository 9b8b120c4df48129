//! One module per subcommand.

pub mod completions;
pub mod goal;
pub mod host;
pub mod page;
pub mod run;
pub mod tenant;
pub mod token;
pub mod usage;
