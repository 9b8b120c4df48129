//! Loops, for a person. Others' text is made harmless.

use console::style;
use goalpost_host::runtime::LoopUpdate;
use goalpost_schemas::{CheckResult, Loop, WaitingOn};

use crate::output::{MAX_TEXT_BYTES, brief, fields, grouped, harmless, span, table};
use crate::wording::flag;

const MAX_CELL_BYTES: usize = 50;
const OUTPUT_LINES: usize = 10;
const NO_LOOPS: &str = "There are no loops.";

pub fn list(loops: &[Loop]) -> String {
    let row = |state: &Loop| {
        let [name, text, session] =
            [&state.name, &state.text, state.session.as_str()].map(|text| brief(text, MAX_CELL_BYTES));
        [name, state.kind.to_string(), span(state.interval_s), state.phase.to_string(), runs(state), text, session]
    };
    let head = ["NAME", "KIND", "EVERY", "PHASE", "RUNS", "TEXT", "SESSION"];
    if loops.is_empty() { NO_LOOPS.to_owned() } else { table(head, loops.iter().map(row)) }
}

pub fn describe_all(loops: &[Loop]) -> String {
    if loops.is_empty() { NO_LOOPS.to_owned() } else { loops.iter().map(describe).collect::<Vec<_>>().join("\n\n") }
}

pub fn describe(state: &Loop) -> String {
    let when = match (state.interval_s, state.options.watch.is_empty()) {
        (0, true) => "whenever idle".to_owned(),
        (0, false) => "on a change".to_owned(),
        (seconds, _) => format!("every {}", span(seconds)),
    };
    let title =
        format!("{} ({}, {when}) {}", style(&state.name).bold(), state.kind, brief(&state.text, MAX_TEXT_BYTES));
    let tokens = grouped(state.usage.input.saturating_add(state.usage.output));
    let mut lines =
        vec![title, format!("{} · runs: {} · {tokens} tokens · {}", state.phase, runs(state), situation(state))];
    let settings = [serde_json::json!(state.options), serde_json::json!(state.limits)];
    let settings = settings.iter().filter_map(|part| part.as_object()).flat_map(fields);
    lines.extend(settings.map(setting));
    lines.extend(state.last_failure.iter().map(|failure| format!("Last run: {}", harmless(failure))));
    lines.join("\n")
}

/// As the flag that sets it.
fn setting((field, value): (String, String)) -> String {
    let value = value.parse().ok().filter(|_| field.ends_with("_s")).map_or(value, span);
    format!("  {} {}", style(flag(&field).unwrap_or(field)).dim(), brief(&value, MAX_TEXT_BYTES))
}

/// With the end of a command's output, where that is what a person wants to see.
pub fn update(update: &LoopUpdate) -> String {
    match update {
        LoopUpdate::Started { name, run } => {
            format!("\n{}", style(format!("Loop {}, run {run}", brief(name, 100))).bold())
        }
        LoopUpdate::Notice(text) => brief(text, MAX_TEXT_BYTES),
        LoopUpdate::Ran { role, result, .. } => {
            let output = harmless(&console::strip_ansi_codes(result.output.trim_end()));
            let is_wanted = result.exit_code != Some(0) || !matches!(*role, "preflight" | "verify");
            let output: Vec<_> = output.lines().filter(|_| is_wanted).collect();
            let tail = output[output.len().saturating_sub(OUTPUT_LINES)..].iter();
            let tail = tail.map(|line| format!("\n      {}", style(brief(line, 200)).dim()));
            format!("  {}{}", outcome(role, result), tail.collect::<String>())
        }
    }
}

pub fn outcome(role: &str, result: &CheckResult) -> String {
    let command = brief(&result.command, MAX_TEXT_BYTES);
    match result.exit_code {
        Some(0) => format!("{} {role}: {command}", style("✓").green()),
        Some(code) => format!("{} {role} failed with exit {code}: {command}", style("✗").red()),
        None => format!("{} {role} was killed: {command}", style("✗").red()),
    }
}

pub fn situation(state: &Loop) -> String {
    if let Some(reason) = &state.reason {
        return format!("{} ({})", brief(&reason.message, MAX_TEXT_BYTES), reason.code);
    }
    let due_in = state.due_at.map(|due| due.0.saturating_sub(goalpost_schemas::now()).div_ceil(1000));
    match (state.waiting_on, due_in) {
        _ if state.running => "running".to_owned(),
        (_, None) => "waiting for a change".to_owned(),
        (_, Some(seconds @ 1..)) => format!("next run in {}", span(seconds)),
        (Some(WaitingOn::Human), _) => "due, after a person's message".to_owned(),
        (Some(WaitingOn::Hold), _) => "due, after a question, a permission or a background task".to_owned(),
        (Some(WaitingOn::Verifier), _) => "due, after the goal's verdict".to_owned(),
        _ => "due, when the session is idle and its host takes the run".to_owned(),
    }
}

fn runs(state: &Loop) -> String {
    format!("{}{}", state.runs, state.limits.max_runs.map(|max| format!(" of {max}")).unwrap_or_default())
}
