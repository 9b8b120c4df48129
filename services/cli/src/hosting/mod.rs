//! What the commands that host an agent share.

mod directory;
pub mod slash;
mod verifier;
pub mod words;

use std::time::Duration;

use goalpost_host::workspace::CHECK_TIME_LIMIT;

pub use self::directory::{Directory, LastSession};
pub use self::verifier::{Verifier, named_provider};
use crate::goal_flags::seconds;

#[derive(Clone, Copy, clap::Args)]
#[group(skip)]
pub struct CheckTimeout {
    /// Time that one check may take [default: 5m]
    #[arg(long, env = "GOALPOST_CHECK_TIMEOUT", value_name = "DURATION", value_parser = seconds)]
    check_timeout: Option<u64>,
}

impl CheckTimeout {
    pub fn limit(self) -> Duration {
        self.check_timeout.map_or(CHECK_TIME_LIMIT, Duration::from_secs)
    }
}
