//! How a run ends: its last lines, the report and the patch, and the exit status.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use console::style;
use goalpost_host::workspace::Baseline;
use goalpost_schemas::{Goal, ItemStatus, Owner, Phase, ReasonCode};
use tokio::time::timeout;

use super::Run;
use super::preflight::label;
use super::progress::spent;
use crate::exit::{INFRASTRUCTURE, INTERRUPTED, LIMITED, NEEDS_A_PERSON};
use crate::hosting::updates::SERVER_PATIENCE;
use crate::output::{brief, counted, harmless, save};
use crate::wording::why;

const COMPLETED: u8 = 0;

impl Run {
    /// Leaves the report and the patch, however `followed` ended.
    pub(super) async fn conclude(
        &self,
        goal_id: &str,
        baseline: &Baseline,
        followed: Result<()>,
        was_interrupted: bool,
    ) -> Result<ExitCode> {
        self.terminal.status("writing the report");
        let goal = timeout(SERVER_PATIENCE, self.session.goal())
            .await
            .context("goalpost does not answer")
            .and_then(|goal| Ok(goal?));
        self.terminal.line("");
        match &goal {
            Ok(Some(goal)) if followed.is_ok() || goal.phase == Phase::Completed => self.show_end(goal),
            Ok(None) => self.terminal.line("The goal was cleared."),
            _ => {}
        }
        let folder = self.directory.results(goal_id)?;
        let reported = self.leave_report(&folder, goal.as_ref().is_ok_and(Option::is_none)).await;
        let patched =
            baseline.patch().await.and_then(|patch| self.leave("Patch", folder.join("changes.patch"), &patch));
        if let Some(command) =
            goal.as_ref().map_or_else(|_| Some(self.resume_command(None)), |goal| self.next_step(goal.as_ref()?))
        {
            self.terminal.line(format!("{} {command}", label("Resume")));
        }
        let status = match goal.as_ref().ok().and_then(Option::as_ref).map(status) {
            Some(COMPLETED) => COMPLETED,
            _ if was_interrupted => return Ok(INTERRUPTED.into()),
            status => followed.and(goal).map(|_| status.unwrap_or(NEEDS_A_PERSON))?,
        };
        reported.and(patched).map(|()| status.into())
    }

    fn show_end(&self, goal: &Goal) {
        let word = match goal.phase {
            Phase::Completed => style("Completed").green(),
            Phase::Blocked => style("Blocked").red(),
            Phase::Paused => style("Paused").yellow(),
            Phase::Active | Phase::Cleared => style("Stopped").yellow(),
        };
        let reason = goal.reason.as_ref().map(|reason| format!(" {} ({})", why(reason), reason.code));
        let (rounds, reason) = (counted(goal.rounds, "round"), reason.unwrap_or_default());
        self.terminal.line(format!("{} after {rounds} and {}.{reason}", word.bold(), spent(goal)));
    }

    async fn leave_report(&self, folder: &Path, is_cleared: bool) -> Result<()> {
        let report = match timeout(SERVER_PATIENCE, self.session.report()).await {
            Ok(Ok(report)) => report,
            _ if is_cleared => "# Cleared\n\nThe goal was cleared. `goalpost goal log` has its history.\n".to_owned(),
            _ => "# No report\n\ngoalpost was out of reach. `goalpost goal report` prints it once it is back.\n"
                .to_owned(),
        };
        let kept = self.leave("Report", folder.join("report.md"), report.as_bytes());
        self.args
            .goal
            .evidence_file
            .iter()
            .try_for_each(|path| self.leave("Report", path.clone(), report.as_bytes()))
            .and(kept)
    }

    fn leave(&self, name: &str, path: PathBuf, content: &[u8]) -> Result<()> {
        save(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
        self.terminal.line(format!("{} {}", label(name), harmless(&path.to_string_lossy())));
        Ok(())
    }

    fn next_step(&self, goal: &Goal) -> Option<String> {
        let code = goal.reason.as_ref().map(|reason| reason.code);
        let finding = goal.items.iter().find(|item| item.owner == Owner::System && item.status == ItemStatus::Pending);
        let accept = finding.filter(|_| code == Some(ReasonCode::NeedsApproval));
        let accept = accept
            .map(|item| format!("undo the change or allow it (goalpost goal accept {}), then: ", brief(&item.id, 20)));
        goal.phase.is_open().then(|| accept.unwrap_or_default() + &self.resume_command(raised_limit(goal)))
    }

    /// Repeats the flags without which the next run would not find this goal.
    fn resume_command(&self, raised_limit: Option<String>) -> String {
        let arguments: Vec<_> = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect();
        let was_given = |flag: &str| arguments.iter().any(|argument| argument.split('=').next() == Some(flag));
        let places = [("--url", self.connection.client.url().into()), ("--data-dir", self.state_dir.to_string_lossy())];
        let places = places.into_iter().filter(|(flag, _)| was_given(flag));
        let places = places.map(|(flag, value)| format!("{flag} {}", shlex::try_quote(&value).unwrap_or_default()));
        harmless(
            &["goalpost run --resume".to_owned()]
                .into_iter()
                .chain(places)
                .chain(raised_limit)
                .collect::<Vec<_>>()
                .join(" "),
        )
    }
}

/// A flag that doubles the limit that was reached.
fn raised_limit(goal: &Goal) -> Option<String> {
    let limits = &goal.limits;
    Some(match goal.reason.as_ref()?.code {
        ReasonCode::MaxRounds => format!("--max-rounds {}", limits.max_rounds.saturating_mul(2)),
        ReasonCode::MaxTokens => format!("--max-tokens {}", goal.usage.tokens().saturating_mul(2)),
        ReasonCode::MaxCost => format!("--max-cost {:.2}", (goal.usage.cost_usd() * 2.0).max(0.01)),
        ReasonCode::MaxRuntime => format!("--max-runtime {}s", limits.max_runtime_s?.saturating_mul(2)),
        _ => return None,
    })
}

fn status(goal: &Goal) -> u8 {
    use ReasonCode::*;
    match goal.reason.as_ref().map(|reason| reason.code) {
        _ if goal.phase == Phase::Completed => COMPLETED,
        Some(MaxRounds | NoProgress | MaxTokens | MaxCost | MaxRuntime) => LIMITED,
        Some(
            User | Agent | Verifier | NeedsApproval | BaselineLost | Interrupted | Moved | Forked | SessionDeleted,
        ) => NEEDS_A_PERSON,
        _ => INFRASTRUCTURE,
    }
}
