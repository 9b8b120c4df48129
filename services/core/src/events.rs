//! What each host event does.

use goalpost_schemas::internal::TurnDigest;
use goalpost_schemas::text::one_line;
use goalpost_schemas::{
    Actor, Event, EventKind, InterruptedBy, Phase, Problem, ReasonCode, Source, Succeeded, ToolCall, Usage, is_own_tool,
};

use crate::clocks::after;
use crate::fact::Fact;
use crate::loops::RunEnd;
use crate::state::Turn;
use crate::step::Step;

const MAX_INBOX: usize = 1000;
const MAX_HOLDS: usize = 1000;
const GOES_ON: &str = "It goes on after your next message to the agent, or when you resume it.";

impl Step {
    pub(crate) fn host_event(&mut self, event: &Event, digest: Option<&TurnDigest>) -> Result<(), Problem> {
        let id = &event.id;
        match &event.kind {
            EventKind::Attached { goal, baseline } => self.attached(id, goal, baseline),
            EventKind::InboxEnqueued { item } => {
                has_room("waiting messages", self.session.host.inbox.len(), MAX_INBOX)?;
                self.record_event(id, Fact::InboxEnqueued { item: item.clone() });
                self.withdraw_offer();
            }
            EventKind::InboxRemoved { item } => self.record_event(id, Fact::InboxRemoved { item: item.clone() }),
            EventKind::Started { command, item } => self.started(id, *command, item.clone())?,
            EventKind::ToolFinished(call) => self.tool_finished(id, call),
            EventKind::Succeeded(turn) => self.succeeded(id, turn, digest),
            EventKind::Failed { error, retry_after_s, usage } => self.failed(id, error, *retry_after_s, usage),
            EventKind::Interrupted { reason, usage } => self.interrupted(id, *reason, usage),
            EventKind::Heartbeat { usage } => self.heartbeat(id, usage),
            EventKind::HoldStarted { hold, why, expires_in_s } => {
                has_room("open holds", self.session.host.holds.len(), MAX_HOLDS)?;
                let expires_at = expires_in_s.map(|seconds| after(self.now, seconds));
                self.record_event(id, Fact::HoldStarted { hold: hold.clone(), why: why.clone(), expires_at });
            }
            EventKind::HoldEnded { hold } => self.record_event(id, Fact::HoldEnded { hold: hold.clone() }),
            EventKind::HostReady { loop_kinds } => {
                self.record_event(id, Fact::HostReady { loop_kinds: loop_kinds.clone() })
            }
            EventKind::LoopChanged { name } => {
                self.record_event(id, Fact::LoopDue { name: name.clone(), at: self.now })
            }
            EventKind::HostRestarted => {
                self.upset(id, Fact::HostRestarted, ReasonCode::HostRestarted, "The agent's host restarted.");
            }
            EventKind::CompactionFailed => {
                self.upset(id, Fact::CompactionFailed, ReasonCode::CompactionFailed, "Compaction failed.");
            }
            EventKind::Moved => self.upset(id, Fact::Moved, ReasonCode::Moved, "The session moved."),
            EventKind::Forked => {
                self.upset(id, Fact::Forked, ReasonCode::Forked, "The session was forked; the fork has no goal.");
            }
            EventKind::Deleted => {
                self.record_event(id, Fact::Deleted);
                self.stop_every_loop(ReasonCode::SessionDeleted, "Its session was deleted.");
                if self.session.goal.as_ref().is_some_and(|goal| goal.phase != Phase::Cleared) {
                    let message = "Its session was deleted.".to_owned();
                    self.stop(Actor::System, Phase::Cleared, ReasonCode::SessionDeleted, message);
                }
            }
        }
        Ok(())
    }

    fn upset(&mut self, id: &str, fact: Fact, code: ReasonCode, cause: &str) {
        self.record_event(id, fact);
        self.disarm(code, format!("{cause} {GOES_ON}"));
    }

    fn attached(&mut self, id: &str, goal: &str, baseline: &str) {
        let current = self.session.open_goal().filter(|current| current.id == goal);
        let swapped = current.and_then(|goal| goal.judging.baseline.as_deref()).is_some_and(|old| old != baseline);
        self.record_event(id, Fact::Attached { goal: goal.to_owned(), baseline: baseline.to_owned() });
        if swapped {
            let message = "The host lost the state that the files had when the goal was set, so earlier changes no \
                           longer show in the diff. Look them over, then resume to accept the new baseline.";
            self.block(ReasonCode::BaselineLost, message.to_owned());
        }
    }

    fn started(&mut self, id: &str, command: Option<u64>, item: Option<String>) -> Result<(), Problem> {
        if let Some(seq) = command.filter(|seq| self.on_offer() != Some(*seq)) {
            return Err(Problem::new(409, "round_gone", format!("command {seq} was withdrawn or already claimed")));
        }
        self.record_event(id, self.start_of(command, item));
        self.call_off();
        self.withdraw_run();
        Ok(())
    }

    /// The command of the round or run on offer. There is never one of each.
    fn on_offer(&self) -> Option<u64> {
        let round = self.session.goal.as_ref().and_then(|goal| goal.offer);
        round.map(|offer| offer.command).or(self.session.loops.offer.map(|(command, _)| command))
    }

    fn start_of(&self, command: Option<u64>, item: Option<String>) -> Fact {
        let round = command.and(self.session.goal.as_ref()).and_then(|goal| goal.offer).map(|offer| offer.round);
        let run_of = command.and(self.session.loops.offer).and_then(|(_, id)| self.session.loops.by_id(id));
        Fact::Started { command, round, loop_name: run_of.map(|state| state.terms.name.clone()), item }
    }

