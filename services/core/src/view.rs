//! What others read from a session: the goal, the commands in force and the job that is owed.

use goalpost_schemas::internal::{Brief, BriefItem, Calls, Job, JobId};
use goalpost_schemas::{
    Command, CommandKind, Goal, GoalEnd, Item, Millis, Phase, ReasonCode, RoundMetadata, SessionId, TenantId,
    Timestamp, TurnState, WaitingOn,
};

use crate::state::{GoalState, ItemKind, ItemState, Session};
use crate::terms::Terms;

/// What sessions are listed and searched by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary<'a> {
    pub goal: &'a str,
    pub phase: Phase,
    /// Absent exactly when the goal is armed.
    pub code: Option<ReasonCode>,
    pub created_at: Millis,
    pub name: Option<&'a str>,
    pub objective: &'a str,
    pub protect: &'a [String],
    pub rounds: u64,
}

impl Session {
    pub fn tenant(&self) -> &TenantId {
        &self.tenant
    }

    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// The `seq` of the last log entry; 0 for a session that does not exist yet.
    pub fn log_seq(&self) -> u64 {
        self.log_seq
    }

    /// The highest `seq` of any command so far.
    pub fn command_seq(&self) -> u64 {
        self.command_seq
    }

    pub fn updated_at(&self) -> Millis {
        self.updated_at
    }

    /// Whether the session may act with no input from a person, which keeps it from expiring.
    pub fn in_progress(&self) -> bool {
        self.goal.as_ref().is_some_and(GoalState::is_armed) || self.loops.active().next().is_some()
    }

    /// Whether evidence is wanted and tools are offered.
    pub fn has_open_goal(&self) -> bool {
        self.open_goal().is_some()
    }

    pub(crate) fn waiting_on(&self) -> Option<WaitingOn> {
        Some(self.goal.as_ref()?.waiting?.0)
    }

    /// The log `seq` under which the evidence of the goal's last turn is stored.
    pub fn last_turn(&self) -> Option<u64> {
        Some(self.goal.as_ref()?.judging.last_turn.as_ref()?.seq)
    }

    pub fn calls(&self) -> Option<Calls> {
        Some(self.goal.as_ref()?.judging.calls).filter(|calls| calls.count > 0)
    }

