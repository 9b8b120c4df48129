//! Reads a session again on every cue, and passes on what the tracker makes of it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use goalpost_schemas::EventKind;
use tokio::sync::{broadcast, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::asks;
use super::conversation::Shared;
use super::events::{Cue, fork_title};
use super::tracker::Reading;
use super::wire::Ask;
use crate::{Outcome, Signal};

/// Some endings send no event, so whatever is open is also polled.
const POLL: Duration = Duration::from_secs(2);
/// Long enough for a server to restart.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(100);

pub(super) struct Watcher {
    shared: Arc<Shared>,
    cues: broadcast::Receiver<Cue>,
    signals: mpsc::Sender<Signal>,
    found: Vec<Signal>,
    /// The person is being asked these. One that opencode withdraws is dropped, which ends the asking.
    asking: HashMap<String, AbortOnDropHandle<()>>,
    failing_since: Option<Instant>,
    has_left: bool,
}

impl Watcher {
    pub async fn start(
        shared: Arc<Shared>,
        cues: broadcast::Receiver<Cue>,
        signals: mpsc::Sender<Signal>,
    ) -> Result<AbortOnDropHandle<()>> {
        let (found, asking) = Default::default();
        let mut watcher = Self { shared, cues, signals, found, asking, failing_since: None, has_left: false };
        watcher.read().await?;
        // Nobody receives yet, so only as many as fit.
        for signal in watcher.found.drain(..watcher.found.len().min(watcher.signals.capacity())) {
            watcher.signals.send(signal).await?;
        }
        Ok(AbortOnDropHandle::new(tokio::spawn(watcher.run())))
    }

    async fn run(mut self) {
        loop {
            for signal in self.found.drain(..) {
                if self.signals.send(signal).await.is_err() {
                    return;
                }
            }
            if self.has_left {
                return self.signals.closed().await;
            }
            self.wait_for_cue().await;
            match self.read().await {
                Ok(()) => self.failing_since = None,
                Err(error) if self.failing_since.get_or_insert_with(Instant::now).elapsed() >= OUTAGE_PATIENCE => {
                    self.found.push(Signal::Gone(format!("{error:#}")));
                    self.has_left = true;
                }
                Err(_) => {}
            }
        }
    }

    async fn wait_for_cue(&mut self) {
        let polls = self.failing_since.is_some() || self.shared.tracker.lock().is_waiting();
        let mut poll = std::pin::pin!(tokio::time::sleep(POLL));
        let mut is_cued = false;
        while !is_cued || !self.cues.is_empty() {
            is_cued |= tokio::select! {
                cue = self.cues.recv() => self.take(cue.unwrap_or(Cue::Missed)).await,
                () = self.shared.wake.notified() => true,
                () = &mut poll, if polls && !is_cued => true,
            };
        }
    }

    /// Tells whether the cue is about this conversation.
    async fn take(&mut self, cue: Cue) -> bool {
        let id = &self.shared.id;
        let event = match cue {
            Cue::Missed => return true,
            Cue::Changed { session } => return self.shared.tracker.lock().follows(&session),
            Cue::Failed { session, failure } if session == *id => {
                self.shared.tracker.lock().note_failure(failure);
                return true;
            }
            Cue::Moved { session } if session == *id => EventKind::Moved,
            Cue::Deleted { session } if session == *id => EventKind::Deleted,
            Cue::Forked { title } => match self.shared.api.session(id).await {
                Ok(Some(session)) if fork_title(&session.title) == title => EventKind::Forked,
                _ => return false,
            },
            Cue::Failed { .. } | Cue::Moved { .. } | Cue::Deleted { .. } => return false,
        };
        if event == EventKind::Moved {
            // A turn that is running goes on where this host cannot see it.
            self.found.push(Signal::TurnEnded(Outcome::Interrupted));
        }
        self.has_left |= event != EventKind::Forked;
        self.found.push(Signal::Event(event));
        true
    }

    async fn read(&mut self) -> Result<()> {
        while !self.has_left {
            let reading = self.reading().await?;
            let (is_busy, asks) = (reading.busy.contains(&self.shared.id), reading.asks.clone());
            if !self.shared.tracker.lock().observe(reading, Instant::now(), &mut self.found) {
                continue;
            }
            self.ask(asks);
            if self.found.iter().any(|signal| matches!(signal, Signal::TurnEnded(_))) {
                self.shared.aborting.store(false, Ordering::Relaxed);
            } else if is_busy && self.shared.aborting.load(Ordering::Relaxed) {
                self.shared.abort().await?;
            }
            break;
        }
        Ok(())
    }

    async fn reading(&self) -> Result<Reading> {
        let api = &self.shared.api;
        let busy = api.busy().await?;
        let wanted = self.shared.tracker.lock().wanted();
        // Only a session at work can be asking.
        let may_ask = wanted.iter().any(|(session, _)| busy.contains(session));
        let asks = async { if may_ask { api.asks().await } else { Ok(Vec::new()) } };
        let messages = try_join_all(wanted.into_iter().map(|(session, after)| async move {
            let messages = api.messages_after(&session, &after).await?;
            anyhow::Ok((session, messages))
        }));
        let (asks, messages) = tokio::try_join!(asks, messages)?;
        Ok(Reading { busy, messages: messages.into_iter().collect(), asks })
    }

    fn ask(&mut self, open: Vec<Ask>) {
        let Some(person) = &self.shared.person else { return };
        self.asking.retain(|id, _| open.iter().any(|ask| ask.id == *id));
        for ask in open.into_iter().filter(|ask| self.shared.tracker.lock().follows(&ask.session)) {
            self.asking.entry(ask.id.clone()).or_insert_with(|| {
                AbortOnDropHandle::new(tokio::spawn(asks::answer(self.shared.api.clone(), person.clone(), ask)))
            });
        }
    }
}
