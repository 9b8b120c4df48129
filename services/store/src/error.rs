//! What can go wrong with Postgres, in words that name the cause.

use std::error::Error as _;

use deadpool_postgres::PoolError;
use goalpost_schemas::Problem;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Postgres: {}", describe(.0))]
    Postgres(tokio_postgres::Error),
    #[error("Postgres did not answer in time")]
    TimedOut,
    #[error("a stored row cannot be read: {0}")]
    Unreadable(String),
    #[error("{0}")]
    Setup(String),
    /// The request is at fault, and nothing was changed.
    #[error(transparent)]
    Refused(#[from] Problem),
}

/// What a client is told. The cause goes to the log, since it may name the deployment's machines.
impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let problem = match error {
            Error::Refused(problem) => return problem,
            Error::Unreadable(_) => Problem::new(500, "internal_error", "a stored row cannot be read"),
            _ if error.is_bad_data() => {
                Problem::invalid(format!("the request holds a value that is refused by {error}"))
            }
            _ => Problem::unavailable("Postgres is out of reach or too busy; send the request again"),
        };
        tracing::warn!(%error, "a request failed");
        problem
    }
}

impl Error {
    pub(crate) fn later_format(format: i16) -> Self {
        Self::Unreadable(format!("it has format {format}, which a later release of goalpost wrote"))
    }

    /// Postgres refused the data itself and rolled back, so the same data would fail again.
    pub fn is_bad_data(&self) -> bool {
        let code = if let Self::Postgres(error) = self { error.code() } else { None };
        code.is_some_and(|code| matches!(&code.code()[..2], "22" | "23" | "54"))
    }
}

/// The driver's own text is only "db error". A server's `detail` is left out, since it may quote a row.
pub(crate) fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(server), _) => format!("{} ({})", server.message(), server.code().code()),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Postgres(error)
    }
}

impl From<PoolError> for Error {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            PoolError::Timeout(_) => Self::TimedOut,
            other => Self::Setup(format!("Postgres: {other}")),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

impl From<tokio::time::error::Elapsed> for Error {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::TimedOut
    }
}
