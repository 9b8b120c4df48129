//! Hosts on NATS: events by request, and commands from one subscription a tenant.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use goalpost_bus::async_nats::Request;
use goalpost_bus::{Bus, subjects};
use goalpost_schemas::{Receipt, SessionKey};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::{Fault, FaultKind, Resends};
use crate::roster::Roster;

/// A fuller mailbox drops commands, as NATS may. Its session reads them again.
const MAILBOX_CAPACITY: usize = 8;
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);

type Mailboxes = Arc<Mutex<HashMap<SessionKey, mpsc::Sender<Bytes>>>>;

pub struct NatsLine {
    bus: Bus,
    mailboxes: Mailboxes,
    _sorters: JoinSet<()>,
}

/// The `SessionCommands` published for one session.
pub struct Mailbox {
    key: SessionKey,
    pub published: mpsc::Receiver<Bytes>,
    mailboxes: Mailboxes,
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        self.mailboxes.lock().remove(&self.key);
    }
}

impl NatsLine {
    pub async fn connect(config: &goalpost_bus::Config, roster: &Roster) -> anyhow::Result<Self> {
        let (bus, mailboxes, mut sorters) = (Bus::connect(config).await?, Mailboxes::default(), JoinSet::new());
        for tenant in &roster.tenants {
            let mut messages = bus.client().subscribe(subjects::tenant_commands(&tenant.id)).await?;
            let mailboxes = mailboxes.clone();
            sorters.spawn(async move {
                while let Some(message) = messages.next().await {
                    let Some((_, key)) = subjects::parse_commands(&message.subject) else { continue };
                    mailboxes.lock().get(&key).map(|mailbox| mailbox.try_send(message.payload));
                }
            });
        }
        Ok(Self { bus, mailboxes, _sorters: sorters })
    }

    pub fn mailbox(&self, key: SessionKey) -> Mailbox {
        let (sender, published) = mpsc::channel(MAILBOX_CAPACITY);
        self.mailboxes.lock().insert(key, sender);
        Mailbox { key, published, mailboxes: self.mailboxes.clone() }
    }

    /// Sends an `EventBatch` until it is committed, and returns the receipt.
    pub async fn send(&self, mailbox: &Mailbox, batch: Bytes, resends: &Resends) -> Result<Bytes, Fault> {
        loop {
            let request = Request::new().payload(batch.clone()).timeout(Some(ATTEMPT_TIMEOUT));
            let cause = match self.bus.client().send_request(subjects::events(mailbox.key.shard()), request).await {
                Ok(receipt) if receipt.payload.starts_with(br#"{"commands""#) => return Ok(receipt.payload),
                Ok(receipt) => match serde_json::from_slice(&receipt.payload) {
                    Ok(Receipt::Problem(problem)) if problem.status == 503 => problem.detail,
                    _ => return Err(FaultKind::Wrong.because(String::from_utf8_lossy(&receipt.payload))),
                },
                Err(error) => error.to_string(),
            };
            resends.after(cause, None).await;
        }
    }
}
