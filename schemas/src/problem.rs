//! The one shape of every refusal.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An `application/problem+json` body.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// The HTTP status, also on NATS.
    pub status: u16,
    /// A stable word for programs to branch on.
    pub code: String,
    /// The cause, for people.
    pub detail: String,
}

impl Problem {
    pub fn new(status: u16, code: &str, detail: impl AsRef<str>) -> Self {
        // A detail may quote its input, which can be megabytes long.
        Self { status, code: code.to_owned(), detail: crate::text::clip(detail.as_ref(), 2000).into_owned() }
    }

    pub fn invalid(detail: impl AsRef<str>) -> Self {
        Self::new(422, "invalid_input", detail)
    }

    pub fn too_large(detail: impl AsRef<str>) -> Self {
        Self::new(413, "too_large", detail)
    }

    /// Nothing is wrong with the request: send it again.
    pub fn unavailable(detail: impl AsRef<str>) -> Self {
        Self::new(503, "unavailable", detail)
    }

    pub fn no_loop(name: &str) -> Self {
        Self::new(404, "no_such_loop", format!("this session has no loop `{name}`"))
    }

    pub fn no_goal() -> Self {
        Self::new(404, "no_goal", "this session has no goal")
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Problem {}
