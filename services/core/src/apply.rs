//! The fold from facts to state. It holds no rules: what a fact says, happens.

use std::sync::Arc;

use goalpost_schemas::{
    Actor, Claim, CommandKind, ItemStatus, Millis, Owner, Phase, Progress, Reason, Source, Timestamp, TodoStatus,
};

use crate::fact::{Entry, Fact, ItemVerdict};
use crate::state::{
    EndedTurn, GoalState, Hold, Host, ItemKind, ItemState, Offer, Seen, Session, Stopped, Stopwatch, Turn, Verification,
};
use crate::terms::Terms;

const PROGRESS_NOTES_KEPT: usize = 30;
const COMMANDS_KEPT: usize = 16;

impl Session {
    /// Folds in the next entry of the log.
    pub fn apply(&mut self, entry: &Entry, at: Millis) {
        self.log_seq += 1;
        self.updated_at = at;
        if entry.event.is_some() {
            self.host.quiet_since = at;
            self.host.last_event_seq = self.log_seq;
        }
        // The goal goes first: it reads the turn that the fact may end.
        let in_round = self.running_round().is_some();
        let loop_id = self.host.turn.as_ref().and_then(|turn| turn.loop_id);
        if let Some(goal) = &mut self.goal {
            goal.apply(entry, Moment { at, seq: self.log_seq, in_round, in_loop: loop_id.is_some() });
        }
        self.loops.apply(&entry.fact, self.log_seq, at, loop_id);
        self.apply_to_session(&entry.fact, at);
        if let Some(turn) = &mut self.host.turn {
            turn.clock.set_running(self.host.holds.is_empty(), at);
        }
    }

    fn apply_to_session(&mut self, fact: &Fact, at: Millis) {
        let open_goal = self.open_goal();
        match fact {
            Fact::Started { command, item, loop_name, .. } => {
                let loop_id = loop_name.as_ref().and_then(|name| self.loops.by_name(name)).map(|state| state.id);
                let goal = open_goal.map(|goal| goal.id.clone());
                let clock = Stopwatch::default();
                self.host.turn =
                    Some(Turn { seq: self.log_seq, goal, command: *command, loop_id, clock, interrupt: None });
                self.host.inbox.retain(|waiting| Some(waiting) != item.as_ref());
            }
            Fact::GoalSet { goal, settings } => {
                // A slow host still hears how the goal before this one ended.
                self.outbox.retain(|command| !matches!(command.kind, CommandKind::Attach { .. }));
                self.keep_last(2);
                self.goal = Some(GoalState::new(goal, settings, at));
            }
            Fact::Offered { command, .. } | Fact::LoopOffered { command, .. } => self.command_seq = *command,
            Fact::InterruptSent { command, .. } => {
                self.command_seq = *command;
                self.host.turn.iter_mut().for_each(|turn| turn.interrupt = Some(*command));
            }
            Fact::Issued { command } => {
                self.command_seq = command.seq;
                self.outbox.push(command.clone());
                self.keep_last(COMMANDS_KEPT);
            }
            _ => self.host.apply(fact, at),
        }
    }

    /// The last attach and the last watch stay whatever their age, since a host that starts needs them.
    fn keep_last(&mut self, count: usize) {
        let last = |is: fn(&CommandKind) -> bool| {
            self.outbox.iter().rfind(|command| is(&command.kind)).map(|command| command.seq)
        };
        let needed = [
            last(|kind| matches!(kind, CommandKind::Attach { .. })),
            last(|kind| matches!(kind, CommandKind::Watch { .. })),
        ];
        let oldest = self.outbox.iter().rev().nth(count - 1).map_or(0, |command| command.seq);
        self.outbox.retain(|command| command.seq >= oldest || needed.contains(&Some(command.seq)));
    }
}

impl Host {
    fn apply(&mut self, fact: &Fact, at: Millis) {
        match fact {
            Fact::InboxEnqueued { item } if !self.inbox.contains(item) => self.inbox.push(item.clone()),
            Fact::InboxRemoved { item } => self.inbox.retain(|waiting| waiting != item),
            Fact::Succeeded { .. } | Fact::Failed { .. } | Fact::Interrupted { .. } => self.turn = None,
            Fact::HoldStarted { hold, expires_at, .. } => {
                self.holds.retain(|open| open.id != *hold);
                self.holds.push(Hold { id: hold.clone(), expires_at: *expires_at });
            }
            Fact::HoldEnded { hold } | Fact::HoldExpired { hold } => self.holds.retain(|open| open.id != *hold),
            Fact::HostRestarted | Fact::Deleted | Fact::Resumed { forgets_host: true, .. } => {
                self.turn = None;
                self.inbox.clear();
                self.holds.clear();
            }
            Fact::Waiting { .. } => self.quiet_since = at,
            Fact::Downtime { ms } => {
                self.quiet_since += ms;
                self.turn.iter_mut().for_each(|turn| turn.clock.skip(*ms));
            }
            _ => {}
        }
    }
}

