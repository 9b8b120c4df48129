//! Replies between goalpost's own services. All that one commit owes one connection travel in one message.
//!
//! A request names `<inbox>.<number>` as its reply subject. The reply comes there alone, or on `<inbox>.all` among
//! [parcels](crate::parcels), attached to its number.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_nats::{Client, Subject, SubscribeError, Subscriber};
use bytes::Bytes;
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use crate::{Bus, parcels};

const INBOXES: &str = "_INBOX.goalpost.";
const MAX_SHARED_BYTES: usize = 32 * 1024;

type Waiters = Arc<Mutex<HashMap<u64, oneshot::Sender<Bytes>>>>;

/// The requests of one connection that wait for their replies.
pub(crate) struct Mailbox {
    inbox: String,
    next: AtomicU64,
    waiters: Waiters,
    _sorter: AbortOnDropHandle<()>,
}

/// Leaves the mailbox when it is dropped, so a lost reply leaves nothing behind.
pub(crate) struct Expected<'a> {
    mailbox: &'a Mailbox,
    number: u64,
    /// Empty when nobody listens to the request's subject.
    pub reply: oneshot::Receiver<Bytes>,
}

impl Mailbox {
    pub async fn open(client: &Client) -> Result<Self, SubscribeError> {
        let (inbox, waiters) = (format!("{INBOXES}{}", uuid::Uuid::new_v4().simple()), Waiters::default());
        let sorter = tokio::spawn(sort(client.subscribe(format!("{inbox}.*")).await?, waiters.clone()));
        Ok(Self { inbox, next: AtomicU64::new(0), waiters, _sorter: AbortOnDropHandle::new(sorter) })
    }

    pub fn expect(&self) -> (Subject, Expected<'_>) {
        let (number, (sender, reply)) = (self.next.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.waiters.lock().insert(number, sender);
        ([&self.inbox, ".", &number.to_string()].concat().into(), Expected { mailbox: self, number, reply })
    }
}

impl Drop for Expected<'_> {
    fn drop(&mut self) {
        self.mailbox.waiters.lock().remove(&self.number);
    }
}

async fn sort(mut messages: Subscriber, waiters: Waiters) {
    let deliver = |number: &[u8], reply: Bytes| {
        let waiter = waiters.lock().remove(&str::from_utf8(number).ok()?.parse().ok()?)?;
        waiter.send(reply).ok()
    };
    while let Some(message) = messages.next().await {
        match message.subject.rsplit('.').next() {
            Some("all") => {
                for (number, reply) in parcels::read(&message.payload) {
                    deliver(number, message.payload.slice_ref(reply));
                }
            }
            number => _ = deliver(number.unwrap_or_default().as_bytes(), message.payload),
        }
    }
}

impl Bus {
    /// Sends each reply to its subject. Hosts get a message of their own.
    pub async fn reply_all(&self, replies: Vec<(&Subject, Vec<u8>)>) {
        let mut shared: HashMap<&str, Vec<u8>> = HashMap::new();
        for (subject, reply) in replies {
            let may_share = |_: &_| subject.starts_with(INBOXES) && reply.len() < MAX_SHARED_BYTES;
            let numbered = |(inbox, number): (_, &str)| Some((inbox, number.parse::<u64>().ok()?));
            let Some((inbox, number)) = subject.rsplit_once('.').filter(may_share).and_then(numbered) else {
                self.tell(subject.clone(), reply, None).await;
                continue;
            };
            let message = shared.entry(inbox).or_default();
            parcels::push(message, &number, &reply);
            if message.len() > MAX_SHARED_BYTES {
                self.tell(format!("{inbox}.all").into(), std::mem::take(message), None).await;
            }
        }
        for (inbox, message) in shared.into_iter().filter(|(_, message)| !message.is_empty()) {
            self.tell(format!("{inbox}.all").into(), message, None).await;
        }
    }
}
