//! How a failed command ends: one line on standard error, and an exit status that says whose fault it was.

use std::fmt::{self, Display};
use std::io::Write;
use std::process::ExitCode;

use goalpost_schemas::text::one_line;

pub const LIMITED: u8 = 1;
pub const USAGE: u8 = 2;
pub const NEEDS_A_PERSON: u8 = 3;
pub const INFRASTRUCTURE: u8 = 4;
pub const INTERRUPTED: u8 = 130;

const MAX_MESSAGE_BYTES: usize = 2000;

/// An error that chooses its exit status. A request that the API refuses counts as [`USAGE`], and every other error as
/// [`INFRASTRUCTURE`].
#[derive(Debug)]
struct Failure {
    status: u8,
    message: String,
}

impl Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

/// An error that ends the command with `status`, also after `.context(..)`.
pub fn with_status(status: u8, message: impl Display) -> anyhow::Error {
    Failure { status, message: format!("{message:#}") }.into()
}

/// The person asked for something that cannot be done.
pub fn usage(message: impl Display) -> anyhow::Error {
    with_status(USAGE, message)
}

pub fn report(error: &anyhow::Error) -> ExitCode {
    // With standard error closed, the status is all that is left to say it.
    writeln!(std::io::stderr(), "goalpost: {}", one_line(&format!("{error:#}"), MAX_MESSAGE_BYTES)).ok();
    let is_refusal = |error: &goalpost_client::Error| !error.is_transient() && matches!(error.status(), Some(400..500));
    let otherwise = if error.downcast_ref().is_some_and(is_refusal) { USAGE } else { INFRASTRUCTURE };
    ExitCode::from(error.downcast_ref::<Failure>().map_or(otherwise, |failure| failure.status))
}
