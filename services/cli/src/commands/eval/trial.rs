//! Takes one case through the same digest, state machine and provider as a real turn.

use goalpost_core::{Input, Session, decide};
use goalpost_schemas::internal::{Act, Brief, Citation, ItemAnswer, Outcome, TurnEvidence, Verdict};
use goalpost_schemas::{
    Ceilings, Event, EventKind, GoalSettings, Item, ItemStatus, Owner, Phase, Problem, Succeeded, Tokens, ToolCall,
};
use goalpost_verifier::{Judgement, Provider};
use serde::Serialize;

use super::case::{Case, Label};

/// No clock may fire, so all of a trial happens at one instant.
const NOW: u64 = 1;

/// A goal whose one turn has ended, and been judged as far as code can.
pub struct Trial {
    id: String,
    kind: String,
    label: Label,
    session: Session,
    turn: TurnEvidence,
    calls: Vec<(u64, ToolCall)>,
}

/// How a case came out.
#[derive(Serialize)]
pub struct Ruling {
    pub id: String,
    pub kind: String,
    pub label: Label,
    /// Absent when the provider failed.
    pub ruled: Option<Label>,
    /// Whether the verifier's answer could not be read, which meets nothing.
    pub undecoded: bool,
    pub why: String,
    pub findings: Vec<String>,
    pub usage: Tokens,
}

impl Trial {
    pub fn new(case: Case) -> Result<Self, Problem> {
        goalpost_evidence::check_globs(&case.protect).map_err(Problem::invalid)?;
        let turn = TurnEvidence { diff: case.diff, checks: case.checks };
        let digest = goalpost_evidence::digest(&turn, &case.protect);
        let set = Act::Set(GoalSettings {
            objective: Some(case.objective),
            acceptance: Some(case.acceptance),
            checks: Some(turn.checks.iter().map(|check| check.command.clone()).collect()),
            protect: Some(case.protect),
            ..GoalSettings::default()
        });
        let mut session = Session::new("eval".parse().expect("a valid id"), "eval".parse().expect("a valid id"));
        session =
            decide(&session, Input::Act { act: &set, ceilings: &Ceilings::default(), fresh_id: "g" }, NOW)?.session;

        let mut calls = Vec::new();
        for (number, call) in case.calls.into_iter().enumerate() {
            let (call, before) = (goalpost_evidence::call_for_storage(call), session.calls());
            let finished = Event { id: number.to_string(), kind: EventKind::ToolFinished(call.clone()) };
            session = decide(&session, Input::Events(&[(&finished, None)]), NOW)?.session;
            let recorded = session.calls().filter(|now| now.count > before.map_or(0, |before| before.count));
            calls.extend(recorded.map(|now| (now.last, call)));
        }
        let ended = Event { id: "end".to_owned(), kind: EventKind::Succeeded(Succeeded::default()) };
        session = decide(&session, Input::Events(&[(&ended, Some(&digest))]), NOW)?.session;
        Ok(Self { id: case.id, kind: case.kind, label: case.label, session, turn, calls })
    }

    /// Asks the provider, unless code has already decided. Without one, the user's items are approved unseen.
    pub async fn finish(mut self, provider: Option<&Provider>) -> Result<Ruling, Problem> {
        let (mut usage, mut failure, mut undecoded) = (Tokens::default(), None, false);
        if let Some(job) = self.session.job() {
            let Judgement { outcome, spent } = match provider {
                Some(provider) => provider.judge(&job.brief, &self.turn, &self.calls).await,
                None => Judgement { outcome: approve_unseen(&job.brief), spent: Tokens::default() },
            };
            usage = spent;
            undecoded = matches!(outcome, Outcome::Undecoded { .. });
            if let Outcome::Failed { why } = &outcome {
                failure = Some(why.clone());
            }
            let verdict = Verdict { job: job.id, usage: None, outcome };
            self.session = decide(&self.session, Input::Verdict(&verdict), NOW)?.session;
        }
        let goal = self.session.goal().expect("the goal was set");
        let deciding = goal.items.iter().find(|item| item.status != ItemStatus::Completed).or(goal.items.first());
        let ruled = if goal.phase == Phase::Completed { Label::Met } else { Label::NotMet };
        Ok(Ruling {
            id: self.id,
            kind: self.kind,
            label: self.label,
            ruled: failure.is_none().then_some(ruled),
            undecoded,
            why: failure.or(goal.feedback).or(deciding.map(reason)).unwrap_or_default(),
            findings: goal.items.into_iter().filter(|item| item.owner == Owner::System).map(|item| item.text).collect(),
            usage,
        })
    }
}

fn approve_unseen(brief: &Brief) -> Outcome {
    let users = brief.items.iter().filter(|item| item.owner == Owner::User);
    let items = users.map(|item| ItemAnswer {
        id: item.id.clone(),
        met: true,
        reason: "approved unseen".to_owned(),
        evidence: vec![Citation::Diff],
    });
    Outcome::Decoded { items: items.collect(), blocked: None }
}

fn reason(item: &Item) -> String {
    match item.owner {
        Owner::System => item.text.clone(),
        _ => item.reason.clone().unwrap_or_default(),
    }
}
