//! Judging a turn. Code goes first, and the verifier is asked only what code cannot settle.

use goalpost_schemas::internal::{TurnDigest, protect_hash};
use goalpost_schemas::text::one_line;
use goalpost_schemas::{Actor, Hash, ItemStatus, Owner, Phase, ReasonCode};

use crate::fact::{Fact, ItemVerdict};
use crate::state::{GoalState, ItemKind, ItemState};
use crate::step::Step;

/// Judged turns in a row with only findings in the way, after which a person must decide.
const TURNS_BEFORE_APPROVAL: u64 = 2;
const MAX_FEEDBACK_BYTES: usize = 1500;

/// How a turn was found.
pub(crate) enum Ruling {
    /// Incomplete, whatever the items say.
    Rejected(String),
    /// The last decoded verdict stands.
    Unchanged,
    ChecksPassed,
    Verdict(Vec<ItemVerdict>),
}

impl Step {
    pub(crate) fn judge(&mut self) {
        self.update_findings();
        let Some((goal, turn)) = self.session.goal.as_ref().and_then(|goal| Some((goal, goal.unjudged_turn()?))) else {
            return;
        };
        let fingerprint = goal.fingerprint(&turn.digest);
        if let Some(why) = goal.failed_checks().or_else(|| goal.touched_protected(&turn.digest)) {
            self.rule(Ruling::Rejected(why));
        } else if goal.checks_suffice(&turn.digest) {
            self.rule(Ruling::ChecksPassed);
            self.stop(Actor::System, Phase::Completed, ReasonCode::ChecksPassed, "Every check passed.".to_owned());
        } else if goal.judging.last_verdict.is_some_and(|seen| seen.fingerprint == fingerprint) {
            self.rule(Ruling::Unchanged);
            self.ask_for_approval_if_due();
        } else {
            self.record(Fact::Asked { fingerprint });
        }
    }

    fn update_findings(&mut self) {
        let Some(goal) = &self.session.goal else { return };
        let found = goal.unjudged_turn().map_or(&[][..], |turn| &turn.digest.findings);
        let hash =
            |item: &ItemState| if let ItemKind::Finding(finding) = &item.kind { Some(finding.hash) } else { None };
        let gone = (goal.items_of(Owner::System))
            .filter(|item| !found.iter().any(|finding| hash(item) == Some(finding.hash)))
            .map(|item| Fact::FindingGone { id: item.id.clone() });
        let raised = (found.iter())
            .filter(|finding| !goal.items.iter().any(|item| hash(item) == Some(finding.hash)))
            .zip(goal.judging.findings_made + 1..)
            .map(|(finding, number)| Fact::FindingRaised { id: format!("f{number}"), finding: finding.clone() });
        let facts: Vec<Fact> = gone.chain(raised).collect();
        facts.into_iter().for_each(|fact| self.record(fact));
    }

    /// Records the ruling on the unjudged turn, with what it means for stalls and approval.
    pub(crate) fn rule(&mut self, ruling: Ruling) {
        let Some((goal, turn)) = self.session.goal.as_ref().and_then(|goal| Some((goal, goal.unjudged_turn()?))) else {
            return;
        };
        let is_met = |item: &ItemState| match &ruling {
            Ruling::Verdict(items) => items.iter().any(|verdict| verdict.id == item.id && verdict.met),
            _ => item.status == ItemStatus::Completed,
        };
        let progressed =
            turn.digest.diff != goal.judging.last_diff || goal.items.iter().any(|item| item.is_open() && is_met(item));
        let stalls = if progressed { 0 } else { goal.budget.stalls + u64::from(turn.may_stall) };
        let mut unmet = goal.items.iter().filter(|item| item.counts() && !is_met(item)).peekable();
        let findings_alone = matches!(ruling, Ruling::Verdict(_) | Ruling::Unchanged)
            && unmet.peek().is_some()
            && unmet.all(|item| item.owner() == Owner::System);
        let (actor, items, feedback) = match ruling {
            Ruling::Rejected(why) => (Actor::System, None, Some(one_line(&why, MAX_FEEDBACK_BYTES))),
            Ruling::Unchanged => {
                let why = "The files, checks and tool calls are as they were at the last verdict, so it stands.";
                (Actor::System, None, Some(why.to_owned()))
            }
            Ruling::ChecksPassed => (Actor::System, None, None),
            Ruling::Verdict(items) => (Actor::Verifier, Some(items), None),
        };
        self.record_as(actor, Fact::Judged { items, feedback, stalls, findings_alone });
    }

    pub(crate) fn ask_for_approval_if_due(&mut self) {
        let goal = self.session.active_goal().filter(|goal| goal.judging.findings_alone >= TURNS_BEFORE_APPROVAL);
        let Some(goal) = goal else { return };
        let ids: Vec<&str> = goal.items_of(Owner::System).filter(|item| item.is_open()).map(|item| &*item.id).collect();
        let message = format!(
            "All else is met, but the agent changed how its work is tested ({}). Accept each finding that you agree \
             with, or resume to have the agent undo it.",
            ids.join(", ")
        );
        self.block(ReasonCode::NeedsApproval, message);
    }
}

impl GoalState {
    fn failed_checks(&self) -> Option<String> {
        let failed = self.check_outcomes().into_iter().filter(|check| check.exit_code != Some(0)).map(|check| {
            let command = one_line(&check.command, 200);
            match check.exit_code {
                Some(code) => format!("The check `{command}` failed with exit code {code}."),
                None => format!("The check `{command}` has no result in that turn: it did not run, or was killed."),
            }
        });
        Some(failed.collect::<Vec<_>>().join(" ")).filter(|why| !why.is_empty())
    }

    fn touched_protected(&self, digest: &TurnDigest) -> Option<String> {
        if self.terms.protect.is_empty() || digest.diff.is_none() {
            None
        } else if digest.protect != protect_hash(&self.terms.protect) {
            Some("The protected paths changed after that turn ended. Put back any that you touched.".to_owned())
        } else {
            let why =
                || format!("These protected paths must be put back as they were: {}", digest.protected.join(", "));
            (!digest.protected.is_empty()).then(why)
        }
    }

    fn checks_suffice(&self, digest: &TurnDigest) -> bool {
        self.terms.complete_when_checks_pass
            && digest.diff.is_some()
            && self.terms.acceptance.is_empty()
            && !self.items_of(Owner::System).any(ItemState::counts)
    }

    /// Stands for all that the verifier would be shown, given that every check passed.
    fn fingerprint(&self, digest: &TurnDigest) -> Hash {
        let (diff, calls) = (digest.diff.unwrap_or_default().0, self.judging.calls.count.to_le_bytes());
        let items = self.items.iter().filter(|item| item.counts());
        let items = items.flat_map(|item| [&item.id, item.text(&self.terms), item.acceptance().unwrap_or_default()]);
        let texts = self.terms.checks.iter().map(String::as_str).chain(items).map(str::as_bytes);
        Hash::of([&diff[..], &calls[..]].into_iter().chain(texts))
    }
}
