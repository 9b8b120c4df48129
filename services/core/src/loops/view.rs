//! Loops as others read them.

use goalpost_schemas::internal::LoopAct;
use goalpost_schemas::{Command, CommandKind, Loop, LoopRun, Phase, Timestamp, WaitingOn};

use super::LoopState;
use crate::state::Session;

impl Session {
    /// Oldest first, with those that ended until their places are needed.
    pub fn loops(&self) -> Vec<Loop> {
        self.loops.all.iter().map(|state| self.show_loop(state)).collect()
    }

    pub fn has_open_loop(&self) -> bool {
        self.loops.all.iter().any(|state| state.phase.is_open())
    }

    /// The loop that `act` has just made or changed.
    pub fn loop_after(&self, act: &LoopAct) -> Option<Loop> {
        let state = match act {
            LoopAct::Set(_) => self.loops.all.last(),
            LoopAct::Pause { name } | LoopAct::Resume { name, .. } | LoopAct::Now { name } | LoopAct::Stop { name } => {
                self.loops.by_name(name)
            }
        };
        state.map(|state| self.show_loop(state))
    }

    pub(crate) fn run_on_offer(&self) -> Option<Command> {
        let (seq, id) = self.loops.offer?;
        let LoopState { terms, runs, last_failure, .. } = self.loops.by_id(id)?.clone();
        let (name, run, kind, text, options) = (terms.name, runs + 1, terms.kind, terms.text, terms.options);
        Some(Command {
            seq,
            kind: CommandKind::Run(Box::new(LoopRun { name, run, kind, text, options, last_failure })),
        })
    }

    /// Whether it tells of a pause or a block that has been lifted, and has no `notify` that is still owed.
    pub(crate) fn is_undone(&self, command: &CommandKind) -> bool {
        let CommandKind::LoopNotice { name, phase, notify: None, .. } = command else { return false };
        phase.is_open() && self.loops.active().any(|state| state.terms.name == *name)
    }

    fn show_loop(&self, state: &LoopState) -> Loop {
        let (terms, is_active) = (state.terms.clone(), state.phase == Phase::Active);
        let offered = self.loops.offer.map(|_| WaitingOn::Agent);
        Loop {
            name: terms.name,
            session: self.id.clone(),
            kind: terms.kind,
            interval_s: terms.interval_s,
            text: terms.text,
            options: terms.options,
            limits: terms.limits,
            phase: state.phase,
            reason: state.reason.clone(),
            waiting_on: is_active.then(|| self.loops_wait_on().or(offered).unwrap_or(WaitingOn::Timer)),
            running: self.running_loop().is_some_and(|running| running.id == state.id),
            due_at: state.due.filter(|_| is_active).map(Timestamp),
            runs: state.runs,
            failures: state.failures,
            last_run_at: state.last_run.map(|(_, at)| Timestamp(at)),
            last_failure: state.last_failure.clone(),
            usage: state.usage,
            created_at: Timestamp(state.created_at),
        }
    }
}
