//! A round's prompt. It stands alone, so that compaction cannot lose the goal.
//!
//! The user's own text goes in whole. Every other part has a share of the room, which keeps the rest under 20,000 bytes.

use std::fmt::Write;

use goalpost_schemas::internal::Act;
use goalpost_schemas::text::{clip, one_line};
use goalpost_schemas::{Ceilings, CommandKind, GoalSettings, Millis, Owner, Problem};

use crate::next::duration;
use crate::state::{GoalState, ItemState, Session};
use crate::{Input, decide};

const ROOM_FOR_ITEMS: usize = 4000;
const ROOM_FOR_FINDINGS: usize = 2500;
const ROOM_FOR_OUTPUT: usize = 6500;
const ROOM_FOR_NOTE: usize = 350;
const NOTES_SHOWN: usize = 5;

const RULES: &str = "\n## Rules\n\
- An independent verifier judges the files, the tool results and the checks. What you say does not count, so an answer \
belongs in a file.\n\
- Do not weaken, skip or delete tests, or change how they run, unless the goal asks for it.\n\
- Do nothing destructive (force pushes, production data) unless the goal asks for it.\n\
- End your turn when the work is done. If only a person can move it on, say so with goal_blocked.\n";

/// The prompt of round 1 of a goal with these settings, or why they are refused.
pub fn first_prompt(settings: GoalSettings) -> Result<String, Problem> {
    let session = Session::new("local".parse().expect("a valid id"), "preview".parse().expect("a valid id"));
    let input = Input::Act { act: &Act::Set(settings), ceilings: &Ceilings::default(), fresh_id: "preview" };
    let commands = decide(&session, input, 0)?.session.commands(0).into_iter();
    let prompt = |kind| if let CommandKind::Round { prompt, .. } = kind { Some(prompt) } else { None };
    Ok(commands.filter_map(|command| prompt(command.kind)).collect())
}

impl GoalState {
    pub(crate) fn prompt(&self, round: u64, now: Millis) -> String {
        let mut out = String::with_capacity(1024 + self.terms.objective.len());
        self.write_prompt(&mut out, round, now).expect("a string takes any text");
        out
    }

    fn write_prompt(&self, out: &mut String, round: u64, now: Millis) -> std::fmt::Result {
        let terms = &self.terms;
        writeln!(out, "Work towards this goal. This is round {round} of at most {}.", terms.limits.max_rounds)?;
        writeln!(out, "\n## Objective\n{}", terms.objective)?;
        let criteria = terms.acceptance.iter().zip(1..).map(|(text, number)| format!("a{number}: {text}"));
        list(out, "Acceptance criteria", criteria)?;
        list(out, "Checks that must pass after your turn", terms.checks.iter())?;
        list(out, "Paths that you must not change", terms.protect.iter())?;
        if let Some(context) = &terms.context {
            writeln!(out, "\n## Context\n{context}")?;
        }
        if let Some(feedback) = &self.judging.feedback {
            writeln!(out, "\n## Why the last turn was not enough\n{feedback}")?;
        }
        self.write_failing_checks(out)?;
        let open = self.items.iter().filter(|item| item.is_open());
        let (findings, items): (Vec<_>, Vec<_>) = open.partition(|item| item.owner() == Owner::System);
        let items: Vec<_> =
            items.into_iter().filter(|item| item.reason.is_some() || item.owner() == Owner::Agent).collect();
        list(out, "Still open", self.describe(&items, ROOM_FOR_ITEMS))?;
        let heading = "Changes to tests or checks: undo each, unless the goal asks for it";
        list(out, heading, self.describe(&findings, ROOM_FOR_FINDINGS))?;
        let notes = self.notes.progress.iter().rev().take(NOTES_SHOWN).rev().map(|note| {
            let next = note.next.as_ref().map(|next| format!(" (next: {})", one_line(next, ROOM_FOR_NOTE / 2)));
            one_line(&note.summary, ROOM_FOR_NOTE) + &next.unwrap_or_default()
        });
        list(out, "Your latest progress notes", notes)?;
        out.push_str(RULES);
        self.write_budget(out, round, now)
    }

    fn write_failing_checks(&self, out: &mut String) -> std::fmt::Result {
        let mut failing = self.check_outcomes();
        failing.retain(|check| check.exit_code != Some(0) && !check.excerpt.is_empty());
        for check in &failing {
            let share = ROOM_FOR_OUTPUT / failing.len();
            let command = one_line(&check.command, share / 8);
            // Output could hold a run of backticks of any length, but it cannot end a fence that it is not allowed.
            let output = check.excerpt.replace("```", "'''");
            let output = clip(output.trim_end(), share - command.len() - 30);
            writeln!(out, "\n## Output of: {command}\n```\n{output}\n```")?;
        }
        Ok(())
    }

    /// One line for each item, all within `room`.
    fn describe(&self, items: &[&ItemState], room: usize) -> impl Iterator<Item = String> {
        let share = room / items.len().max(1);
        items.iter().map(move |item| {
            let text = if item.owner() == Owner::User { "" } else { item.text(&self.terms) };
            let acceptance = item.acceptance().map(|acceptance| format!("Done when: {acceptance}"));
            let reason = item.reason.as_ref().map(|reason| format!("The verifier says: {reason}"));
            let parts =
                [&item.id, ":", " ", text, " ", &acceptance.unwrap_or_default(), " ", &reason.unwrap_or_default()];
            one_line(&parts.concat(), share.saturating_sub(6).max(item.id.len()))
        })
    }

    fn write_budget(&self, out: &mut String, round: u64, now: Millis) -> std::fmt::Result {
        let (limits, budget) = (&self.terms.limits, &self.budget);
        write!(out, "\nBudget left: this round and {} more", limits.max_rounds.saturating_sub(round))?;
        if let Some(max) = limits.max_tokens {
            write!(out, "; {} tokens", max.saturating_sub(budget.usage.tokens()))?;
        }
        if let Some(max) = limits.max_cost_usd {
            write!(out, "; ${:.2}", (max - budget.usage.cost_usd()).max(0.0))?;
        }
        if let Some(max) = limits.max_runtime_s {
            write!(out, "; {}", duration(max.saturating_sub(budget.runtime.elapsed(now) / 1000)))?;
        }
        writeln!(out, ".")
    }
}

fn list(out: &mut String, heading: &str, lines: impl Iterator<Item = impl AsRef<str>>) -> std::fmt::Result {
    for (index, line) in lines.enumerate() {
        if index == 0 {
            writeln!(out, "\n## {heading}")?;
        }
        writeln!(out, "- {}", line.as_ref())?;
    }
    Ok(())
}
