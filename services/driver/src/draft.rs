//! One session within a batch: its inputs are decided here, and what they change waits for the commit.

use foldhash::{HashSet, HashSetExt};

use goalpost_core::{Entry, Fact, Input, Session, decide};
use goalpost_evidence::call_for_storage;
use goalpost_schemas::Source;
use goalpost_schemas::internal::{self, Envelope, JobId, Reply, StoredEvidence, TurnDigest, TurnEvidence};
use goalpost_schemas::{Event, EventKind, Hash, Millis, Problem, Timestamp, Usage, Webhook, WebhookKind, json};
use goalpost_store::{EvidenceBody, Listing, Outage};

use crate::cache::{Cached, Seen};
use crate::request::Turn;

pub struct Draft {
    pub cached: Box<Cached>,
    /// The highest command and the verification that was out, before the batch.
    pub command_seq_before: u64,
    pub job_before: Option<JobId>,
    pub purged: bool,
    pub evidence_purged: bool,
    pub entries: Vec<Entry>,
    /// Under a log `seq`, with whether it is a call.
    pub evidence: Vec<(u64, bool, EvidenceBody)>,
    pub replies: Vec<(Hash, Vec<u8>)>,
    pub webhooks: Vec<Webhook>,
    pub new_rounds: u64,
    pub spent: Vec<(Source, Usage)>,
    pub overflowing_ids: Vec<Hash>,
    pub listing_changed: bool,
    /// The context of the last traced input, which the job or the commands that follow from it continue.
    pub trace: Option<String>,
}

impl Draft {
    pub fn new(cached: Box<Cached>) -> Self {
        Self {
            command_seq_before: cached.session.command_seq(),
            job_before: cached.session.job_id(),
            cached,
            purged: false,
            evidence_purged: false,
            entries: Vec::new(),
            evidence: Vec::new(),
            replies: Vec::new(),
            webhooks: Vec::new(),
            new_rounds: 0,
            spent: Vec::new(),
            overflowing_ids: Vec::new(),
            listing_changed: false,
            trace: None,
        }
    }

    pub fn session(&self) -> &Session {
        &self.cached.session
    }

    /// Tells a session with a running clock how long goalpost was down since its last entry.
    pub fn account_for(&mut self, outages: &[Outage], now: Millis) -> Result<(), Problem> {
        let since = self.session().updated_at();
        let downtime = outages
            .iter()
            .map(|outage| outage.ended.unwrap_or(now).min(now).saturating_sub(outage.began.max(since)))
            .sum();
        if downtime > 0 && self.session().wake_at().is_some() {
            self.decide(Input::Downtime(downtime), None, now)?;
        }
        Ok(())
    }

    pub fn apply(&mut self, envelope: &Envelope, turns: &[Turn], now: Millis) -> Result<Reply, Problem> {
        let request = envelope.key.filter(|key| !key.keep_reply).map(|key| key.hash);
        let is_new = request.is_none_or(|hash| !self.cached.seen.all.contains(&hash));
        let is_gone = self.session().log_seq() == 0;
        let mut once = |input| if is_new { self.decide(input, request, now) } else { Ok(()) };
        match &envelope.input {
            internal::Input::Events { events, stored, after } => {
                self.take_events(events, stored, turns, now)?;
                Ok(Reply::Commands(self.session().commands(*after)))
            }
            internal::Input::Act { act, ceilings } => {
                once(Input::Act { act, ceilings, fresh_id: &format!("g_{}", uuid::Uuid::now_v7().simple()) })?;
                Ok(self.session().last_goal().map_or(Reply::Done, |goal| Reply::Goal(Box::new(goal))))
            }
            internal::Input::Loop { act, ceilings } => {
                once(Input::Loop { act, ceilings })?;
                Ok(self.session().loop_after(act).map_or(Reply::Done, |changed| Reply::Loop(Box::new(changed))))
            }
            internal::Input::Tool(tool) => {
                once(Input::Tool(tool)).map(|()| Reply::Tool(self.session().tool_answer(tool)))
            }
            // It must not bring a purged session back, but its tokens were paid for.
            internal::Input::Verdict(verdict) if is_gone => {
                self.spent.extend(verdict.usage.clone().map(|usage| (Source::Verifier, usage)));
                Ok(Reply::Done)
            }
            internal::Input::Verdict(verdict) => once(Input::Verdict(verdict)).map(|()| Reply::Done),
            internal::Input::Purge { idle_since } => {
                if idle_since.is_none_or(|since| !self.session().in_progress() && self.session().updated_at() <= since)
                {
                    self.purge();
                }
                Ok(Reply::Done)
            }
        }
    }

