//! A session's log, by page or live.

use goalpost_schemas::{LogEntry, LogPage, Problem, SessionKey};
use schemars::JsonSchema;
use serde::Deserialize;

use super::paging::{self, MAX_LIMIT};
use crate::Gateway;
use crate::api::{Call, EVENT_STREAM, Either, Events, Json, Result};
use crate::live::follow_log;

#[derive(Deserialize, JsonSchema)]
pub struct LogQuery {
    /// Entries with a higher `seq`. In a stream, `Last-Event-ID` takes its place.
    after: Option<u64>,
    /// The last entries with a lower `seq`, for reading a page from the end.
    before: Option<u64>,
    /// The most entries in one page, up to 1,000.
    #[schemars(range(min = 1))]
    limit: Option<usize>,
}

pub async fn read(mut call: Call) -> Result<Either<Json<LogPage>, Events<LogEntry>>> {
    call.check_tenant().await?;
    let (query, key) = (call.query::<LogQuery>()?, call.session_key()?);
    let (after, limit) = (query.after.unwrap_or(0), paging::limit(query.limit.unwrap_or(MAX_LIMIT))?);
    if call.header("accept").is_some_and(|accepted| accepted.contains(EVENT_STREAM)) {
        let resumed = call.header("last-event-id").filter(|id| !id.is_empty()).map(str::parse).transpose();
        let after = resumed.map_err(|_| Problem::invalid("Last-Event-ID must be an entry's seq"))?.unwrap_or(after);
        let (gateway, caller) = call.end();
        return Ok(Either::Asked(Events::new(follow_log(gateway, caller, key, after)?, |entry| Some(entry.seq))));
    }
    let (gateway, _) = call.end();
    let (after, limit) = match query.before {
        Some(before) => last_entries(&gateway, key, after, before, limit).await?,
        None => (after, limit),
    };
    Ok(Either::Usual(Json(gateway.store.log(key, after, limit).await?)))
}

/// Entries are numbered without gaps, so the last ones before a `seq` are the first ones after another.
async fn last_entries(
    gateway: &Gateway,
    key: SessionKey,
    after: u64,
    before: u64,
    limit: usize,
) -> Result<(u64, usize)> {
    let newest = gateway.store.heads(&[key]).await?.first().map_or(0, |head| head.log_seq);
    let last = before.saturating_sub(1).min(newest);
    let after = after.max(last.saturating_sub(limit as u64));
    Ok((after, last.saturating_sub(after) as usize))
}
