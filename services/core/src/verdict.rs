//! The rules that the verifier's answer must pass before it meets anything.

use goalpost_schemas::internal::{Citation, ItemAnswer, Outcome, Verdict};
use goalpost_schemas::text::one_line;
use goalpost_schemas::{Actor, Phase, ReasonCode, Source};

use crate::fact::{Fact, ItemVerdict};
use crate::judge::Ruling;
use crate::state::{GoalState, ItemState, Verification};
use crate::step::Step;

const MAX_REASON_BYTES: usize = 1000;
const MAX_CITATIONS: usize = 8;

impl Step {
    pub(crate) fn take_verdict(&mut self, verdict: &Verdict) {
        let outside_goal = self.session.goal.as_ref().is_none_or(|goal| goal.id != verdict.job.goal);
        if let Some(usage) = verdict.usage.clone() {
            self.record_as(
                Actor::Verifier,
                Fact::Spent { source: Source::Verifier, usage, outside_goal, for_loop: false },
            );
        }
        let Some(goal) = self.session.goal.as_ref().filter(|_| !outside_goal) else { return };
        let Some(asked) = goal.judging.verification.filter(|asked| asked.seq == verdict.job.seq) else { return };
        match &verdict.outcome {
            Outcome::Decoded { items, blocked } => {
                let counted = goal.items.iter().filter(|item| item.counts());
                self.conclude(counted.map(|item| goal.weigh(item, items, &asked)).collect(), blocked.as_deref());
            }
            Outcome::Undecoded { why } => {
                self.rule(Ruling::Rejected(format!("The verifier gave no usable answer: {why}")));
            }
            Outcome::Failed { why } => {
                let why = one_line(why, MAX_REASON_BYTES);
                let advice = "When that is put right, resume the goal, and the same turn is judged.";
                let message = format!("The verifier failed: {}. {advice}", why.trim_end_matches('.'));
                self.disarm(ReasonCode::VerifierFailed, message);
            }
            Outcome::Spent => {}
        }
    }

    fn conclude(&mut self, items: Vec<ItemVerdict>, blocked: Option<&str>) {
        let all_met = items.iter().all(|item| item.met);
        self.rule(Ruling::Verdict(items));
        if all_met {
            let message = "The verifier found every item met.".to_owned();
            self.stop(Actor::Verifier, Phase::Completed, ReasonCode::Verified, message);
        } else if let Some(why) = blocked.map(|why| one_line(why, MAX_REASON_BYTES)).filter(|why| !why.is_empty()) {
            let message = format!("The verifier says that it needs a person: {why} (resume when that is settled).");
            self.stop(Actor::Verifier, Phase::Blocked, ReasonCode::Verifier, message);
        } else {
            self.ask_for_approval_if_due();
        }
    }
}

impl GoalState {
    fn weigh(&self, item: &ItemState, answers: &[ItemAnswer], asked: &Verification) -> ItemVerdict {
        let answers = || answers.iter().filter(|answer| answer.id == item.id);
        let diff = self.judging.last_turn.as_ref().and_then(|turn| turn.digest.diff);
        let exists = |citation: &&Citation| match citation {
            Citation::Diff => diff.is_some(),
            Citation::Check(number) => (1..=self.terms.checks.len() as u64).contains(number),
            Citation::Call { seq, .. } => {
                let calls = asked.calls;
                calls.count > 0 && (calls.first.max(calls.last_change)..=calls.last).contains(seq)
            }
        };
        let cited = || answers().flat_map(|answer| &answer.evidence).filter(exists);
        let rejected_before = self.judging.last_verdict.filter(|seen| item.found_unmet && seen.diff == diff);
        let is_second_roll = rejected_before.is_some_and(|seen| {
            !cited().any(|cited| matches!(cited, Citation::Call { seq, .. } if *seq > seen.last_call))
        });

        let (met, reason) = match answers().find(|answer| !answer.met).or(answers().next()) {
            None => (false, "The verifier did not answer for this item."),
            Some(answer) if !answer.met => (false, answer.reason.as_str()),
            Some(_) if is_second_roll => (false, item.reason.as_deref().unwrap_or_default()),
            Some(_) if cited().next().is_none() => {
                (false, "Nothing shows it: no change to the files, no check and no tool call since the last change.")
            }
            Some(answer) => (true, answer.reason.as_str()),
        };
        let label = |citation: &Citation| match citation {
            Citation::Diff => "diff".to_owned(),
            Citation::Check(number) => format!("check:{number}"),
            Citation::Call { id, .. } => format!("call:{id}"),
        };
        let evidence = cited().take(MAX_CITATIONS).map(label).collect();
        ItemVerdict { id: item.id.clone(), met, reason: one_line(reason, MAX_REASON_BYTES), evidence }
    }
}