    fn take_events(
        &mut self,
        events: &[Event],
        stored: &[StoredEvidence],
        turns: &[Turn],
        now: Millis,
    ) -> Result<(), Problem> {
        let stored_at = |index| stored.binary_search_by_key(&index, |piece| piece.event).ok().map(|at| &stored[at]);
        let turn_at = |index| turns.binary_search_by_key(&index, |turn| turn.event).ok().map(|at| &turns[at]);
        let protect = self.cached.protect();
        let digest_at = |index| match stored_at(index) {
            Some(piece) => piece.digest.clone(),
            None => Some(turn_at(index)?.digest(protect?)),
        };
        let mut ids = HashSet::with_capacity(events.len());
        let fresh: Vec<(usize, &Event, Option<TurnDigest>)> = (events.iter().enumerate())
            .filter(|(_, event)| !self.cached.seen.all.contains(&Seen::event_id(&event.id)) && ids.insert(&event.id))
            .map(|(index, event)| (index, event, digest_at(index)))
            .collect();
        let inputs: Vec<_> = fresh.iter().map(|(_, event, digest)| (*event, digest.as_ref())).collect();
        let (first_entry, first_seq) = (self.entries.len(), self.session().log_seq() + 1);
        self.decide(Input::Events(&inputs), None, now)?;

        // Each event is recorded by exactly one entry, in order.
        let recorded = self.entries[first_entry..].iter().zip(first_seq..).filter(|(entry, _)| entry.event.is_some());
        for ((entry, seq), &(index, event, _)) in recorded.zip(&fresh) {
            if entry.fact == Fact::Deleted {
                self.evidence_purged = true;
                self.evidence.clear();
            } else if entry.fact.keeps_evidence() {
                let call = if let EventKind::ToolFinished(call) = &event.kind { Some(call) } else { None };
                let body = match (stored_at(index), call) {
                    (Some(piece), _) => EvidenceBody::Blob(piece.blob),
                    (None, Some(call)) => EvidenceBody::Inline(json::bytes(&call_for_storage(call.clone()))),
                    (None, None) => EvidenceBody::Inline(
                        turn_at(index).map_or(&TurnEvidence::default(), |turn| &turn.evidence).to_stored(),
                    ),
                };
                self.evidence.push((seq, call.is_some(), body));
            }
        }
        Ok(())
    }

    /// Changes nothing if the input is refused.
    pub fn decide(&mut self, input: Input, request: Option<Hash>, now: Millis) -> Result<(), Problem> {
        let mut decision = decide(self.session(), input, now)?;
        if let Some(first) = decision.entries.first_mut() {
            first.request = request;
        }
        let (before, after) = (self.cached.session.summary(), decision.session.summary());
        let before = before.filter(|before| after.is_some_and(|after| after.goal == before.goal));
        self.new_rounds += after.map_or(0, |goal| goal.rounds) - before.map_or(0, |goal| goal.rounds);
        let was_open = before.is_none_or(|goal| goal.phase.is_open());
        for entry in &decision.entries {
            self.cached.seen.record(entry);
            let kind = match &entry.fact {
                Fact::Spent { source, usage, .. } => {
                    self.spent.push((*source, usage.clone()));
                    continue;
                }
                Fact::Completed { .. } => WebhookKind::Completed,
                Fact::Blocked { .. } => WebhookKind::Blocked,
                Fact::Cleared { .. } if was_open => WebhookKind::Cleared,
                _ => continue,
            };
            let ended = decision.session.goal_end();
            self.webhooks.extend(ended.map(|data| Webhook { kind, timestamp: Timestamp(now), data }));
        }
        self.cached.session = decision.session;
        self.entries.append(&mut decision.entries);
        Ok(())
    }

    /// Forgets all but what was spent.
    fn purge(&mut self) {
        let empty = Session::new(self.session().tenant().clone(), self.session().id().clone());
        *self = Self {
            job_before: self.job_before.take(),
            purged: true,
            evidence_purged: true,
            new_rounds: self.new_rounds,
            spent: std::mem::take(&mut self.spent),
            ..Self::new(Box::new(Cached::new(empty)))
        };
    }

    /// Settles what the session's row will hold.
    pub fn finish(&mut self, now: Millis) {
        let has_new_terms = self.cached.has_unstored_terms();
        let Cached { session, listing, seen, .. } = &mut *self.cached;
        if session.log_seq() == 0 {
            return;
        }
        // Moving the alarm costs index writes, and waking early costs next to nothing. So it is not moved later.
        let (stored, wanted) = (listing.as_ref().and_then(|listing| listing.wake_at), session.wake_at());
        let will_do = |at: &Millis| *at > now && session.in_progress() && wanted.is_none_or(|wanted| *at <= wanted);
        let wake_at = stored.filter(will_do).or(wanted);
        let current = match listing.as_ref().filter(|_| !has_new_terms) {
            Some(old) => Some(Listing::with_search(session, wake_at, old.search.clone())),
            None => Some(Listing::of(session, wake_at)),
        };
        self.listing_changed = has_new_terms || *listing != current;
        *listing = current;
        if !self.entries.is_empty() {
            self.overflowing_ids = seen.overflow();
        }
    }
}
