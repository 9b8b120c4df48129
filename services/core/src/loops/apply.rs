//! The fold from facts to loops.

use goalpost_schemas::{LoopKind, Millis, Phase};

use super::{LoopState, LoopTerms, Loops};
use crate::fact::Fact;

impl Loops {
    /// `running` is the id of the loop whose run is going on.
    pub(crate) fn apply(&mut self, fact: &Fact, seq: u64, at: Millis, running: Option<u64>) {
        match fact {
            Fact::HostReady { loop_kinds } => self.host_kinds = Some(loop_kinds.clone()),
            Fact::LoopSet { settings, evicts } => {
                self.all.retain(|old| old.terms.name != settings.name && Some(&old.terms.name) != evicts.as_ref());
                self.all.push(LoopState::new(seq, settings, at));
            }
            Fact::LoopOffered { name, command } => self.offer = self.by_name(name).map(|state| (*command, state.id)),
            Fact::Withdrawn { command } | Fact::Started { command: Some(command), .. } => {
                self.offer.take_if(|(offered, _)| offered == command);
            }
            _ => {}
        }
        for state in &mut self.all {
            let is_running = running == Some(state.id);
            state.apply(fact, seq, at, is_running);
        }
    }
}

impl LoopState {
    fn new(id: u64, terms: &LoopTerms, at: Millis) -> Self {
        let mut state = Self {
            id,
            created_at: at,
            terms: terms.clone(),
            phase: Phase::Active,
            reason: None,
            due: terms.due_after(at).map(|due| if terms.kind == LoopKind::Prompt { at } else { due }),
            runs: 0,
            failures: 0,
            last_run: None,
            last_failure: None,
            usage: Default::default(),
            runtime: Default::default(),
        };
        state.runtime.set_running(true, at);
        state
    }

    fn apply(&mut self, fact: &Fact, seq: u64, at: Millis, is_running: bool) {
        let own = &self.terms.name;
        match fact {
            Fact::LoopStopped { name, phase, reason } if name == own => {
                (self.phase, self.reason) = (*phase, Some(reason.clone()));
            }
            Fact::LoopResumed { name, limits } if name == own => {
                (self.phase, self.reason, self.failures) = (Phase::Active, None, 0);
                self.terms.limits = limits.clone();
            }
            Fact::LoopDue { name, at: due } if name == own => self.due = Some(*due),
            // The next run is counted from this start, so all that were missed have become one.
            Fact::Started { loop_name: Some(name), .. } if name == own => {
                self.runs += 1;
                (self.last_run, self.due) = (Some((seq, at)), self.terms.due_after(at));
            }
            Fact::LoopRan { name, failure } if name == own => {
                self.failures = if failure.is_some() { self.failures + 1 } else { 0 };
                self.last_failure.clone_from(failure);
            }
            Fact::Spent { usage, for_loop: true, .. } if is_running => self.usage.add(usage),
            Fact::Downtime { ms } => self.runtime.skip(*ms),
            _ => {}
        }
        self.runtime.set_running(self.phase == Phase::Active, at);
    }
}
