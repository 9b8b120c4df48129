//! What can go wrong, each in one line.

use goalpost_schemas::Problem;
use goalpost_schemas::text::one_line;

const MAX_DETAIL_BYTES: usize = 2000;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// goalpost, or a proxy before it, answered with an error status.
    #[error("{}", one_line(&.0.detail, MAX_DETAIL_BYTES))]
    Refused(Problem),
    /// No whole answer arrived. A write may or may not have been applied.
    #[error("goalpost at {url} is out of reach: {cause}")]
    OutOfReach { url: String, cause: String },
    #[error("the answer from {url} is not goalpost's: {cause}")]
    Garbled { url: String, cause: String },
    /// The address or the token cannot be used.
    #[error("{0}")]
    Setup(String),
}

impl Error {
    pub fn problem(&self) -> Option<&Problem> {
        if let Self::Refused(problem) = self { Some(problem) } else { None }
    }

    /// The HTTP status of a refusal.
    pub fn status(&self) -> Option<u16> {
        self.problem().map(|problem| problem.status)
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::OutOfReach { .. }) || matches!(self.status(), Some(408 | 429 | 502..=504))
    }
}

/// The innermost cause, such as "Connection refused". The outer ones only repeat the URL.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    one_line(&innermost.to_string(), MAX_DETAIL_BYTES)
}
