//! What the commands that host an agent share.

mod directory;
pub mod slash;
mod terminal;
pub mod updates;
mod verifier;
pub mod words;

use std::time::Duration;

use anyhow::{Result, anyhow};
use goalpost_host::workspace::CHECK_TIME_LIMIT;
use goalpost_local::Scratch;

pub use self::directory::{Directory, LastSession, new_session};
pub use self::terminal::Terminal;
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

/// Puts every later temporary folder of this process, such as an agent's socket's, in one that even `kill -9` removes.
pub fn confine_temporary_files() -> Result<Scratch> {
    let scratch = Scratch::new("goalpost-")?;
    tempfile::env::override_temp_dir(scratch.path()).map_err(|_| anyhow!("temporary files are confined already"))?;
    Ok(scratch)
}
