//! Requests of many tasks leave in one write.
//!
//! The client writes as soon as it is woken, which for one request at a time means a system call each, here and in NATS.

use async_nats::{Client, HeaderMap, Subject};
use bytes::Bytes;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

const CAPACITY: usize = 1024;
pub(crate) const TRACEPARENT: &str = "traceparent";

pub(crate) struct Request {
    pub to: Subject,
    pub reply_to: Subject,
    pub payload: Bytes,
    pub trace: Option<String>,
}

pub(crate) struct Outbox {
    pub requests: mpsc::Sender<Request>,
    _sender: AbortOnDropHandle<()>,
}

impl Outbox {
    pub fn open(client: Client) -> Self {
        let (requests, waiting) = mpsc::channel(CAPACITY);
        Self { requests, _sender: AbortOnDropHandle::new(tokio::spawn(send_all(client, waiting))) }
    }
}

async fn send_all(client: Client, mut waiting: mpsc::Receiver<Request>) {
    while let Some(first) = waiting.recv().await {
        // Only tasks that are ready now go first, so nothing lingers.
        tokio::task::yield_now().await;
        let mut next = Some(first);
        while let Some(Request { to, reply_to, payload, trace }) = next {
            // A request that is not sent is sent again, like one that is lost.
            _ = match trace {
                Some(trace) => client.publish_with_reply_and_headers(to, reply_to, headers(&trace), payload).await,
                None => client.publish_with_reply(to, reply_to, payload).await,
            };
            next = waiting.try_recv().ok();
        }
    }
}

pub(crate) fn headers(trace: &str) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(TRACEPARENT, trace);
    headers
}