#[derive(Clone, Copy)]
struct Moment {
    at: Millis,
    seq: u64,
    in_round: bool,
    in_loop: bool,
}

impl GoalState {
    fn new(id: &str, terms: &Terms, at: Millis) -> Self {
        let mut goal = Self {
            id: id.to_owned(),
            revision: 1,
            created_at: at,
            terms: Arc::default(),
            phase: Phase::Active,
            stopped: None,
            waiting: None,
            items: Vec::new(),
            budget: Default::default(),
            offer: None,
            notes: Default::default(),
            judging: Default::default(),
        };
        goal.set_terms(terms);
        goal.budget.runtime.set_running(true, at);
        goal
    }

    fn apply(&mut self, entry: &Entry, now: Moment) {
        let phase = self.phase;
        let edits = matches!(entry.fact, Fact::Edited { .. } | Fact::Restated { .. })
            || matches!(entry.fact, Fact::Resumed { limits: Some(_), .. });
        self.apply_to_phase(&entry.fact, now);
        self.apply_to_budget(&entry.fact, now);
        self.apply_to_items(&entry.fact, now);
        self.apply_to_judging(&entry.fact, now);
        if matches!(entry.actor, Actor::User | Actor::Agent) && (edits || self.phase != phase) {
            self.revision += 1;
        }
    }

    fn apply_to_phase(&mut self, fact: &Fact, now: Moment) {
        let (phase, reason): (Phase, Option<&Reason>) = match fact {
            Fact::Paused { reason } => (Phase::Paused, Some(reason)),
            Fact::Blocked { reason } => (Phase::Blocked, Some(reason)),
            Fact::Completed { reason } => (Phase::Completed, Some(reason)),
            Fact::Cleared { reason } => (Phase::Cleared, Some(reason)),
            Fact::Disarmed { reason } => (Phase::Active, Some(reason)),
            Fact::Rearmed | Fact::Resumed { .. } => (Phase::Active, None),
            Fact::Waiting { on } => return self.waiting = Some((*on, now.at)),
            _ => return,
        };
        self.phase = phase;
        self.stopped = reason.map(|reason| Stopped { reason: reason.clone(), seq: now.seq });
        self.waiting = None;
        self.budget.runtime.set_running(phase == Phase::Active, now.at);
    }

    fn apply_to_budget(&mut self, fact: &Fact, now: Moment) {
        let budget = &mut self.budget;
        match fact {
            Fact::Offered { command, round } => {
                self.offer = Some(Offer { command: *command, round: *round });
                budget.rounds = budget.rounds.max(*round);
                budget.retry_at = None;
            }
            Fact::Withdrawn { command } => _ = self.offer.take_if(|offer| offer.command == *command),
            Fact::Started { round: Some(round), .. } => {
                self.offer = None;
                budget.spent = *round;
            }
            Fact::RetryScheduled { due, same_round } => {
                budget.retry_at = Some(*due);
                budget.spent = budget.spent.saturating_sub(u64::from(*same_round));
            }
            Fact::Failed { counts: true, .. } => budget.failures += 1,
            Fact::InterruptSent { timed_out: true, .. } if now.in_round => budget.failures += 1,
            Fact::Succeeded { .. } if !now.in_loop => (budget.failures, budget.retry_at) = (0, None),
            Fact::Judged { stalls, .. } => budget.stalls = *stalls,
            Fact::Resumed { limits, .. } => {
                (budget.stalls, budget.failures, budget.retry_at) = (0, 0, None);
                limits.iter().for_each(|limits| Arc::make_mut(&mut self.terms).limits.clone_from(limits));
            }
            Fact::Spent { source: Source::Agent, usage, outside_goal: false, .. } => budget.usage.agent.add(usage),
            Fact::Spent { source: Source::Verifier, usage, outside_goal: false, .. } => {
                budget.usage.verifier.add(usage)
            }
            Fact::Downtime { ms } => budget.runtime.skip(*ms),
            _ => {}
        }
    }

    fn apply_to_items(&mut self, fact: &Fact, now: Moment) {
        let at = Timestamp(now.at);
        match fact {
            Fact::Edited { settings } => self.set_terms(settings),
            Fact::Restated { restatement } => self.notes.restatement = Some(restatement.clone()),
            Fact::Progressed { summary, next } => {
                let notes = &mut self.notes.progress;
                notes.push(Progress { at, summary: summary.clone(), next: next.clone() });
                notes.drain(..notes.len().saturating_sub(PROGRESS_NOTES_KEPT));
            }
            Fact::Claimed { summary, evidence } => {
                self.notes.claim = Some(Claim { at, summary: summary.clone(), evidence: evidence.clone() });
            }
            Fact::TodoChanged { id, text, acceptance, status } => {
                self.change_todo(id, ItemKind::Todo { text: text.clone(), acceptance: acceptance.clone() }, *status);
            }
            Fact::FindingRaised { id, finding } => {
                self.judging.findings_made += 1;
                self.items.push(ItemState::new(id.clone(), ItemKind::Finding(finding.clone())));
            }
            Fact::FindingGone { id } => self.items.retain(|item| item.id != *id),
            Fact::FindingAccepted { id } => {
                self.items.iter_mut().filter(|item| item.id == *id).for_each(|item| item.status = ItemStatus::Accepted);
            }
            Fact::Judged { items: Some(verdicts), .. } => verdicts.iter().for_each(|verdict| self.record(verdict)),
            _ => {}
        }
    }

