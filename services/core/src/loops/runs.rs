//! When a loop runs, and what the end of a run does to it.

use goalpost_schemas::text::one_line;
use goalpost_schemas::{
    Actor, CommandKind, InterruptedBy, LoopEnd, Millis, Phase, Reason, ReasonCode, RunReport, WaitingOn, Watched,
};

use super::LoopState;
use crate::clocks::after;
use crate::fact::Fact;
use crate::next::duration;
use crate::state::Session;
use crate::step::{MAX_NOTICE_BYTES, Step};

/// How the turn of a loop's run ended.
pub(crate) enum RunEnd<'a> {
    Succeeded(Option<&'a RunReport>),
    Failed { error: &'a str, retry_after_s: Option<f64> },
    Interrupted(InterruptedBy),
}

impl Session {
    /// What keeps any loop from starting. A goal goes first, unless it only waits for time to pass.
    pub(crate) fn loops_wait_on(&self) -> Option<WaitingOn> {
        self.host.waits_on(false).or(self.waiting_on().filter(|on| *on != WaitingOn::Timer))
    }

    pub(crate) fn running_loop(&self) -> Option<&LoopState> {
        self.loops.by_id(self.host.turn.as_ref()?.loop_id?)
    }

    /// When a loop will next be offered, if nothing else happens.
    pub(crate) fn next_run_at(&self) -> Option<Millis> {
        let is_idle = self.loops_wait_on().is_none() && self.loops.offer.is_none();
        self.loops.active().filter_map(|state| state.due).min().filter(|_| is_idle)
    }

    fn watched(&self) -> Vec<Watched> {
        let watching = self.loops.active().map(|state| &state.terms).filter(|terms| !terms.options.watch.is_empty());
        watching.map(|terms| Watched { name: terms.name.clone(), paths: terms.options.watch.clone() }).collect()
    }
}

impl LoopState {
    pub(crate) fn reached_limit(&self, now: Millis) -> Option<(Phase, ReasonCode, String)> {
        let limits = &self.terms.limits;
        if limits.max_failures.is_some_and(|max| self.failures >= max) {
            let message = format!("{} runs in a row failed. Resume it to go on.", self.failures);
            Some((Phase::Blocked, ReasonCode::MaxFailures, message))
        } else if limits.max_runs.is_some_and(|max| self.runs >= max) {
            Some((Phase::Completed, ReasonCode::MaxRuns, format!("Run {} was the last.", self.runs)))
        } else {
            self.overspent(now).map(|(code, message)| (Phase::Completed, code, message))
        }
    }

    /// The limits that also stop a run in the middle.
    fn overspent(&self, now: Millis) -> Option<(ReasonCode, String)> {
        let (limits, tokens) = (&self.terms.limits, self.usage.total());
        if let Some(max) = limits.max_tokens.filter(|max| tokens >= *max) {
            return Some((ReasonCode::MaxTokens, format!("{tokens} of {max} tokens are used.")));
        }
        let max = limits.max_runtime_s.filter(|max| self.runtime.elapsed(now) / 1000 >= *max)?;
        Some((ReasonCode::MaxRuntime, format!("It has been active for {}.", duration(max))))
    }
}

impl Step {
    /// The last lines of the loop table.
    pub(crate) fn advance_loops(&mut self) {
        if self.session.loops.all.is_empty() {
            return;
        }
        self.end_spent_loops();
        if self.session.loops_wait_on().is_some() {
            self.withdraw_run();
        } else if self.session.loops.offer.is_none() {
            // The one that ran longest ago goes first, so that loops take turns.
            let due = self.session.loops.active().filter(|state| state.due.is_some_and(|due| due <= self.now));
            if let Some(name) = due.min_by_key(|state| state.last_run).map(|state| state.terms.name.clone()) {
                self.record(Fact::LoopOffered { name, command: self.next_command_seq() });
            }
        }
        let told = self.session.outbox.iter().rev().find_map(|command| match &command.kind {
            CommandKind::Watch { loops } => Some(&loops[..]),
            _ => None,
        });
        let loops = self.session.watched();
        if loops != told.unwrap_or_default() {
            self.issue(CommandKind::Watch { loops });
        }
    }

    fn end_spent_loops(&mut self) {
        let running = self.session.running_loop().map(|state| state.id);
        let spent = self.session.loops.active().filter_map(|state| {
            let limit = if running == Some(state.id) {
                state.overspent(self.now).map(|(code, message)| (Phase::Completed, code, message))
            } else {
                state.reached_limit(self.now)
            };
            Some((state.terms.name.clone(), limit?))
        });
        for (name, (phase, code, message)) in spent.collect::<Vec<_>>() {
            self.stop_loop(Actor::System, &name, phase, code, message);
            self.interrupt_run(&name);
        }
    }

    pub(crate) fn withdraw_run(&mut self) {
        if let Some((command, _)) = self.session.loops.offer {
            self.record(Fact::Withdrawn { command });
        }
    }

    pub(crate) fn interrupt_run(&mut self, name: &str) {
        if self.session.running_loop().is_some_and(|state| state.terms.name == name) {
            self.interrupt_turn();
        }
    }

    pub(crate) fn stop_loop(&mut self, actor: Actor, name: &str, phase: Phase, code: ReasonCode, message: String) {
        let Some(state) = self.session.loops.by_name(name) else { return };
        let notify = state.terms.options.notify.clone().filter(|_| actor != Actor::User);
        if self.session.loops.offer.is_some_and(|(_, id)| id == state.id) {
            self.withdraw_run();
        }
        let word = if phase.is_open() { phase.as_str() } else { "ended" };
        let text = one_line(&format!("Loop {name} {word}. {message}"), MAX_NOTICE_BYTES);
        self.record_as(actor, Fact::LoopStopped { name: name.to_owned(), phase, reason: Reason { code, message } });
        self.issue(CommandKind::LoopNotice { name: name.to_owned(), text, phase, code, notify });
    }

    pub(crate) fn stop_every_loop(&mut self, code: ReasonCode, message: &str) {
        let open = self.session.loops.all.iter().filter(|state| state.phase.is_open());
        for name in open.map(|state| state.terms.name.clone()).collect::<Vec<_>>() {
            self.stop_loop(Actor::System, &name, Phase::Cleared, code, message.to_owned());
        }
    }

    pub(crate) fn run_timed_out(&mut self, seconds: u64) {
        if let Some(name) = self.session.running_loop().map(|state| state.terms.name.clone()) {
            let failure = Some(format!("The run took longer than {}, and was interrupted.", duration(seconds)));
            self.record(Fact::LoopRan { name, failure });
        }
    }

    pub(crate) fn run_ended(&mut self, id: u64, end: RunEnd) {
        let Some(state) = self.session.loops.by_id(id) else { return };
        let (name, is_active, due) = (state.terms.name.clone(), state.phase == Phase::Active, state.due);
        let stop = match end {
            RunEnd::Succeeded(report) => {
                self.record(Fact::LoopRan { name: name.clone(), failure: report.and_then(|run| run.failure.clone()) });
                report.and_then(|run| run.end).map(|end| match end {
                    LoopEnd::StopFile => (Phase::Completed, ReasonCode::StopFile, "Its stop file exists.".to_owned()),
                    LoopEnd::Until => {
                        (Phase::Completed, ReasonCode::Until, "The text it waited for appeared.".to_owned())
                    }
                })
            }
            RunEnd::Failed { error, retry_after_s } => {
                self.record(Fact::LoopRan { name: name.clone(), failure: Some(error.to_owned()) });
                if let Some(seconds) = retry_after_s {
                    let at = after(self.now, seconds).max(due.unwrap_or_default());
                    self.record(Fact::LoopDue { name: name.clone(), at });
                }
                let message = format!("Its run failed: {} (resume it to go on).", one_line(error, 400));
                retry_after_s.is_none().then_some((Phase::Blocked, ReasonCode::ExecutionFailed, message))
            }
            RunEnd::Interrupted(InterruptedBy::User) => Some((
                Phase::Paused,
                ReasonCode::Interrupted,
                "You interrupted its run. Resume it to go on.".to_owned(),
            )),
            RunEnd::Interrupted(_) => None,
        };
        if let Some((phase, code, message)) = stop.filter(|_| is_active) {
            self.stop_loop(Actor::System, &name, phase, code, message);
        }
    }
}
