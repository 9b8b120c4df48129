//! The live log.

use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use goalpost_schemas::{LogEntry, SessionKey};

use super::watchers::Watch;
use crate::Gateway;
use crate::access::Caller;
use crate::api::Result;

const SWEEP_INTERVAL: Duration = Duration::from_millis(250);
const ENTRIES_PER_READ: usize = 100;

pub async fn watch_logs(gateway: Arc<Gateway>) {
    let mut ticks = crate::every(SWEEP_INTERVAL);
    loop {
        ticks.tick().await;
        super::sweep(&gateway, &gateway.logs, |known, head| std::mem::replace(known, head.log_seq) != head.log_seq)
            .await;
    }
}

pub fn follow_log(
    gateway: Arc<Gateway>,
    caller: Caller,
    key: SessionKey,
    mut after: u64,
) -> Result<impl Stream<Item = LogEntry>> {
    super::stream(gateway, caller, move |gateway, out| async move {
        let mut watch = gateway.logs.watch(key);
        loop {
            let entries = gateway.store.log(key, after, ENTRIES_PER_READ).await?.entries;
            if entries.is_empty() {
                after = next_news(&gateway, &mut watch, after).await?;
            }
            for entry in entries {
                after = entry.seq;
                out.send(entry).await.ok();
            }
        }
    })
}

/// Waits until there is more to read, and says after which `seq`.
async fn next_news(gateway: &Gateway, watch: &mut Watch<u64>, after: u64) -> Result<u64> {
    while watch.news.changed().await.is_ok() {
        let head = *watch.news.borrow_and_update();
        if head > after {
            break;
        }
        // A lower head is old news, or else the session was purged and its log has begun again.
        if head < after && gateway.store.heads(&[watch.key]).await?.iter().all(|head| head.log_seq < after) {
            return Ok(0);
        }
    }
    Ok(after)
}
