//! Works out signals from successive readings of a session. It has no I/O and no clock.
//!
//! A turn is over when the session is idle and its newest assistant message is complete. One that an idle session
//! leaves unfinished died with its server.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::{Duration, Instant};

use goalpost_schemas::{EventKind, ToolCall};

use super::wire::{Ask, Failure, Info, Message, Place};
use crate::{Outcome, Signal};

/// How long a session must be idle before what it left unanswered or unfinished is given up.
pub(super) const SETTLING_TIME: Duration = Duration::from_secs(5);
/// opencode accepts a prompt before it stores it, and stores it before it starts on it.
const START_PATIENCE: Duration = Duration::from_secs(120);
const BACKGROUND_HOLD_S: f64 = 3600.0;

/// What the server said at one time. `busy` was read first, so that messages are never older than an idle status.
#[derive(Default)]
pub(super) struct Reading {
    pub busy: HashSet<String>,
    /// For each session of [`Tracker::wanted`], its messages after that place.
    pub messages: BTreeMap<String, Vec<Message>>,
    pub asks: Vec<Ask>,
}

pub(super) struct Tracker {
    session: String,
    /// A person answers opencode directly, so a refusal that ends the turn is their wish to take over.
    attended: bool,
    /// The session itself, and its subagents at work.
    threads: BTreeMap<String, Thread>,
    turn: Option<Turn>,
    /// People's messages that the model has not been given.
    inbox: BTreeMap<Place, String>,
    holds: BTreeSet<String>,
    compacting: bool,
    /// Since when the session has been idle with nothing new.
    still_since: Option<Instant>,
}

#[derive(Default)]
struct Thread {
    /// Everything up to here is finished and signalled.
    settled: Place,
    /// What is signalled already of each later message.
    seen: BTreeMap<Place, Seen>,
    in_background: bool,
}

#[derive(Default)]
struct Seen {
    queued: bool,
    calls: HashSet<String>,
}

#[derive(Default)]
struct Turn {
    /// The round's message, until it has been seen.
    awaited: Option<String>,
    newest: Option<Info>,
    failure: Option<Failure>,
    was_busy: bool,
}

impl Tracker {
    pub fn new(session: &str, attended: bool, settled: Place) -> Self {
        Self {
            session: session.to_owned(),
            attended,
            threads: BTreeMap::from([(session.to_owned(), Thread { settled, ..Thread::default() })]),
            turn: None,
            inbox: BTreeMap::new(),
            holds: BTreeSet::new(),
            compacting: false,
            still_since: None,
        }
    }

    /// Opens a turn that the runtime knows of already. `prompt` is the message that begins it.
    pub fn expect(&mut self, prompt: Option<String>) {
        self.turn = Some(Turn { awaited: prompt, ..Turn::default() });
        self.still_since = None;
    }

    pub fn abandon(&mut self) {
        self.turn = None;
    }

    pub fn note_failure(&mut self, failure: Failure) {
        if let Some(turn) = &mut self.turn {
            turn.failure.get_or_insert(failure);
        }
    }

    pub fn wanted(&self) -> Vec<(String, Place)> {
        self.threads.iter().map(|(session, thread)| (session.clone(), thread.settled.clone())).collect()
    }

    pub fn follows(&self, session: &str) -> bool {
        self.threads.contains_key(session)
    }

    /// Whether something is open that may end with no event.
    pub fn is_waiting(&self) -> bool {
        self.turn.is_some() || !self.inbox.is_empty() || !self.holds.is_empty()
    }

    /// False if the reading lacks a subagent that it revealed. Then it has to be taken again.
    pub fn observe(&mut self, mut reading: Reading, now: Instant, signals: &mut Vec<Signal>) -> bool {
        let busy = reading.busy.contains(&self.session);
        let own = reading.messages.get(&self.session).map_or(&[][..], Vec::as_slice);
        let is_news = own.iter().fold(false, |is_news, message| self.follow(message, signals) | is_news);
        self.still_since = if busy { None } else { self.still_since.filter(|_| !is_news).or(Some(now)) };
        let still_for = self.still_since.map(|since| now - since);

        let read: Vec<_> = reading.messages.keys().cloned().collect();
        self.harvest(std::mem::take(&mut reading.messages), signals);
        if !self.threads.keys().all(|session| read.contains(session)) {
            return false;
        }
        self.compacting &= busy;
        self.update_holds(&reading, signals);
        match still_for {
            Some(still_for) => self.at_rest(still_for, &reading.busy, signals),
            None => self.turn.iter_mut().filter(|turn| turn.awaited.is_none()).for_each(|turn| turn.was_busy = true),
        }
        true
    }

    /// Follows turns and the inbox through one of the session's own messages, and tells whether it is new.
    fn follow(&mut self, message: &Message, signals: &mut Vec<Signal>) -> bool {
        let info = &message.info;
        let seen = &mut self.threads.get_mut(&self.session).expect("it is never removed").seen;
        let is_new = !seen.contains_key(&message.place());
        let seen = seen.entry(message.place()).or_default();
        if !message.is_assistants() {
            if let Some(turn) = &mut self.turn {
                // The message of a loop's slash command looks like a person's.
                seen.queued |= turn.awaited.take_if(|prompt| *prompt == info.id).is_some();
            }
            // A message is stored before its parts, so a later reading may be the first to show whose it is.
            if message.is_persons() && !std::mem::replace(&mut seen.queued, true) {
                self.inbox.insert(message.place(), info.id.clone());
                signals.push(Signal::Event(EventKind::InboxEnqueued { item: info.id.clone() }));
            }
            return is_new;
        }
        if info.is_summary() {
            self.compacting = info.time.completed.is_none();
            let failed = info.error.as_ref().is_some_and(|error| error.outcome() != Outcome::Interrupted);
            if failed && !self.compacting {
                signals.push(Signal::Event(EventKind::CompactionFailed));
            }
        } else if is_new {
            self.take_from_inbox(message, signals);
        }
        if let Some(turn) = self.turn.as_mut().filter(|turn| turn.awaited.is_none()) {
            turn.newest = Some(info.clone());
        }
        is_new
    }

