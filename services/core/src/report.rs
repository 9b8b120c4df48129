//! The goal's report, in Markdown. Text from users, agents and models stays text.

use std::fmt::{Result, Write};

use goalpost_schemas::{Goal, Item, Owner, Tokens};

use crate::state::Session;

impl Session {
    pub fn report(&self) -> Option<String> {
        let mut out = String::new();
        write_report(&mut out, &self.goal()?).expect("a string takes any text");
        Some(out)
    }
}

fn write_report(out: &mut String, goal: &Goal) -> Result {
    writeln!(out, "# Goal report{}\n", goal.name.as_ref().map(|name| format!(": {}", text(name))).unwrap_or_default())?;
    write!(out, "- **Status:** {}", goal.phase)?;
    if let Some(reason) = &goal.reason {
        write!(out, " (`{}`). {}", reason.code, text(&reason.message))?;
    } else if let Some(on) = goal.waiting_on {
        write!(out, ", waiting on: {on}")?;
    }
    writeln!(out, "\n- **Rounds:** {} of {}", goal.rounds, goal.limits.max_rounds)?;
    writeln!(out, "- **Goal:** `{}`, set {}", goal.id, goal.created_at)?;
    writeln!(out, "- **Session:** {}", text(goal.session.as_str()))?;
    if let Some(feedback) = &goal.feedback {
        writeln!(out, "- **Last turn:** {}", text(feedback))?;
    }
    writeln!(out, "\n## Objective\n\n{}", block(&goal.objective))?;
    write_items(out, "Items", goal.items.iter().filter(|item| item.owner != Owner::System))?;
    write_checks(out, goal)?;
    write_items(out, "Findings", goal.items.iter().filter(|item| item.owner == Owner::System))?;
    write_agents_words(out, goal)?;
    writeln!(out, "\n## Usage\n\n| Source | Input tokens | Output tokens | Cost (USD) |\n|---|--:|--:|--:|")?;
    for (source, Tokens { input, output, cost_usd }) in [("Agent", goal.usage.agent), ("Verifier", goal.usage.verifier)]
    {
        let cost = if cost_usd > 0.0 { format!("{cost_usd:.4}") } else { "not reported".to_owned() };
        writeln!(out, "| {source} | {input} | {output} | {cost} |")?;
    }
    Ok(())
}

fn write_items<'a>(out: &mut String, heading: &str, items: impl Iterator<Item = &'a Item>) -> Result {
    for (index, item) in items.enumerate() {
        if index == 0 {
            writeln!(out, "\n## {heading}\n\n| Id | Item | Status | Reason | Evidence |\n|---|---|---|---|---|")?;
        }
        let what = if item.id == "objective" { "The objective".to_owned() } else { text(&item.text) };
        let (reason, evidence) = (text(item.reason.as_deref().unwrap_or_default()), text(&item.evidence.join(", ")));
        writeln!(out, "| {} | {what} | {} | {reason} | {evidence} |", item.id, item.status)?;
    }
    Ok(())
}

fn write_checks(out: &mut String, goal: &Goal) -> Result {
    for (index, command) in goal.checks.iter().enumerate() {
        if index == 0 {
            writeln!(out, "\n## Checks")?;
        }
        let outcome = goal.check_results.get(index);
        let result = match outcome.and_then(|outcome| outcome.exit_code) {
            Some(0) => "passed".to_owned(),
            Some(code) => format!("failed with exit code {code}"),
            None => "has no result".to_owned(),
        };
        writeln!(out, "\nCheck {} {result}:\n\n{}", index + 1, block(command))?;
        if let Some(outcome) = outcome.filter(|outcome| !outcome.excerpt.is_empty()) {
            writeln!(out, "\n{}", block(&outcome.excerpt))?;
        }
    }
    Ok(())
}

fn write_agents_words(out: &mut String, goal: &Goal) -> Result {
    if goal.restatement.is_some() || goal.claim.is_some() || !goal.progress.is_empty() {
        writeln!(out, "\n## Progress\n\nThese are the agent's own words, which the verifier did not see.\n")?;
    }
    if let Some(restatement) = &goal.restatement {
        writeln!(out, "- Restatement: {}", text(restatement))?;
    }
    let labelled =
        |label: &str, more: &Option<String>| more.iter().map(|more| format!(" {label}: {}", text(more))).collect();
    for note in &goal.progress {
        let next: String = labelled("Next", &note.next);
        writeln!(out, "- {}: {}{next}", note.at, text(&note.summary))?;
    }
    if let Some(claim) = &goal.claim {
        writeln!(out, "- Claim at {}: {}{}", claim.at, text(&claim.summary), labelled("Evidence", &claim.evidence))?;
    }
    Ok(())
}

/// Text for the middle of a line or a table's cell, with no markup, link or line break left in it.
fn text(raw: &str) -> String {
    let mut escaped = String::with_capacity(raw.len());
    for (at, c) in raw.char_indices() {
        let (before, after) = (&raw[..at], &raw[at + c.len_utf8()..]);
        let within_word = before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric);
        let starts_link = (c == ':' && after.starts_with("//")) || (c == '.' && before.ends_with("www"));
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '_' if within_word => escaped.push(c),
            c if c.is_control() => escaped.push(' '),
            c if starts_link || "\\`*_[]|~$#@".contains(c) => escaped.extend(['\\', c]),
            c => escaped.push(c),
        }
    }
    escaped
}

/// Text in a code block whose fence it cannot close.
fn block(raw: &str) -> String {
    let longest_run = raw.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    let printable = raw.trim_end().replace(|c: char| c.is_control() && c != '\n' && c != '\t', "");
    format!("{fence}text\n{printable}\n{fence}")
}
