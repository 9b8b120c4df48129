//! The live log.

use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use goalpost_schemas::{LogEntry, SessionKey};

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
        let (mut watch, mut head) = (gateway.logs.watch(key), 0);
        loop {
            let entries = gateway.store.log(key, after, ENTRIES_PER_READ).await?.entries;
            let caught_up = entries.is_empty();
            for entry in entries {
                after = entry.seq;
                out.send(entry).await.ok();
            }
            while caught_up && watch.news.changed().await.is_ok() {
                let before = std::mem::replace(&mut head, *watch.news.borrow_and_update());
                if head < before {
                    // The session was purged, and its log has begun again.
                    after = 0;
                }
                if head > after {
                    break;
                }
            }
        }
    })
}
