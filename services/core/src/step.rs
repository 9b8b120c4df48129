//! One decision in the making, and the moves that several rules share.

use goalpost_schemas::text::one_line;
use goalpost_schemas::{Actor, Command, CommandKind, Millis, Phase, Problem, Reason, ReasonCode};

use crate::decide::Decision;
use crate::fact::{Entry, Fact};
use crate::state::{GoalState, Session};

pub(crate) const MAX_NOTICE_BYTES: usize = 600;

/// Each fact is applied as it is recorded, so the next rule sees its effect.
pub(crate) struct Step {
    pub session: Session,
    pub now: Millis,
    entries: Vec<Entry>,
}

impl Step {
    pub fn new(session: &Session, now: Millis) -> Self {
        // Drivers' clocks differ, and a session's time must not run backwards.
        Self { session: session.clone(), now: now.max(session.updated_at), entries: Vec::with_capacity(4) }
    }

    pub fn into_decision(self) -> Decision {
        Decision { session: self.session, entries: self.entries }
    }

    pub fn record(&mut self, fact: Fact) {
        self.record_as(Actor::System, fact);
    }

    pub fn record_as(&mut self, actor: Actor, fact: Fact) {
        self.push(Entry { fact, actor, event: None, request: None });
    }

    pub fn record_event(&mut self, id: &str, fact: Fact) {
        self.push(Entry { fact, actor: Actor::Host, event: Some(id.to_owned()), request: None });
    }

    fn push(&mut self, entry: Entry) {
        if self.session.log_seq == 0 && !matches!(entry.fact, Fact::Opened { .. }) {
            self.record(Fact::Opened { tenant: self.session.tenant.clone(), session: self.session.id.clone() });
        }
        self.session.apply(&entry, self.now);
        self.entries.push(entry);
    }

    /// The current goal, if its phase is one of `allowed`.
    pub fn goal_in(&self, allowed: &[Phase], verb: &str) -> Result<&GoalState, Problem> {
        let goal = self.session.goal.as_ref().filter(|goal| goal.phase != Phase::Cleared);
        match goal.ok_or_else(Problem::no_goal)? {
            goal if allowed.contains(&goal.phase) => Ok(goal),
            goal => Err(Problem::new(409, "wrong_phase", format!("cannot {verb}: the goal is {}", goal.phase))),
        }
    }

    /// Follows the clock, so that a restored database never uses a number twice.
    pub fn next_command_seq(&self) -> u64 {
        self.now.max(self.session.command_seq + 1)
    }

    pub fn issue(&mut self, kind: CommandKind) {
        self.record(Fact::Issued { command: Command { seq: self.next_command_seq(), kind } });
    }

    pub fn withdraw_offer(&mut self) {
        if let Some(offer) = self.session.goal.as_ref().and_then(|goal| goal.offer) {
            self.record(Fact::Withdrawn { command: offer.command });
        }
    }

    pub fn drop_verification(&mut self) {
        if self.session.goal.as_ref().is_some_and(|goal| goal.judging.verification.is_some()) {
            self.record(Fact::Dropped);
        }
    }

    /// Takes back what was asked on terms that no longer hold.
    pub fn call_off(&mut self) {
        self.withdraw_offer();
        self.drop_verification();
    }

    pub fn interrupt_round(&mut self) {
        if self.session.running_round().is_some() {
            self.interrupt_turn();
        }
    }

    pub fn interrupt_turn(&mut self) {
        if self.session.host.turn.as_ref().is_some_and(|turn| turn.interrupt.is_none()) {
            self.record(Fact::InterruptSent { command: self.next_command_seq(), timed_out: false });
        }
    }

    /// Takes the goal out of the loop and tells the person. [`Phase::Active`] only disarms it.
    pub fn stop(&mut self, actor: Actor, phase: Phase, code: ReasonCode, message: String) {
        let Some(goal) = &self.session.goal else { return };
        let (id, was_open) = (goal.id.clone(), goal.phase.is_open());
        let is_news = goal.phase != phase || !goal.stopped_with(code);
        let text = one_line(&message, MAX_NOTICE_BYTES);
        let reason = Reason { code, message };
        let (state, fact) = match phase {
            Phase::Active => ("stopped", Fact::Disarmed { reason }),
            Phase::Paused => ("paused", Fact::Paused { reason }),
            Phase::Blocked => ("blocked", Fact::Blocked { reason }),
            Phase::Completed => ("completed", Fact::Completed { reason }),
            Phase::Cleared => ("cleared", Fact::Cleared { reason }),
        };
        self.call_off();
        self.record_as(actor, fact);
        if was_open && is_news {
            self.issue(CommandKind::Notice { goal: id.clone(), text: format!("Goal {state}. {text}"), phase, code });
        }
        if was_open && !phase.is_open() {
            self.issue(CommandKind::Detach { goal: id });
        }
    }

    /// Does nothing unless the goal is active.
    pub fn disarm(&mut self, code: ReasonCode, message: String) {
        if self.session.active_goal().is_some() {
            self.stop(Actor::System, Phase::Active, code, message);
        }
    }

    pub fn block(&mut self, code: ReasonCode, message: String) {
        self.stop(Actor::System, Phase::Blocked, code, message);
    }
}
