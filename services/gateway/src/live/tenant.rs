//! The stream of all of a tenant's commands. What NATS loses, or a slow reader misses, is read from Postgres.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{Stream, StreamExt};
use goalpost_bus::subjects;
use goalpost_schemas::{Millis, Problem, SessionCommands, SessionKey, TenantId, now};
use lru::LruCache;
use tokio::sync::mpsc;

use crate::Gateway;
use crate::access::Caller;
use crate::api::Result;

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
/// A sweep visits all of the tenant's sessions, so among very many it is made less often.
const REST_PER_WORK: u32 = 20;
/// A `seq` is a driver's time before its commit, so each sweep looks this far behind the one before.
const SWEEP_OVERLAP_MS: Millis = 60_000;
/// A session that is forgotten gets its commands in force once more, which delivery allows.
const MAX_REMEMBERED_SESSIONS: NonZeroUsize = NonZeroUsize::new(100_000).unwrap();
const MAX_UNREAD_PUSHES: usize = 256;
const SESSIONS_PER_READ: usize = 100;

pub fn follow_commands(
    gateway: Arc<Gateway>,
    caller: Caller,
    tenant: TenantId,
) -> Result<impl Stream<Item = SessionCommands>> {
    super::stream(gateway, caller.clone(), |gateway, out| async move {
        let subscribed = gateway.bus.client().subscribe(subjects::tenant_commands(&tenant)).await;
        let mut messages = subscribed.map_err(|error| Problem::unavailable(error.to_string()))?;
        let (pushed, pushes) = mpsc::channel(MAX_UNREAD_PUSHES);
        // The subscription's own buffer is far larger, so it is kept empty. A sweep makes up for what is dropped here.
        let relay = async {
            while let Some(message) = messages.next().await {
                pushed.try_send(message.payload).ok();
            }
        };
        let follower = Follower { gateway, caller, tenant, out, sent: LruCache::sparse(MAX_REMEMBERED_SESSIONS) };
        tokio::select! {
            () = relay => Ok(()),
            ended = follower.run(pushes) => ended,
        }
    })
}

struct Follower {
    gateway: Arc<Gateway>,
    caller: Caller,
    tenant: TenantId,
    out: mpsc::Sender<SessionCommands>,
    /// The `seq` up to which each session has been dealt with.
    sent: LruCache<SessionKey, u64>,
}

impl Follower {
    async fn run(mut self, mut pushes: mpsc::Receiver<axum::body::Bytes>) -> Result<()> {
        let (mut reconnections, mut since) = (self.gateway.bus.reconnections(), 0);
        loop {
            let began = now();
            let spent = self.sweep(since).await?;
            since = began.saturating_sub(SWEEP_OVERLAP_MS);
            let mut pause = std::pin::pin!(tokio::time::sleep(SWEEP_INTERVAL.max(spent * REST_PER_WORK)));
            loop {
                tokio::select! {
                    () = &mut pause => break,
                    Ok(()) = reconnections.changed() => break,
                    Some(payload) = pushes.recv() => self.forward(&payload).await?,
                }
            }
        }
    }

    fn sent(&mut self, key: SessionKey) -> u64 {
        self.sent.get(&key).copied().unwrap_or(0)
    }

    async fn forward(&mut self, payload: &[u8]) -> Result<()> {
        let pushed = serde_json::from_slice::<SessionCommands>(payload);
        let Some(mut pushed) = pushed.ok().filter(|pushed| pushed.tenant == self.tenant) else { return Ok(()) };
        let key = SessionKey::of(&pushed.tenant, &pushed.session);
        let sent = self.sent(key);
        if pushed.previous > sent {
            return self.read(&[key]).await;
        }
        pushed.commands.retain(|command| command.seq > sent);
        if let Some(last) = pushed.commands.last() {
            self.sent.put(key, last.seq);
            self.out.send(pushed).await.ok();
        }
        Ok(())
    }

    /// Returns the time that the search took.
    async fn sweep(&mut self, since: u64) -> Result<Duration> {
        let (mut cursor, mut spent) = (None, Duration::ZERO);
        loop {
            let began = Instant::now();
            let heads = self.caller.scan(self.gateway.store.commanded_since(&self.tenant, since, cursor)).await?;
            spent += began.elapsed();
            let Some(last) = heads.last() else { return Ok(spent) };
            cursor = Some(last.0);
            let behind: Vec<_> =
                heads.iter().filter(|(key, seq)| *seq > self.sent(*key)).map(|(key, _)| *key).collect();
            for keys in behind.chunks(SESSIONS_PER_READ) {
                self.read(keys).await?;
            }
        }
    }

    async fn read(&mut self, keys: &[SessionKey]) -> Result<()> {
        for session in self.gateway.store.sessions(keys).await? {
            let (tenant, id) = (self.tenant.clone(), session.id().clone());
            let key = SessionKey::of(&tenant, &id);
            let previous = self.sent(key);
            let commands = SessionCommands { tenant, session: id, previous, commands: session.commands(previous) };
            // A claimed run leaves no command in force, yet a host that has just started must see to its end.
            if !commands.commands.is_empty() || (previous == 0 && session.has_open_loop()) {
                self.out.send(commands).await.ok();
            }
            self.sent.put(key, session.command_seq().max(previous));
        }
        Ok(())
    }
}