    /// The user's items come first. One whose text is unchanged keeps its status.
    fn set_terms(&mut self, terms: &Terms) {
        let criteria = (0..terms.acceptance.len()).map(|index| (format!("a{}", index + 1), ItemKind::Criterion(index)));
        let kept_or_new = |(id, kind)| {
            let new = ItemState::new(id, kind);
            self.item(&new.id).filter(|old| old.text(&self.terms) == new.text(terms)).cloned().unwrap_or(new)
        };
        let users = [("objective".to_owned(), ItemKind::Objective)].into_iter().chain(criteria).map(kept_or_new);
        self.items = users.chain(self.items.iter().filter(|item| item.owner() != Owner::User).cloned()).collect();
        if terms.objective != self.terms.objective {
            self.notes.restatement = None;
        }
        self.terms = terms.clone().into();
    }

    fn change_todo(&mut self, id: &str, kind: ItemKind, status: Option<TodoStatus>) {
        let fresh = ItemState::new(id.to_owned(), kind);
        let index = self.items.iter().position(|item| item.id == id).unwrap_or_else(|| {
            self.items.push(fresh.clone());
            self.items.len() - 1
        });
        let item = &mut self.items[index];
        let status = match status {
            Some(TodoStatus::Pending) => ItemStatus::Pending,
            Some(TodoStatus::InProgress) => ItemStatus::InProgress,
            Some(TodoStatus::Cancelled) => ItemStatus::Cancelled,
            None if item.kind != fresh.kind && item.status == ItemStatus::Completed => ItemStatus::Pending,
            None => item.status,
        };
        if item.kind != fresh.kind {
            *item = fresh;
        }
        item.status = status;
    }

    fn record(&mut self, verdict: &ItemVerdict) {
        let Some(item) = self.items.iter_mut().find(|item| item.id == verdict.id) else { return };
        item.status = match item.status {
            _ if verdict.met => ItemStatus::Completed,
            ItemStatus::Completed => ItemStatus::Pending,
            open => open,
        };
        item.found_unmet = !verdict.met;
        item.reason = Some(verdict.reason.clone());
        item.evidence.clone_from(&verdict.evidence);
    }

    fn apply_to_judging(&mut self, fact: &Fact, now: Moment) {
        let judging = &mut self.judging;
        if matches!(fact, Fact::Started { .. } | Fact::ToolFinished { changes_files: true, .. }) {
            judging.last_turn.iter_mut().for_each(|turn| turn.outdated = true);
        }
        match fact {
            Fact::Attached { goal, baseline } if *goal == self.id => judging.baseline = Some(baseline.clone()),
            Fact::ToolFinished { changes_files, evidence, .. } => {
                let calls = &mut judging.calls;
                if *evidence {
                    calls.first = if calls.count == 0 { now.seq } else { calls.first };
                    calls.count += 1;
                    calls.last = now.seq;
                }
                if *changes_files {
                    calls.last_change = now.seq;
                }
            }
            Fact::Succeeded { digest: Some(digest) } => {
                let (digest, may_stall) = (digest.clone(), now.in_round);
                judging.last_turn = Some(EndedTurn { seq: now.seq, digest, may_stall, judged: false, outdated: false });
            }
            Fact::TurnReopened => judging.last_turn.iter_mut().for_each(|turn| turn.judged = false),
            Fact::Asked { fingerprint } => {
                let (calls, fingerprint) = (judging.calls, *fingerprint);
                judging.verification = Some(Verification { seq: now.seq, asked_at: now.at, calls, fingerprint });
            }
            Fact::Dropped => judging.verification = None,
            Fact::Judged { items, feedback, findings_alone, .. } => {
                if let Some(turn) = &mut judging.last_turn {
                    (turn.judged, turn.may_stall) = (true, false);
                    judging.last_diff = turn.digest.diff;
                }
                if let (Some(asked), Some(_)) = (judging.verification.take(), items) {
                    let (diff, last_call, fingerprint) = (judging.last_diff, asked.calls.last, asked.fingerprint);
                    judging.last_verdict = Some(Seen { diff, last_call, fingerprint });
                }
                judging.feedback.clone_from(feedback);
                judging.findings_alone = if *findings_alone { judging.findings_alone + 1 } else { 0 };
            }
            Fact::Resumed { .. } => judging.findings_alone = 0,
            _ => {}
        }
    }
}
