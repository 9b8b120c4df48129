//! Turns what happens into lines for a person.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use console::style;
use goalpost_host::Outcome;
use goalpost_host::runtime::Update;
use goalpost_schemas::{CheckResult, Goal, Item, ItemStatus, Owner, TurnState, WaitingOn};

use crate::hosting::Terminal;
use crate::hosting::updates::call_line;
use crate::output::{MAX_TEXT_BYTES, brief, grouped, money, since};

const MAX_EXCERPT_BYTES: usize = 400;
/// A longer wait for a verdict gets a line of its own.
const SLOW_VERDICT: Duration = Duration::from_secs(30);

pub(super) struct Progress {
    terminal: Arc<Terminal>,
    pub goal: Goal,
    /// What the agent's side is doing, during a turn.
    activity: Option<&'static str>,
    /// How each item was last shown.
    shown: HashMap<String, String>,
    shown_feedback: Option<String>,
    told_of_wait: Option<String>,
    /// A turn has succeeded, and nothing has been said of how it was judged.
    owes_verdict: bool,
}

impl Progress {
    pub fn new(terminal: Arc<Terminal>, goal: Goal) -> Self {
        let shown = goal.items.iter().filter_map(|item| Some((item.id.clone(), item_line(item)?))).collect();
        Self {
            terminal,
            shown_feedback: goal.feedback.clone(),
            goal,
            activity: None,
            shown,
            told_of_wait: None,
            owes_verdict: false,
        }
    }

    pub fn is_in_turn(&self) -> bool {
        self.activity.is_some()
    }

    pub fn show(&mut self, update: Update) {
        match update {
            Update::RoundStarted { round } => {
                if std::mem::take(&mut self.owes_verdict) {
                    self.detail(format!("{} not complete, for the same reasons as before", style("✗").red()));
                }
                let title = style(format!("Round {round} of {}", self.goal.limits.max_rounds)).bold();
                let so_far = (self.goal.usage.tokens() > 0).then(|| format!("  {} so far", spent(&self.goal)));
                self.terminal.line(format!("\n{title}{}", style(so_far.unwrap_or_default()).dim()));
                (self.activity, self.told_of_wait) = (Some("the agent is working"), None);
            }
            Update::ToolFinished(call) => self.detail(style(call_line(&call)).dim()),
            Update::Checking => self.activity = Some("running the checks"),
            Update::Checked(results) => results.iter().for_each(|result| self.show_check(result)),
            Update::TurnEnded(outcome) => {
                self.owes_verdict = matches!(outcome, Outcome::Succeeded);
                self.activity = None;
                self.show_outcome(outcome);
            }
            // The end of the run says why the goal stopped.
            Update::Notice { .. } => {}
            Update::Loop(update) => self.terminal.line(crate::commands::loops::show::update(&update)),
            Update::Trouble(text) => self.terminal.warn(&text),
        }
        self.show_status();
    }

    /// Shows what the verifier, or a rule, has changed.
    pub fn learn(&mut self, goal: Goal) {
        self.goal = goal;
        match self.goal.waiting_on {
            Some(WaitingOn::Verifier) => self.mention_slow_verdict(),
            _ if self.is_in_turn() => {}
            _ => self.show_verdict(),
        }
        self.show_status();
    }

    fn show_verdict(&mut self) {
        let lines: HashMap<_, _> =
            self.goal.items.iter().filter_map(|item| Some((item.id.clone(), item_line(item)?))).collect();
        let news = self
            .goal
            .items
            .iter()
            .filter_map(|item| lines.get(&item.id).filter(|line| self.shown.get(&item.id) != Some(line)));
        let gone = self.shown.keys().filter(|id| !self.goal.items.iter().any(|item| item.id == **id));
        gone.for_each(|id| self.detail(format!("{} {} is gone", style("✓").green(), brief(id, 20))));
        news.for_each(|line| self.detail(line));
        self.owes_verdict &= lines == self.shown && self.goal.feedback == self.shown_feedback;
        self.shown = lines;
        if let Some(feedback) = self.goal.feedback.as_ref().filter(|_| self.goal.feedback != self.shown_feedback) {
            self.detail(format!("{} not complete: {}", style("✗").red(), brief(feedback, MAX_TEXT_BYTES)));
        }
        self.shown_feedback.clone_from(&self.goal.feedback);
    }