    fn take_from_inbox(&mut self, answer: &Message, signals: &mut Vec<Signal>) {
        let answered = self.inbox.iter().find(|(_, id)| answer.info.parent.as_ref() == Some(id));
        let last = answered.map_or_else(|| answer.place(), |(place, _)| place.clone());
        let mut taken = self.inbox.extract_if(..=last, |_, _| true).map(|(_, id)| id);
        if self.turn.is_none() {
            self.turn = Some(Turn::default());
            signals.push(Signal::TurnStarted { item: taken.next() });
        }
        signals.extend(taken.map(|item| Signal::Event(EventKind::InboxRemoved { item })));
    }

    /// Signals the tokens and the calls that are new, of all threads, with the calls in the order of their ends.
    fn harvest(&mut self, messages: BTreeMap<String, Vec<Message>>, signals: &mut Vec<Signal>) {
        let mut calls = Vec::new();
        for (session, messages) in messages {
            for part in messages.iter().flat_map(|message| &message.parts) {
                if let Some((subagent, in_background)) = part.subagent() {
                    // A subagent's session may be used again, and its earlier work is not this call's.
                    let settled = Place(part.state.time.start, String::new());
                    let thread = Thread { settled, ..Thread::default() };
                    self.threads.entry(subagent.to_owned()).or_insert(thread).in_background |= in_background;
                }
            }
            if let Some(thread) = self.threads.get_mut(&session) {
                thread.harvest(messages, &mut calls, signals);
            }
        }
        calls.sort_by_key(|(ended, _)| *ended);
        signals.extend(calls.into_iter().map(|(_, call)| Signal::ToolFinished(call)));
    }

    fn update_holds(&mut self, reading: &Reading, signals: &mut Vec<Signal>) {
        let asks = reading.asks.iter().filter(|ask| self.follows(&ask.session));
        let tasks = self.threads.iter().filter(|(id, thread)| thread.in_background && reading.busy.contains(*id));
        let open: BTreeMap<_, _> = (asks.map(|ask| (ask.id.clone(), (ask.describe(), None))))
            .chain(tasks.map(|(id, _)| (id.clone(), ("a background task".to_owned(), Some(BACKGROUND_HOLD_S)))))
            .chain(self.compacting.then(|| ("compaction".to_owned(), ("compaction".to_owned(), None))))
            .collect();
        let ended: Vec<_> = self.holds.extract_if(.., |hold| !open.contains_key(hold)).collect();
        for (hold, (why, expires_in_s)) in open {
            if self.holds.insert(hold.clone()) {
                signals.push(Signal::Event(EventKind::HoldStarted { hold, why: Some(why), expires_in_s }));
            }
        }
        signals.extend(ended.into_iter().map(|hold| Signal::Event(EventKind::HoldEnded { hold })));
    }

    fn at_rest(&mut self, still_for: Duration, busy: &HashSet<String>, signals: &mut Vec<Signal>) {
        if let Some(end) = self.turn.as_ref().and_then(|turn| turn.end(still_for, self.attended)) {
            self.turn = None;
            signals.push(end);
        }
        if self.turn.is_none() {
            self.threads.retain(|id, _| *id == self.session || busy.contains(id));
        }
        // An aborted run leaves the messages that were queued behind it unanswered.
        if still_for >= SETTLING_TIME {
            let unanswered = std::mem::take(&mut self.inbox).into_values();
            signals.extend(unanswered.map(|item| Signal::Event(EventKind::InboxRemoved { item })));
        }
    }
}

impl Thread {
    fn harvest(&mut self, messages: Vec<Message>, calls: &mut Vec<(u64, ToolCall)>, signals: &mut Vec<Signal>) {
        for message in messages.into_iter().filter(Message::is_assistants) {
            let place = message.place();
            let seen = self.seen.entry(place.clone()).or_default();
            for part in message.parts {
                if part.is_finished() && seen.calls.insert(part.id.clone()) {
                    let ended = part.state.time.end;
                    calls.extend(part.into_call().map(|call| (ended, call)));
                }
            }
            if message.info.time.completed.is_some() {
                signals.push(Signal::Spent(message.info.usage()));
                self.settled = place;
            }
        }
        self.seen.retain(|place, _| *place > self.settled);
    }
}

impl Turn {
    /// How the turn ended, if it has, given that the session is idle.
    fn end(&self, still_for: Duration, attended: bool) -> Option<Signal> {
        let outcome = match (&self.newest, &self.failure) {
            // The first idle after an error comes before the message is updated.
            (Some(newest), _) if newest.time.completed.is_none() => {
                return (still_for >= SETTLING_TIME).then_some(Signal::Event(EventKind::HostRestarted));
            }
            (Some(Info { error: Some(failure), .. }), _) | (None, Some(failure)) => failure.outcome(),
            (Some(newest), _) if attended && newest.finish.as_deref() == Some("tool-calls") => Outcome::Interrupted,
            (Some(_), _) => Outcome::Succeeded,
            (None, None) if self.was_busy && still_for >= SETTLING_TIME => Outcome::Interrupted,
            (None, None) if still_for >= START_PATIENCE => Outcome::Failed {
                error: "opencode took the prompt, but did not start on it".into(),
                retry_after_s: None,
            },
            (None, None) => return None,
        };
        Some(Signal::TurnEnded(outcome))
    }
}

#[cfg(test)]
mod tests;