    fn tool_finished(&mut self, id: &str, call: &ToolCall) {
        let changes_files = call.changes_files == Some(true);
        let evidence = self.session.open_goal().is_some() && !is_own_tool(&call.tool);
        let (call, tool, exit_code) = (call.call.clone(), call.tool.clone(), call.exit_code);
        self.record_event(id, Fact::ToolFinished { call, tool, exit_code, changes_files, evidence });
        if changes_files {
            self.drop_verification();
        }
    }

    /// The turn that an event ends. If the host skipped its start, it starts now, as the round on offer if there is one.
    fn ending_turn(&mut self) -> Turn {
        if self.session.host.turn.is_none() {
            self.record(self.start_of(self.on_offer(), None));
            self.drop_verification();
        }
        self.session.host.turn.clone().expect("a turn has just started")
    }

    fn is_current(&self, goal: Option<&String>) -> bool {
        self.session.goal.as_ref().is_some_and(|current| Some(&current.id) == goal)
    }

    fn spend(&mut self, usage: &Option<Usage>, goal: Option<&String>) {
        if let Some(usage) = usage.clone() {
            let for_loop = self.session.host.turn.as_ref().is_some_and(|turn| turn.loop_id.is_some());
            let outside_goal = for_loop || !self.is_current(goal);
            self.record_as(Actor::Host, Fact::Spent { source: Source::Agent, usage, outside_goal, for_loop });
        }
    }

    fn succeeded(&mut self, id: &str, ended: &Succeeded, digest: Option<&TurnDigest>) {
        let turn = self.ending_turn();
        let judged_for = ended.goal.as_ref().or(turn.goal.as_ref());
        let digest = digest.filter(|_| self.is_current(judged_for) && self.session.open_goal().is_some());
        self.spend(&ended.usage, judged_for);
        self.record_event(id, Fact::Succeeded { digest: digest.cloned() });
        if let Some(loop_id) = turn.loop_id {
            return self.run_ended(loop_id, RunEnd::Succeeded(ended.run.as_ref()));
        }
        let disarmed = self.session.active_goal().and_then(|goal| goal.stopped.as_ref());
        if disarmed.is_some_and(|since| turn.seq > since.seq || since.reason.code == ReasonCode::HostSilent) {
            self.record(Fact::Rearmed);
        }
    }

    fn failed(&mut self, id: &str, error: &str, retry_after_s: Option<f64>, usage: &Option<Usage>) {
        let turn = self.ending_turn();
        let same_round = self.session.running_round().is_some();
        // Some agents report a turn that we stopped as failed. That was dealt with when we stopped it.
        let counts = turn.interrupt.is_none();
        self.spend(usage, turn.goal.as_ref());
        self.record_event(id, Fact::Failed { error: error.to_owned(), counts: counts && turn.loop_id.is_none() });
        if let Some(loop_id) = turn.loop_id.filter(|_| counts) {
            return self.run_ended(loop_id, RunEnd::Failed { error, retry_after_s });
        }
        match retry_after_s {
            _ if !counts || self.session.open_goal().is_none() => {}
            Some(seconds) if !self.out_of_failures() => {
                self.record(Fact::RetryScheduled { due: after(self.now, seconds), same_round });
            }
            _ => self.disarm_on_failure(error),
        }
    }

    pub(crate) fn out_of_failures(&self) -> bool {
        let goal = self.session.goal.as_ref();
        goal.is_some_and(|goal| goal.terms.limits.max_failures.is_some_and(|max| goal.budget.failures >= max))
    }

    pub(crate) fn disarm_on_failure(&mut self, error: &str) {
        let error = one_line(error, 400);
        let message = format!("The agent's turn failed: {}. {GOES_ON}", error.trim_end_matches('.'));
        self.disarm(ReasonCode::ExecutionFailed, message);
    }

    fn interrupted(&mut self, id: &str, reason: InterruptedBy, usage: &Option<Usage>) {
        let turn = self.ending_turn();
        self.spend(usage, turn.goal.as_ref());
        self.record_event(id, Fact::Interrupted { reason });
        if let Some(loop_id) = turn.loop_id {
            return self.run_ended(loop_id, RunEnd::Interrupted(reason));
        }
        match reason {
            InterruptedBy::User => self.disarm(
                ReasonCode::Interrupted,
                "You interrupted the turn. The goal continues after your next message; to stop that, pause it \
                 (/goal pause, or goalpost goal pause)."
                    .to_owned(),
            ),
            InterruptedBy::Shutdown => {
                self.disarm(ReasonCode::HostShutdown, format!("The agent's host shut down. {GOES_ON}"));
            }
            InterruptedBy::Goal => {}
        }
    }

    fn heartbeat(&mut self, id: &str, usage: &Option<Usage>) {
        self.record_event(id, Fact::Heartbeat);
        let goal = match &self.session.host.turn {
            Some(turn) => turn.goal.clone(),
            None => self.session.open_goal().map(|goal| goal.id.clone()),
        };
        self.spend(usage, goal.as_ref());
        let overspent = self.session.open_goal().filter(|_| usage.is_some()).and_then(|goal| goal.overspent());
        if let Some((code, message)) = overspent {
            if self.session.active_goal().is_some() {
                self.block(code, message);
            }
            self.interrupt_round();
        }
    }
}

fn has_room(what: &str, count: usize, max: usize) -> Result<(), Problem> {
    if count < max { Ok(()) } else { Err(Problem::too_large(format!("a session has at most {max} {what}"))) }
}
