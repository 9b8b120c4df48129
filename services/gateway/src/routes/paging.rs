//! What lists have in common.

use goalpost_schemas::Problem;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::api::Result;

const DEFAULT_LIMIT: usize = 100;
pub const MAX_LIMIT: usize = 1000;

#[derive(Deserialize, JsonSchema)]
pub struct PageQuery {
    /// The most entries in one page: 100 unless set, and never more than 1,000.
    #[schemars(range(min = 1))]
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

impl PageQuery {
    pub fn limit(&self) -> Result<usize> {
        limit(self.limit.unwrap_or(DEFAULT_LIMIT))
    }

    /// For lists that are ordered by id.
    pub fn after(&self) -> Result<&str> {
        let cursor = self.cursor.as_deref().unwrap_or_default();
        if cursor.contains(char::is_control) { Err(bad_cursor()) } else { Ok(cursor) }
    }
}

pub fn limit(asked: usize) -> Result<usize> {
    if asked == 0 { Err(Problem::invalid("limit must be at least 1")) } else { Ok(asked.min(MAX_LIMIT)) }
}

pub fn bad_cursor() -> Problem {
    Problem::invalid("cursor is not the next_cursor of any page")
}

/// Cuts entries that were read with a limit one too high, and gives the cursor if there are more.
pub fn cut<T>(entries: &mut Vec<T>, limit: usize, id: impl Fn(&T) -> String) -> Option<String> {
    let has_more = entries.len() > limit;
    entries.truncate(limit);
    entries.last().filter(|_| has_more).map(id)
}
