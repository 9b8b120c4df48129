//! Long polls and streams. None of them holds a database connection while it waits.

mod log;
mod poll;
mod relay;
mod tenant;
mod watchers;

use std::sync::Arc;

use futures::Stream;
use goalpost_schemas::SessionKey;
use goalpost_store::Head;
pub use log::{follow_log, watch_logs};
pub use poll::{Poll, release_polls};
pub use relay::{News, watch_commands};
pub use tenant::follow_commands;
use tokio::sync::mpsc;
pub use watchers::Watchers;

use crate::access::{Caller, RECHECK_INTERVAL};
use crate::api::Result;
use crate::{Gateway, metrics};

const MAX_KEYS_PER_QUERY: usize = 10_000;
/// Items that wait for a slow reader. Past that, its stream stops reading.
const STREAM_BUFFER: usize = 16;

/// Tells each watched session's waiters where its row stands.
async fn sweep<T: Default>(gateway: &Gateway, watchers: &Watchers<T>, update: fn(&mut T, &Head) -> bool) {
    let keys: Vec<SessionKey> = watchers.keys();
    for keys in keys.chunks(MAX_KEYS_PER_QUERY) {
        match gateway.store.heads(keys).await {
            Ok(heads) => heads.iter().for_each(|head| watchers.tell(head.key, |news| update(news, head))),
            Err(error) => return tracing::warn!(%error, "cannot look for news of waiting sessions"),
        }
    }
}

/// What `produce` sends, until it fails, the token no longer holds or the gateway stops. A client that reconnects
/// learns which it was.
fn stream<T, F, P>(gateway: Arc<Gateway>, caller: Caller, produce: P) -> Result<impl Stream<Item = T> + use<T, F, P>>
where
    T: Send + 'static,
    F: Future<Output = Result<()>> + Send + 'static,
    P: FnOnce(Arc<Gateway>, mpsc::Sender<T>) -> F,
{
    let place = caller.tenant().map(|tenant| tenant.open_stream()).transpose()?;
    let (sender, mut items) = mpsc::channel(STREAM_BUFFER);
    let production = produce(gateway.clone(), sender.clone());
    tokio::spawn(async move {
        let _held = (place, metrics::Open::stream());
        let lapse = async {
            while gateway.access.recheck(&caller).await.is_ok() {
                tokio::time::sleep(RECHECK_INTERVAL).await;
            }
        };
        tokio::select! {
            _ = production => {}
            () = lapse => {}
            () = sender.closed() => {}
            () = gateway.stop.cancelled() => {}
        }
    });
    Ok(futures::stream::poll_fn(move |context| items.poll_recv(context)))
}
