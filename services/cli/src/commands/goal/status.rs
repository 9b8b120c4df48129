//! A goal, for a person at a terminal.

use console::{Style, style};
use goalpost_schemas::{CheckOutcome, Goal, Item, ItemStatus, Owner, Phase, TurnState, WaitingOn};

use crate::output::{MAX_TEXT_BYTES, brief, grouped, harmless, money, since, span};
use crate::wording::why;

const EXCERPT_LINES: usize = 6;

/// The state first, then what stands between the goal and its end. Others' text is made harmless.
pub fn describe(goal: &Goal) -> String {
    let title = style(brief(goal.name.as_ref().unwrap_or(&goal.objective), MAX_TEXT_BYTES)).bold();
    let mut head = vec![title.to_string(), format!("{}  {}", state(goal), situation(goal))];
    head.extend(goal.feedback.iter().filter(|_| goal.phase.is_open()).map(|text| brief(text, MAX_TEXT_BYTES)));
    let progress = goal.progress.last().into_iter().flat_map(|note| {
        let next = note.next.iter().map(|next| format!("  Next: {}", brief(next, MAX_TEXT_BYTES)));
        [format!("  {} ({} ago)", brief(&note.summary, MAX_TEXT_BYTES), since(note.at))].into_iter().chain(next)
    });
    let names = brief(&format!("session {} · goal {} · revision {}", goal.session, goal.id, goal.revision), 500);
    let sections = [
        Some(head.join("\n")),
        section("Items", goal.items.iter().flat_map(item)),
        section("Checks", goal.checks.iter().flat_map(|command| check(command, &goal.check_results))),
        section("Protected", goal.protect.iter().map(|glob| format!("  {}", brief(glob, MAX_TEXT_BYTES)))),
        section("The agent's last note", progress),
        Some(format!("{}\n{}", budget(goal), style(names).dim())),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

/// The phase, the round and what the goal waits for, on one line.
pub fn headline(goal: &Goal) -> String {
    let line = format!("{} · round {} of {} · {}", state(goal), goal.rounds, goal.limits.max_rounds, situation(goal));
    line.trim_end_matches([' ', '·']).to_owned()
}

/// The phase in its colour. An active goal that is not armed is "stopped".
pub(super) fn state(goal: &Goal) -> String {
    let (word, colour) = match goal.phase {
        Phase::Active if goal.armed => ("active", Style::new().cyan()),
        Phase::Active => ("stopped", Style::new().yellow()),
        Phase::Paused => ("paused", Style::new().yellow()),
        Phase::Blocked => ("blocked", Style::new().red()),
        Phase::Completed => ("completed", Style::new().green()),
        Phase::Cleared => ("cleared", Style::new().dim()),
    };
    colour.bold().apply_to(word).to_string()
}

fn situation(goal: &Goal) -> String {
    if let Some(reason) = &goal.reason {
        return format!("{} {}", why(reason), style(format!("({})", reason.code)).dim());
    }
    let awaited = match goal.waiting_on {
        Some(WaitingOn::Agent) if goal.turn == Some(TurnState::Offered) => "the agent's host to claim the round",
        Some(WaitingOn::Agent) if goal.turn == Some(TurnState::Interrupting) => "the agent's host to stop the round",
        Some(WaitingOn::Agent) => "the agent",
        Some(WaitingOn::Verifier) => "the verifier",
        Some(WaitingOn::Human) => "a person's message to be handled",
        Some(WaitingOn::Hold) => "a question, a permission or a background task",
        Some(WaitingOn::Timer) => "the next retry",
        None => return String::new(),
    };
    let waited = goal.waiting_since.map(|at| format!(" ({})", since(at))).unwrap_or_default();
    let because = goal.waiting_because.as_ref().map(|why| format!(": {}", brief(why, MAX_TEXT_BYTES)));
    format!("waiting for {awaited}{waited}{}", because.unwrap_or_default())
}

fn section(title: &str, lines: impl Iterator<Item = String>) -> Option<String> {
    let lines: Vec<_> = lines.collect();
    (!lines.is_empty()).then(|| format!("{}\n{}", style(title).bold(), lines.join("\n")))
}

fn item(item: &Item) -> Vec<String> {
    let mark = match item.status {
        ItemStatus::Completed => style("✓ met     ").green(),
        ItemStatus::Accepted => style("✓ accepted").green(),
        ItemStatus::Cancelled => style("- dropped ").dim(),
        _ if item.owner == Owner::System => style("! finding ").yellow(),
        ItemStatus::InProgress => style("… started ").cyan(),
        ItemStatus::Pending => style("○ open    "),
    };
    let mut lines = vec![format!(
        "  {mark}  {}  {}",
        style(format!("{:<9}", brief(&item.id, 20))).dim(),
        brief(&item.text, MAX_TEXT_BYTES)
    )];
    lines.extend(item.reason.iter().map(|reason| detail(25, &brief(reason, MAX_TEXT_BYTES))));
    lines
}

fn check(command: &str, results: &[CheckOutcome]) -> Vec<String> {
    let result = results.iter().find(|result| result.command == command);
    let mark = match result.map(|result| result.exit_code) {
        Some(Some(0)) => style("✓ passed  ".to_owned()).green(),
        Some(Some(code)) => style(format!("✗ exit {code:<3}")).red(),
        Some(None) => style("✗ no exit ".to_owned()).red(),
        None => style("○ not run ".to_owned()),
    };
    let excerpt = harmless(result.map_or("", |result| result.excerpt.trim_end()));
    let excerpt: Vec<_> = excerpt.lines().collect();
    let tail = excerpt[excerpt.len().saturating_sub(EXCERPT_LINES)..].iter().map(|line| detail(14, line));
    [format!("  {mark}  {}", brief(command, MAX_TEXT_BYTES))].into_iter().chain(tail).collect()
}

fn detail(indent: usize, text: &str) -> String {
    format!("{:indent$}{}", "", style(text).dim())
}

fn budget(goal: &Goal) -> String {
    let of = |limit: Option<String>| limit.map(|limit| format!(" of {limit}")).unwrap_or_default();
    let limits = &goal.limits;
    let mut parts = vec![
        format!("Round {} of {}", goal.rounds, limits.max_rounds),
        format!("{}{} tokens", grouped(goal.usage.tokens()), of(limits.max_tokens.map(grouped))),
    ];
    if goal.usage.cost_usd() > 0.0 || limits.max_cost_usd.is_some() {
        parts.push(money(goal.usage.cost_usd()) + &of(limits.max_cost_usd.map(money)));
    }
    parts.extend(limits.max_runtime_s.map(|seconds| format!("at most {} active", span(seconds))));
    parts.join(" · ")
}
