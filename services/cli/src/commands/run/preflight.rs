//! What a person is told, and what is tried, before round 1.

use std::fmt::Display;

use anyhow::Result;
use console::style;
use goalpost_schemas::Goal;

use super::Run;
use super::progress::check_line;
use crate::exit::usage;
use crate::output::{MAX_TEXT_BYTES, brief, counted, money, span};

/// What a shell answers when it cannot run a command, and when it cannot find it.
const CANNOT_RUN: [i64; 2] = [126, 127];
/// What a shell answers when it cannot parse a command, as do many programs that ran well.
const MAYBE_SYNTAX_ERROR: i64 = 2;

impl Run {
    pub(super) fn introduce(&self) -> Result<()> {
        let program = self.plan.agent.locate()?;
        self.field("Goal", self.plan.objective());
        if let Some(goal) = &self.plan.resumed {
            self.field("Resuming", format!("after round {}, against the same baseline", goal.rounds));
        }
        if let Some(goal) = &self.plan.replaced {
            self.field("Replaces", format!("the unfinished goal \"{}\"", brief(&goal.objective, 100)));
        }
        self.field("Agent", format!("{} ({})", self.plan.agent, program.display()));
        self.field("Verifier", &self.verifier);
        let store = match &self.connection.local {
            Some(local) => format!("the local stack in {}", local.data_dir.path().display()),
            None => self.connection.client.url().to_owned(),
        };
        self.field("Evidence", format!("diffs, tool calls and check output go to the verifier, and to {store}"));
        Ok(())
    }

    pub(super) async fn try_checks(&self) -> Result<()> {
        let checks = self.plan.untried_checks();
        if self.args.skip_trial || checks.is_empty() {
            return Ok(());
        }
        self.terminal.status("trying the checks");
        for result in self.workspace.run_checks(&checks, self.args.check_timeout.limit()).await? {
            let last_line = result.output.trim_end().lines().last().unwrap_or_default();
            let is_mistyped = match result.exit_code {
                Some(MAYBE_SYNTAX_ERROR) => last_line.starts_with("sh:") && last_line.contains("yntax error"),
                code => code.is_some_and(|code| CANNOT_RUN.contains(&code)),
            };
            if is_mistyped {
                return Err(usage(format!(
                    "the check `{}` cannot run: {}. If the agent is to make it work, add --skip-trial",
                    brief(&result.command, 200),
                    brief(last_line, 300),
                )));
            }
            self.terminal.line(format!("{} {} (before any work)", label("Check"), check_line(&result)));
            if result.exit_code != Some(0) && !last_line.is_empty() {
                let last_line = brief(&console::strip_ansi_codes(last_line), 200);
                self.terminal.line(format!("{}   {}", label(""), style(last_line).dim()));
            }
        }
        Ok(())
    }

    /// From the goal itself, since a tenant's ceilings may have lowered them.
    pub(super) async fn show_limits(&self, goal: &Goal) {
        let limits = &goal.limits;
        let named = [
            Some(counted(limits.max_rounds, "round")),
            limits.round_timeout_s.map(|seconds| format!("{} a round", span(seconds))),
            limits.max_stalls.map(|max| counted(max, "stall") + " in a row"),
            limits.max_failures.map(|max| counted(max, "failure") + " in a row"),
            limits.max_tokens.map(|max| counted(max, "token")),
            limits.max_cost_usd.map(money),
            limits.max_runtime_s.map(|seconds| format!("{} in all", span(seconds))),
        ];
        self.field("Limits", named.into_iter().flatten().collect::<Vec<_>>().join(", "));
        // The address that signs a browser in is for the person's eyes, not for a log.
        let client = &self.connection.client;
        let signed_in = match console::Term::stdout().is_term() {
            true => client.page_address(Some(self.session.id())).await.ok(),
            false => None,
        };
        self.field("Page", signed_in.unwrap_or_else(|| format!("{} (`goalpost page` signs you in)", client.url())));
    }

    pub(super) fn field(&self, name: &str, value: impl Display) {
        self.terminal.line(format!("{} {}", label(name), brief(&value.to_string(), MAX_TEXT_BYTES)));
    }
}

pub(super) fn label(name: &str) -> impl Display {
    style(format!("{name:<9}")).dim()
}
