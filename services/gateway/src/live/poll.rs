//! The long poll for a session's commands. NATS makes it quick, and Postgres makes it sure.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use goalpost_schemas::{Command, Commands, SessionKey};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::relay::News;
use super::watchers::Watch;
use crate::access::{Caller, RECHECK_INTERVAL};
use crate::api::{Result, Written};
use crate::{Gateway, metrics};

/// Wakes every poll when the gateway stops, which spares each of them a wait on the shared token.
pub async fn release_polls(gateway: &Gateway) {
    gateway.stop.cancelled().await;
    gateway.polls.keys().into_iter().for_each(|key| gateway.polls.tell(key, |_| true));
}

/// A `SessionCommands` whose commands are passed on unread.
#[derive(Deserialize)]
struct Pushed<'a> {
    previous: u64,
    #[serde(borrow)]
    commands: &'a RawValue,
}

pub struct Poll {
    gateway: Arc<Gateway>,
    caller: Caller,
    watch: Watch<News>,
    /// No command in force is wanted up to this `seq`.
    after: u64,
}

impl Poll {
    /// Open it before looking at what is in force, so that nothing falls between the look and the wait.
    pub fn open(gateway: Arc<Gateway>, caller: Caller, key: SessionKey, after: u64) -> Self {
        Self { watch: gateway.polls.watch(key), gateway, caller, after }
    }

    pub async fn read(&mut self) -> Result<Vec<Command>> {
        self.watch.news.mark_unchanged();
        let Some(session) = Box::pin(self.gateway.store.session(self.watch.key)).await? else { return Ok(Vec::new()) };
        let commands = session.commands(self.after);
        self.after = self.after.max(session.command_seq());
        Ok(commands)
    }

    /// Waits for commands, given that a look has just found none in force.
    pub async fn wait(mut self, patience: Duration) -> Result<Written<Commands>> {
        let (deadline, _open) = (Instant::now() + patience, metrics::Open::poll());
        // News that came during that look may be older than it, and name a round that has been withdrawn since.
        let mut found = if self.watch.news.has_changed().unwrap_or(true) { self.look().await? } else { None };
        while found.is_none() && Instant::now() < deadline && !self.gateway.stop.is_cancelled() {
            let pause = deadline.min(Instant::now() + RECHECK_INTERVAL);
            if tokio::time::timeout_at(pause, self.watch.news.changed()).await.is_ok() {
                found = self.take_news().await?;
            }
            self.gateway.access.recheck(&self.caller).await?;
        }
        Ok(found.unwrap_or_else(|| (&Commands::default()).into()))
    }

    async fn look(&mut self) -> Result<Option<Written<Commands>>> {
        let commands = self.read().await?;
        Ok((!commands.is_empty()).then(|| (&Commands { commands }).into()))
    }

    async fn take_news(&mut self) -> Result<Option<Written<Commands>>> {
        let news = self.watch.news.borrow_and_update().clone();
        match news {
            News::Head(head) if head <= self.after => Ok(None),
            News::Pushed(payload) => match serde_json::from_slice(&payload) {
                // These are the very commands that the poll has not seen.
                Ok(Pushed { previous, commands }) if previous == self.after && commands.get() != "[]" => {
                    Ok(Some(Written([r#"{"commands":"#, commands.get(), "}"].concat(), PhantomData)))
                }
                _ => self.look().await,
            },
            News::Head(_) => self.look().await,
        }
    }
}
