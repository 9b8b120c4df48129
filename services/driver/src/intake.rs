//! The inputs of the next batch.

use goalpost_bus::async_nats::Subject;
use goalpost_bus::subjects::{self, Kind};
use goalpost_bus::{Bus, Message};

use crate::announce::refuse;
use crate::cache::Cache;
use crate::inbox::{Inbox, moving};
use crate::request::{Request, reply_subject};

pub const MAX_INPUTS: usize = 512;
const MAX_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Intake {
    pub requests: Vec<Request>,
    /// By shard.
    pub pings: Vec<(u8, Option<Subject>)>,
    pub heard_a_host: bool,
    bytes: usize,
}

impl Intake {
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty() && self.pings.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.requests.len() + self.pings.len() >= MAX_INPUTS || self.bytes >= MAX_BYTES
    }

    /// Does the work that needs no decision: decoding, and the digests of turns whose goal is in the cache.
    pub async fn add(&mut self, bus: &Bus, cache: &Cache, (shard, message): (u8, Message)) {
        let kind = subjects::kind(&message.subject);
        self.heard_a_host |= kind == Kind::Events;
        if kind == Kind::Ping {
            return self.pings.push((shard, reply_subject(&message)));
        }
        match Request::decode(shard, &message) {
            Ok(mut request) => {
                request.digest_ahead(cache);
                self.bytes += message.length;
                self.requests.push(request);
            }
            Err(problem) => refuse(bus, reply_subject(&message), problem).await,
        }
    }

    /// Fills up while `commit` is under way, so that the lane works while it waits for Postgres.
    pub async fn fill_during<T>(
        &mut self,
        commit: impl Future<Output = T>,
        bus: &Bus,
        cache: &Cache,
        inbox: &mut Inbox,
    ) -> T {
        let mut commit = std::pin::pin!(commit);
        // The commit leaves first, from its connection's task.
        tokio::select! {
            biased;
            committed = &mut commit => return committed,
            () = tokio::task::yield_now() => {}
        }
        loop {
            tokio::select! {
                biased;
                committed = &mut commit => return committed,
                received = inbox.next(), if !self.is_full() => self.add(bus, cache, received).await,
            }
        }
    }

    /// Refuses what came for other shards, so that its senders resend at once.
    pub async fn keep_shards(&mut self, bus: &Bus, shards: &[u8]) {
        let is_gone = |shard: u8| shards.binary_search(&shard).is_err();
        let requests = self.requests.extract_if(.., |request| is_gone(request.key.shard()));
        let pings = self.pings.extract_if(.., |(shard, _)| is_gone(*shard));
        let senders: Vec<_> = requests.map(|request| request.reply_to).chain(pings.map(|(_, sender)| sender)).collect();
        for sender in senders {
            refuse(bus, sender, moving()).await;
        }
        if self.requests.is_empty() {
            self.bytes = 0;
        }
    }
}
