//! One module per subcommand.

pub mod completions;
pub mod page;
pub mod tenant;
pub mod token;
pub mod usage;