    fn mention_slow_verdict(&mut self) {
        let waited = self.goal.waiting_since.map_or(0, |since| goalpost_schemas::now().saturating_sub(since.0));
        let why = self.goal.waiting_because.as_ref().filter(|_| Duration::from_millis(waited) > SLOW_VERDICT);
        if let Some(why) = why.filter(|why| self.told_of_wait.as_ref() != Some(why)) {
            self.detail(format!("still waiting for the verifier: {}", brief(why, MAX_TEXT_BYTES)));
            self.told_of_wait = Some(why.clone());
        }
    }

    fn show_check(&self, result: &CheckResult) {
        self.detail(check_line(result));
        if result.exit_code != Some(0) {
            let excerpt = goalpost_evidence::excerpt(&result.output, MAX_EXCERPT_BYTES);
            for line in excerpt.lines().filter(|line| !line.trim().is_empty()) {
                self.detail(style(format!("    {}", brief(&console::strip_ansi_codes(line), 200))).dim());
            }
        }
    }

    fn show_outcome(&self, outcome: Outcome) {
        match outcome {
            Outcome::Succeeded => {}
            Outcome::Interrupted if self.goal.armed && self.goal.turn == Some(TurnState::Interrupting) => {
                self.detail("the round ran past --timeout, and was interrupted");
            }
            Outcome::Interrupted => self.detail("the round was interrupted"),
            Outcome::Failed { error, .. } => {
                self.detail(format!("{} the turn failed: {}", style("✗").red(), brief(&error, MAX_TEXT_BYTES)));
            }
        }
    }

    fn show_status(&self) {
        let activity = match (self.activity, self.goal.waiting_on) {
            (_, Some(WaitingOn::Hold)) => "waiting for a question, a permission or a background task",
            (Some(activity), _) => activity,
            (None, Some(WaitingOn::Timer)) => "waiting to try again",
            (None, Some(WaitingOn::Verifier)) => "waiting for the verifier",
            (None, _) => "judging",
        };
        let counted = || self.goal.items.iter().filter(|item| item.status != ItemStatus::Cancelled);
        let met = counted().filter(|item| matches!(item.status, ItemStatus::Completed | ItemStatus::Accepted));
        let (items, age) = (format!("{} of {} items met", met.count(), counted().count()), since(self.goal.created_at));
        self.terminal.status(format!("{activity} · {items} · {} · {age}", spent(&self.goal)));
    }

    fn detail(&self, text: impl std::fmt::Display) {
        self.terminal.line(format!("  {text}"));
    }
}

pub(super) fn spent(goal: &Goal) -> String {
    let cost = (goal.usage.cost_usd() > 0.0).then(|| format!(", {}", money(goal.usage.cost_usd())));
    format!("{} tokens{}", grouped(goal.usage.tokens()), cost.unwrap_or_default())
}

pub(super) fn check_line(result: &CheckResult) -> String {
    let command = brief(&result.command, MAX_TEXT_BYTES);
    match result.exit_code {
        Some(0) => format!("{} check passed: {command}", style("✓").green()),
        Some(code) => format!("{} check failed with exit {code}: {command}", style("✗").red()),
        None => format!("{} check was killed, by a signal or at --check-timeout: {command}", style("✗").red()),
    }
}

/// `None` for an item about which nothing has been found.
fn item_line(item: &Item) -> Option<String> {
    let (mark, state) = match (item.status, item.owner) {
        (ItemStatus::Completed, _) => (style("✓").green(), "met"),
        (ItemStatus::Accepted, _) => (style("✓").green(), "accepted"),
        (ItemStatus::Cancelled, _) => return None,
        (_, Owner::System) => (style("!").yellow(), "is a finding"),
        _ => item.reason.as_ref().map(|_| (style("✗").red(), "not met"))?,
    };
    let text = if item.id == "objective" { String::new() } else { format!(" ({})", brief(&item.text, 200)) };
    let reason = item.reason.as_ref().map(|reason| format!(": {}", brief(reason, MAX_TEXT_BYTES))).unwrap_or_default();
    Some(format!("{mark} {} {state}{text}{reason}", brief(&item.id, 20)))
}
