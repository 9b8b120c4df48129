//! The loop table: the only place where a round, a verification or a loop's run starts.

use goalpost_schemas::{Millis, ReasonCode, WaitingOn};

use crate::ceilings::reaches;
use crate::fact::Fact;
use crate::state::{GoalState, Host, Session};
use crate::step::Step;

enum Next {
    Wait(WaitingOn),
    Judge,
    Block(ReasonCode, String),
    Offer(u64),
}

/// The first line that applies wins.
fn next(session: &Session, goal: &GoalState, now: Millis) -> Next {
    if !goal.is_armed() {
        Next::Wait(WaitingOn::Human)
    } else if let Some(on) = session.host.waits_on(goal.offer.is_some()) {
        Next::Wait(on)
    } else if goal.judging.verification.is_some() {
        Next::Wait(WaitingOn::Verifier)
    } else if goal.unjudged_turn().is_some() {
        Next::Judge
    } else if let Some((code, message)) = goal.reached_limit(now) {
        Next::Block(code, message)
    } else if goal.budget.retry_at.is_some_and(|due| due > now) {
        Next::Wait(WaitingOn::Timer)
    } else {
        Next::Offer(goal.budget.spent + 1)
    }
}

impl Host {
    /// The lines that only an event from the host can end.
    pub(crate) fn waits_on(&self, has_offer: bool) -> Option<WaitingOn> {
        if !self.holds.is_empty() {
            Some(WaitingOn::Hold)
        } else if self.turn.is_some() || has_offer {
            Some(WaitingOn::Agent)
        } else {
            (!self.inbox.is_empty()).then_some(WaitingOn::Human)
        }
    }
}

impl Step {
    /// Acts until the goal has to wait or is no longer active. What is left of the session's time goes to its loops.
    pub(crate) fn advance(&mut self) {
        while let Some(goal) = self.session.active_goal() {
            match next(&self.session, goal, self.now) {
                Next::Wait(on) if goal.waiting.is_some_and(|(already, _)| already == on) => break,
                Next::Wait(on) => self.record(Fact::Waiting { on }),
                Next::Judge => self.judge(),
                Next::Block(code, message) => self.block(code, message),
                Next::Offer(round) => self.record(Fact::Offered { command: self.next_command_seq(), round }),
            }
        }
        self.advance_loops();
    }
}

impl GoalState {
    pub(crate) fn reached_limit(&self, now: Millis) -> Option<(ReasonCode, String)> {
        let (limits, budget) = (&self.terms.limits, &self.budget);
        if budget.spent >= limits.max_rounds {
            let message = format!("Round {} was the last. Resume with a higher max_rounds.", budget.spent);
            return Some((ReasonCode::MaxRounds, message));
        }
        if limits.max_stalls.is_some_and(|max| budget.stalls >= max) {
            let advice = "Edit the goal or help the agent, then resume.";
            let message = format!("{} rounds in a row changed nothing. {advice}", budget.stalls);
            return Some((ReasonCode::NoProgress, message));
        }
        let runtime = limits.max_runtime_s.filter(|max| budget.runtime.elapsed(now) / 1000 >= *max);
        self.overspent().or(runtime.map(out_of_time))
    }

    pub(crate) fn overspent(&self) -> Option<(ReasonCode, String)> {
        let (limits, usage) = (&self.terms.limits, &self.budget.usage);
        if let Some(max) = limits.max_tokens.filter(|max| usage.tokens() >= *max) {
            let message = format!("{} of {max} tokens are used. Resume with a higher max_tokens.", usage.tokens());
            return Some((ReasonCode::MaxTokens, message));
        }
        let max = limits.max_cost_usd.filter(|max| reaches(usage.cost_usd(), *max))?;
        let message = format!("${:.2} of ${max} is spent. Resume with a higher max_cost_usd.", usage.cost_usd());
        Some((ReasonCode::MaxCost, message))
    }
}

pub(crate) fn out_of_time(max_runtime_s: u64) -> (ReasonCode, String) {
    let message = format!("It has been active for {}. Resume with a higher max_runtime_s.", duration(max_runtime_s));
    (ReasonCode::MaxRuntime, message)
}

pub(crate) fn duration(seconds: u64) -> humantime::FormattedDuration {
    humantime::format_duration(std::time::Duration::from_secs(seconds))
}
