//! Tells long polls of new commands. A gateway that has no polls spares itself and NATS every session's messages.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use futures::StreamExt;
use goalpost_bus::{Subscriber, subjects};
use goalpost_schemas::SessionCommands;

use crate::Gateway;

/// The longest that a lost message delays a poll.
const SWEEP_INTERVAL: Duration = Duration::from_secs(2);
/// The subscription ends after this many sweeps in a row have found no poll.
const IDLE_SWEEPS: u32 = 30;

#[derive(Clone)]
pub enum News {
    /// What the driver published, not yet parsed.
    Pushed(Bytes),
    /// The highest `seq` that the session's row has issued.
    Head(u64),
}

impl Default for News {
    fn default() -> Self {
        Self::Head(0)
    }
}

pub async fn watch_commands(gateway: Arc<Gateway>) {
    loop {
        gateway.polls.until_watched().await;
        // This fails only once the connection is closed for good.
        let Ok(messages) = gateway.bus.client().subscribe(subjects::ALL_COMMANDS).await else { return };
        tokio::select! {
            () = relay(&gateway, messages) => return,
            () = catch_up(&gateway) => {}
        }
    }
}

async fn relay(gateway: &Gateway, mut messages: Subscriber) {
    while let Some(message) = messages.next().await {
        if let Some((_, key)) = subjects::parse_commands(&message.subject) {
            gateway.polls.tell(key, |news| {
                *news = News::Pushed(message.payload);
                true
            });
        }
    }
}

/// Finds in Postgres what came before the subscription, or was lost since. Ends when polls have long been gone.
async fn catch_up(gateway: &Gateway) {
    // The subscription leaves before the first look.
    tokio::time::timeout(SWEEP_INTERVAL, gateway.bus.client().flush()).await.ok();
    let (mut ticks, mut reconnections) = (crate::every(SWEEP_INTERVAL), gateway.bus.reconnections());
    let mut idle_sweeps = 0;
    while idle_sweeps < IDLE_SWEEPS {
        tokio::select! {
            _ = ticks.tick() => {}
            Ok(()) = reconnections.changed() => {}
        }
        idle_sweeps = if gateway.polls.is_empty() { idle_sweeps + 1 } else { 0 };
        super::sweep(gateway, &gateway.polls, |news, head| match news {
            News::Head(known) if *known >= head.command_seq => false,
            News::Pushed(payload) if last_seq(payload) >= head.command_seq => false,
            _ => {
                *news = News::Head(head.command_seq);
                true
            }
        })
        .await;
    }
}

fn last_seq(payload: &[u8]) -> u64 {
    let pushed = serde_json::from_slice::<SessionCommands>(payload).ok();
    pushed.and_then(|pushed| pushed.commands.last().map(|command| command.seq)).unwrap_or(0)
}