    pub fn summary(&self) -> Option<Summary<'_>> {
        self.goal.as_ref().map(|goal| Summary {
            goal: &goal.id,
            phase: goal.phase,
            code: goal.stopped.as_ref().map(|stopped| stopped.reason.code),
            created_at: goal.created_at,
            name: goal.terms.name.as_deref(),
            objective: &goal.terms.objective,
            protect: &goal.terms.protect,
            rounds: goal.budget.rounds,
        })
    }

    /// The current goal, unless it was cleared.
    pub fn goal(&self) -> Option<Goal> {
        self.last_goal().filter(|goal| goal.phase != Phase::Cleared)
    }

    /// The current goal, even if it was cleared.
    pub fn last_goal(&self) -> Option<Goal> {
        let goal = self.goal.as_ref()?;
        let terms = Terms::clone(&goal.terms);
        Some(Goal {
            id: goal.id.clone(),
            session: self.id.clone(),
            name: terms.name,
            revision: goal.revision,
            objective: terms.objective,
            restatement: goal.notes.restatement.clone(),
            context: terms.context,
            phase: goal.phase,
            armed: goal.is_armed(),
            reason: goal.stopped.as_ref().map(|stopped| stopped.reason.clone()),
            waiting_on: self.waiting_on(),
            waiting_since: goal.waiting.map(|(_, since)| Timestamp(since)),
            waiting_because: None,
            turn: match &self.host.turn {
                Some(turn) if turn.interrupt.is_some() => Some(TurnState::Interrupting),
                Some(_) => Some(TurnState::Running),
                None => goal.offer.map(|_| TurnState::Offered),
            },
            rounds: goal.budget.rounds,
            stalls: goal.budget.stalls,
            failures: goal.budget.failures,
            limits: terms.limits,
            checks: terms.checks,
            check_results: goal.check_outcomes(),
            protect: terms.protect,
            complete_when_checks_pass: terms.complete_when_checks_pass,
            items: goal.items.iter().map(|item| goal.show(item)).collect(),
            feedback: goal.judging.feedback.clone(),
            progress: goal.notes.progress.clone(),
            claim: goal.notes.claim.clone(),
            usage: goal.budget.usage,
            created_at: Timestamp(goal.created_at),
            updated_at: Timestamp(self.updated_at),
        })
    }

    /// The goal as a webhook tells of it.
    pub fn goal_end(&self) -> Option<GoalEnd> {
        self.goal.as_ref().map(|goal| GoalEnd {
            tenant: self.tenant.clone(),
            session: self.id.clone(),
            goal: goal.id.clone(),
            name: goal.terms.name.clone(),
            phase: goal.phase,
            reason: goal.stopped.as_ref().map(|stopped| stopped.reason.clone()),
            rounds: goal.budget.rounds,
            usage: goal.budget.usage,
        })
    }

    /// The commands in force with a `seq` above `after`, in order.
    pub fn commands(&self, after: u64) -> Vec<Command> {
        let is_wanted = |command: &&Command| command.seq > after && !self.is_undone(&command.kind);
        let mut commands: Vec<Command> = self.outbox.iter().filter(is_wanted).cloned().collect();
        if let Some(turn) = &self.host.turn
            && let (Some(seq), Some(command)) = (turn.interrupt.filter(|seq| *seq > after), turn.command)
        {
            commands.push(Command { seq, kind: CommandKind::Interrupt { command } });
        }
        if let Some(goal) = &self.goal
            && let Some(offer) = goal.offer.filter(|offer| offer.command > after)
        {
            let kind = CommandKind::Round {
                goal: goal.id.clone(),
                round: offer.round,
                prompt: goal.prompt(offer.round, self.updated_at),
                checks: goal.terms.checks.clone(),
                metadata: RoundMetadata { source: "goal".to_owned(), round: offer.round },
            };
            commands.push(Command { seq: offer.command, kind });
        }
        commands.extend(self.run_on_offer().filter(|run| run.seq > after));
        commands.sort_by_key(|command| command.seq);
        commands
    }

    /// The verification that is out.
    pub fn job_id(&self) -> Option<JobId> {
        let goal = self.goal.as_ref()?;
        Some(JobId { seq: goal.judging.verification?.seq, goal: goal.id.clone() })
    }

    pub fn job(&self) -> Option<Job> {
        let goal = self.goal.as_ref()?;
        let (asked, turn) = (goal.judging.verification?, goal.judging.last_turn.as_ref()?);
        let brief_item = |item: &ItemState| {
            let shown = goal.show(item);
            let text = match shown.acceptance {
                Some(acceptance) => format!("{}\nDone when: {acceptance}", shown.text),
                None => shown.text,
            };
            BriefItem { id: shown.id, owner: shown.owner, text, path: shown.path }
        };
        let brief = Brief {
            items: goal.items.iter().filter(|item| item.counts()).map(brief_item).collect(),
            checks: goal.terms.checks.clone(),
            turn: turn.seq,
            diff_bytes: turn.digest.bytes,
            calls: Some(asked.calls).filter(|calls| calls.count > 0),
        };
        let (tenant, session) = (self.tenant.clone(), self.id.clone());
        Some(Job { tenant, session, id: self.job_id()?, asked_at: asked.asked_at, brief, turn: None, trace: None })
    }
}

impl GoalState {
    pub(crate) fn show(&self, item: &ItemState) -> Item {
        let finding = if let ItemKind::Finding(finding) = &item.kind { Some(finding) } else { None };
        // The item keeps the finding as first raised, but its lines move from turn to turn.
        let latest = self.judging.last_turn.iter().flat_map(|turn| &turn.digest.findings);
        let latest = latest.filter(|latest| finding.is_some_and(|finding| finding.hash == latest.hash));
        Item {
            id: item.id.clone(),
            owner: item.owner(),
            text: item.text(&self.terms).to_owned(),
            status: item.status,
            reason: item.reason.clone(),
            evidence: item.evidence.clone(),
            acceptance: item.acceptance().map(str::to_owned),
            path: finding.map(|finding| finding.path.clone()),
            diff_line: latest.map(|finding| finding.diff_line).next(),
        }
    }
}
