//! What a person may do to a goal.

use goalpost_schemas::internal::Act;
use goalpost_schemas::{
    Actor, Ceilings, CommandKind, GoalSettings, ItemStatus, Owner, Phase, Problem, ReasonCode, Resume,
};

use crate::ceilings::Used;
use crate::fact::Fact;
use crate::state::Budget;
use crate::step::Step;
use crate::terms::{Terms, changed_limits, optional, required};

pub(crate) const MAX_NOTE_BYTES: usize = 4000;

impl Step {
    pub(crate) fn act(&mut self, act: &Act, ceilings: &Ceilings, fresh_id: &str) -> Result<(), Problem> {
        self.check_revision(act)?;
        match act {
            Act::Set(settings) => self.set(Terms::default().changed(settings, ceilings)?, fresh_id),
            Act::Edit(settings) => self.edit(settings, ceilings)?,
            Act::Clear(_) => {
                self.goal_in(Phase::ALL, "clear")?;
                self.stop_by_hand(Phase::Cleared, "You cleared it.".to_owned());
            }
            Act::Pause(pause) => {
                self.goal_in(&[Phase::Active], "pause")?;
                self.stop_by_hand(Phase::Paused, "You paused it. Resume it to go on.".to_owned());
                if pause.interrupt {
                    self.interrupt_round();
                }
            }
            Act::Resume(resume) => self.resume(resume, ceilings)?,
            Act::Done(done) => {
                optional("summary", &done.summary, MAX_NOTE_BYTES)?;
                self.goal_in(Phase::OPEN, "mark it done")?;
                let summary = done.summary.as_ref().map_or(".".to_owned(), |summary| format!(": {summary}"));
                self.stop_by_hand(Phase::Completed, format!("You marked it done{summary}"));
            }
            Act::Block(block) => {
                required("reason", &block.reason, MAX_NOTE_BYTES)?;
                self.goal_in(Phase::OPEN, "block")?;
                self.stop_by_hand(Phase::Blocked, format!("You blocked it: {} (resume it to go on).", block.reason));
            }
            Act::Accept { finding, .. } => self.accept(finding)?,
        }
        Ok(())
    }

    fn check_revision(&self, act: &Act) -> Result<(), Problem> {
        let expected = match act {
            Act::Set(settings) | Act::Edit(settings) => settings.revision,
            Act::Clear(at) => at.revision,
            Act::Pause(pause) => pause.revision,
            Act::Resume(resume) => resume.revision,
            Act::Done(done) => done.revision,
            Act::Block(block) => block.revision,
            Act::Accept { revision, .. } => *revision,
        };
        let current = match self.goal_in(Phase::ALL, "") {
            Ok(goal) => goal.revision,
            Err(_) if matches!(act, Act::Set(_)) => 0,
            Err(no_goal) => return Err(no_goal),
        };
        match expected.filter(|expected| *expected != current) {
            Some(stale) => {
                let detail = format!("the goal is at revision {current}, not {stale}; read it again");
                Err(Problem::new(409, "stale_revision", detail))
            }
            None => Ok(()),
        }
    }

    fn stop_by_hand(&mut self, phase: Phase, message: String) {
        self.stop(Actor::User, phase, ReasonCode::User, message);
    }

    fn set(&mut self, terms: Terms, id: &str) {
        self.call_off();
        let attach = CommandKind::Attach { goal: id.to_owned(), checks: terms.checks.clone() };
        self.record_as(Actor::User, Fact::GoalSet { goal: id.to_owned(), settings: Box::new(terms) });
        self.issue(attach);
    }

    fn edit(&mut self, settings: &GoalSettings, ceilings: &Ceilings) -> Result<(), Problem> {
        let goal = self.goal_in(Phase::OPEN, "edit")?;
        let terms = goal.terms.changed(settings, ceilings)?;
        if terms == *goal.terms {
            return Ok(());
        }
        let attach = (terms.checks != goal.terms.checks)
            .then(|| CommandKind::Attach { goal: goal.id.clone(), checks: terms.checks.clone() });
        self.call_off();
        self.record_as(Actor::User, Fact::Edited { settings: Box::new(terms) });
        attach.into_iter().for_each(|attach| self.issue(attach));
        Ok(())
    }

    fn resume(&mut self, resume: &Resume, ceilings: &Ceilings) -> Result<(), Problem> {
        let goal = self.goal_in(Phase::OPEN, "resume")?;
        let Some(stopped) = &goal.stopped else {
            return Err(Problem::new(409, "wrong_phase", "cannot resume: the goal is already running"));
        };
        let limits = changed_limits(&goal.terms.limits, resume.limits.as_ref(), ceilings)?;
        let limits = (limits != goal.terms.limits).then(|| Box::new(limits));
        let forgets_host =
            stopped.reason.code == ReasonCode::HostSilent && self.session.host.last_event_seq < stopped.seq;
        self.record_as(Actor::User, Fact::Resumed { limits, forgets_host });

        let goal = self.goal_in(Phase::OPEN, "resume")?;
        let may_yet_complete = self.session.host.turn.is_some() || goal.unjudged_turn().is_some();
        let Some((_, advice)) = goal.reached_limit(self.now).filter(|_| !may_yet_complete) else { return Ok(()) };
        let Budget { spent, usage, runtime, .. } = &goal.budget;
        let (cost_usd, runtime_s) = (Some(usage.cost_usd()), runtime.elapsed(self.now) / 1000);
        Err(Used { rounds: Some(*spent), tokens: usage.tokens(), cost_usd, runtime_s }.refuse_resume(&advice, ceilings))
    }

    fn accept(&mut self, id: &str) -> Result<(), Problem> {
        let goal = self.goal_in(Phase::OPEN, "accept a finding")?;
        let Some(finding) = goal.items_of(Owner::System).find(|finding| finding.id == id) else {
            return Err(Problem::new(404, "no_such_finding", format!("the goal has no finding `{id}`")));
        };
        if finding.status == ItemStatus::Accepted {
            return Ok(());
        }
        let frees_goal = goal.stopped_with(ReasonCode::NeedsApproval)
            && goal.items_of(Owner::System).all(|finding| finding.id == id || !finding.is_open());
        self.call_off();
        self.record_as(Actor::User, Fact::FindingAccepted { id: id.to_owned() });
        if frees_goal {
            self.record_as(Actor::User, Fact::Resumed { limits: None, forgets_host: false });
            self.record(Fact::TurnReopened);
        }
        Ok(())
    }
}
