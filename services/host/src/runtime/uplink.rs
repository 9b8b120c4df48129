//! The conversation with the server: events go up in order, one request at a time, and commands come down.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use backon::{ConstantBuilder, Retryable};
use goalpost_client::{Error, Patience, Session};
use goalpost_schemas::{Command, Event, EventKind, Hash, MAX_NAME_BYTES};
use tokio_util::task::AbortOnDropHandle;

use super::outbox::Outbox;
use super::{Observer, Update, finish};

const POLL_WAIT: Duration = Duration::from_secs(50);
/// The client resends without end on errors that are known to pass. A 500 may be the event's own fault.
const ON_SERVER_ERROR: ConstantBuilder = ConstantBuilder::new().with_delay(Duration::from_secs(1)).with_max_times(3);

type Request = AbortOnDropHandle<goalpost_client::Result<Vec<Command>>>;

pub(super) enum News {
    Command(Command),
    /// The server has this event, and all before it.
    Delivered(String),
    /// The server will never take this event.
    Refused(String),
}

pub(super) struct Uplink {
    session: Session,
    observer: Observer,
    out_of_reach: Arc<AtomicBool>,
    outbox: Outbox,
    /// The highest command `seq` seen.
    after: u64,
    news: VecDeque<News>,
    sending: Option<Request>,
    in_flight: Arc<[Event]>,
    /// How many events still go one by one, to find which of a refused batch is at fault.
    suspects: usize,
    polling: Option<Request>,
}

impl Uplink {
    pub fn open(session: &Session, outbox: &Path, observer: Observer) -> Result<Self> {
        let out_of_reach = Arc::new(AtomicBool::new(false));
        let client = session.client().clone().with_patience(Patience::Endless).on_retry({
            let (out_of_reach, observer) = (out_of_reach.clone(), observer.clone());
            move |error| {
                if !out_of_reach.swap(true, Ordering::Relaxed) {
                    observer(Update::Trouble(format!("{error}; nothing is lost, and it is tried again")));
                }
            }
        });
        Ok(Self {
            session: client.session(session.id().clone()),
            observer,
            out_of_reach,
            outbox: Outbox::open(outbox)?,
            after: 0,
            news: VecDeque::new(),
            sending: None,
            in_flight: Arc::default(),
            suspects: 0,
            polling: None,
        })
    }

    /// Queues an event that has no natural id.
    pub fn send(&mut self, kind: EventKind) -> Result<()> {
        self.send_as(&super::new_id(), kind)
    }

    /// Queues an event, to leave with any that follow at once. The server ignores it if it has had `id` before.
    pub fn send_as(&mut self, id: &str, kind: EventKind) -> Result<()> {
        self.outbox.push(Event { id: short_name(id), kind })
    }

    pub fn is_full(&self) -> bool {
        self.outbox.is_full()
    }

    /// Whether every event is delivered and all news is read.
    pub fn is_quiet(&self) -> bool {
        self.outbox.is_empty() && self.news.is_empty()
    }

    /// Returns once the server has answered for every event.
    pub async fn flush(&mut self) -> Result<()> {
        while !self.outbox.is_empty() {
            self.start_sending();
            let answer = finish(&mut self.sending).await;
            self.sent(answer)?;
        }
        Ok(())
    }

    /// Sends what is waiting, then reads the commands in force without waiting for more.
    pub async fn read_commands(&mut self) -> Result<()> {
        self.flush().await?;
        let commands = self.session.commands(self.after, Duration::ZERO).await.context("cannot read commands")?;
        self.receive(commands);
        Ok(())
    }

    pub fn unread(&mut self) -> Option<News> {
        self.news.pop_front()
    }

    /// Cancel safe.
    pub async fn next(&mut self) -> Result<News> {
        loop {
            self.start_sending();
            if let Some(news) = self.unread() {
                return Ok(news);
            }
            self.start_polling();
            tokio::select! {
                answer = finish(&mut self.sending) => self.sent(answer)?,
                answer = finish(&mut self.polling) => self.receive(answer.context("cannot read commands")?),
            }
        }
    }

    fn start_sending(&mut self) {
        if self.sending.is_some() || self.outbox.is_empty() {
            return;
        }
        self.in_flight = self.outbox.batch(if self.suspects > 0 { 1 } else { usize::MAX }).into();
        let (session, events, after) = (self.session.clone(), self.in_flight.clone(), self.after);
        self.sending = Some(request(session, events, after));
    }

    fn start_polling(&mut self) {
        if self.polling.is_none() {
            let (session, after) = (self.session.clone(), self.after);
            self.polling = Some(request(session, Arc::default(), after));
        }
    }

    fn receive(&mut self, commands: Vec<Command>) {
        self.out_of_reach.store(false, Ordering::Relaxed);
        for command in commands {
            if command.seq > self.after {
                self.after = command.seq;
                self.news.push_back(News::Command(command));
            }
        }
    }

    fn sent(&mut self, answer: goalpost_client::Result<Vec<Command>>) -> Result<()> {
        let events = std::mem::take(&mut self.in_flight);
        match (answer, &*events) {
            (Ok(commands), _) => {
                self.settle(events.len())?;
                self.news.extend(events.iter().map(|event| News::Delivered(event.id.clone())));
                self.receive(commands);
            }
            // The events are not at fault, so they stay for a host with the right address and token.
            (Err(error), _) if !matches!(error.status(), Some(400 | 409 | 413 | 422 | 500)) => {
                return Err(error).context("cannot send events");
            }
            (Err(error), [event]) => self.refused(event, &error)?,
            (Err(_), _) => self.suspects = events.len(),
        }
        Ok(())
    }

    fn settle(&mut self, count: usize) -> Result<()> {
        self.suspects = self.suspects.saturating_sub(count);
        self.outbox.settle(count)
    }

    fn refused(&mut self, event: &Event, error: &Error) -> Result<()> {
        let lost_claim = matches!(event.kind, EventKind::Started { .. }) && error.status() == Some(409);
        if !lost_claim {
            (self.observer)(Update::Trouble(format!("goalpost refused an event: {error}")));
        }
        // The turn must still end, or the goal would wait for it.
        if let EventKind::Succeeded(turn) = &event.kind {
            let error = format!("goalpost refused the turn's evidence: {error}");
            let kind = EventKind::Failed { error, retry_after_s: None, usage: turn.usage.clone() };
            self.outbox.replace_oldest(Event { id: format!("{}/refused", event.id), kind });
            return Ok(());
        }
        self.news.push_back(News::Refused(event.id.clone()));
        self.settle(1)
    }
}

/// Sends the events, or waits for commands if there are none.
fn request(session: Session, events: Arc<[Event]>, after: u64) -> Request {
    AbortOnDropHandle::new(tokio::spawn(async move {
        let attempt = || async {
            match &*events {
                [] => session.commands(after, POLL_WAIT).await,
                events => session.send_events(events, after, Duration::ZERO).await,
            }
        };
        attempt.retry(ON_SERVER_ERROR).when(|error| error.status() == Some(500)).await
    }))
}

/// The name itself if the server takes it, or else its hash.
pub(super) fn short_name(name: &str) -> String {
    if (1..=MAX_NAME_BYTES).contains(&name.len()) { name.to_owned() } else { Hash::of([name]).to_string() }
}
