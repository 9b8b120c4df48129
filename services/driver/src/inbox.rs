//! A lane's subscriptions, one for each shard that it holds.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::stream::SelectAll;
use futures::{Stream, StreamExt};
use goalpost_bus::{Bus, Message, Subscriber, subjects};
use goalpost_schemas::Problem;
use tokio_util::task::TaskTracker;

use crate::announce::refuse;
use crate::request::reply_subject;

/// Messages for a shard that was given up are refused, so that their senders resend at once. One that is on its way
/// when that ends is lost, and costs its sender a timeout. So it goes on until the next holder listens, or until
/// all is quiet, or at most for `LINGER`.
const LINGER: Duration = Duration::from_secs(2);
const QUIET: Duration = Duration::from_millis(250);

pub struct Inbox {
    bus: Bus,
    shards: SelectAll<Shard>,
    lingering: TaskTracker,
}

struct Shard(u8, Subscriber);

impl Stream for Shard {
    type Item = (u8, Message);

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Self::Item>> {
        self.1.poll_next_unpin(context).map(|message| Some((self.0, message?)))
    }
}

impl Inbox {
    pub fn new(bus: Bus) -> Self {
        Self { bus, shards: SelectAll::new(), lingering: TaskTracker::new() }
    }

    /// Waits for ever while no shard is held.
    pub async fn next(&mut self) -> (u8, Message) {
        match self.shards.next().await {
            Some(received) => received,
            None => std::future::pending().await,
        }
    }

    pub async fn listen_to(&mut self, shards: &[u8]) -> anyhow::Result<()> {
        let (kept, released): (SelectAll<Shard>, SelectAll<Shard>) =
            std::mem::take(&mut self.shards).into_iter().partition(|shard| shards.contains(&shard.0));
        self.shards = kept;
        if !released.is_empty() {
            self.lingering.spawn(tokio::time::timeout(LINGER, turn_away(self.bus.clone(), released)));
        }
        let subscribed: Vec<u8> = self.shards.iter().map(|shard| shard.0).collect();
        for &shard in shards.iter().filter(|shard| !subscribed.contains(shard)) {
            self.shards.push(Shard(shard, self.bus.client().subscribe(subjects::shard(shard)).await?));
            self.bus.tell(subjects::ping(shard).into(), Vec::new(), None).await;
        }
        Ok(())
    }

    pub async fn close(self) {
        self.lingering.close();
        self.lingering.wait().await;
    }
}

/// A ping that wants no reply is a lane's word that it now listens to the shard.
fn is_greeting(message: &Message) -> bool {
    message.reply.is_none() && subjects::kind(&message.subject) == subjects::Kind::Ping
}

async fn turn_away(bus: Bus, shards: SelectAll<Shard>) {
    let until_taken = |shard: Shard| shard.take_while(|(_, message)| std::future::ready(!is_greeting(message)));
    let mut shards: SelectAll<_> = shards.into_iter().map(until_taken).collect();
    while let Ok(Some((_, message))) = tokio::time::timeout(QUIET, shards.next()).await {
        refuse(&bus, reply_subject(&message), moving()).await;
    }
}

pub fn moving() -> Problem {
    Problem::unavailable("the session is moving to another driver")
}
