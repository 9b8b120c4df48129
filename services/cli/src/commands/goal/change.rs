//! The verbs that change a goal.

use std::path::Path;
use std::process::ExitCode;

use goalpost_client::Session;
use goalpost_schemas::{AtRevision, Block, Done, Goal, GoalSettings, Pause, ReasonCode, Resume, Resumed};

use super::{Args, describe, save_report};
use crate::connection::Start;
use crate::exit::usage;
use crate::goal_flags::{Branch, GoalFlags, LimitFlags};
use crate::output::{brief, grouped, harmless};
use crate::wording::in_flags;

#[derive(clap::Subcommand)]
pub enum Change {
    /// Set a new goal in place of any current one. The session's host carries it out
    Set {
        /// Print the first round's prompt, and change nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        wording: Wording,
    },
    /// Change the goal. A repeatable flag replaces its whole list, and '' empties it
    Edit(Wording),
    /// Start no more rounds until the goal is resumed
    Pause {
        /// Also stop the round that is running
        #[arg(long)]
        interrupt: bool,
        #[command(flatten)]
        at: Revision,
    },
    /// Go on after a pause, a block or a failure, with new limits if one was spent
    Resume {
        /// Resume every goal of the tenant that stopped with this code, such as verifier_failed
        #[arg(long, value_name = "CODE", conflicts_with = "revision")]
        code: Option<ReasonCode>,
        #[command(flatten)]
        at: Revision,
        #[command(flatten)]
        limits: LimitFlags,
    },
    /// Drop the goal. Its history stays in the log
    Clear(Revision),
    /// Complete the goal on your own word
    Done {
        /// What was achieved
        summary: Option<String>,
        #[command(flatten)]
        at: Revision,
    },
    /// Block the goal on your own word
    Block {
        /// What stands in the way
        reason: String,
        #[command(flatten)]
        at: Revision,
    },
    /// Allow the change behind a tamper finding
    Accept {
        /// The finding's id, such as f1
        finding: String,
        #[command(flatten)]
        at: Revision,
    },
}

#[derive(clap::Args)]
pub struct Wording {
    /// What must be true in the end
    objective: Option<String>,
    #[command(flatten)]
    at: Revision,
    #[command(flatten)]
    flags: GoalFlags,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Revision {
    /// Refuse if the goal is no longer at this revision
    #[arg(long, value_name = "N")]
    revision: Option<u64>,
}

pub(super) async fn run(change: &Change, args: &Args) -> anyhow::Result<ExitCode> {
    let format = args.scope.format;
    // The flags are read before anything is started, so that a mistake costs nothing.
    let settings = change.settings_in(Path::new(""))?;
    match change {
        Change::Set { dry_run: true, .. } => {
            let prompt = goalpost_core::first_prompt(settings)?;
            format.show(&serde_json::json!({"prompt": prompt}), |_| harmless(&prompt))?;
        }
        Change::Resume { code: Some(_), limits, .. } if limits.changes().is_some() => {
            return Err(usage("--code takes no limits: raise them for one goal at a time"));
        }
        Change::Resume { code: Some(code), .. } => {
            let connection = args.scope.connect(Start::IfUsedBefore).await?;
            format.show(&connection.client.resume_all(*code).await?, describe_resumed)?;
        }
        _ => {
            change.branch().filter(|_| args.session.is_some()).map(Branch::refuse).transpose()?;
            let start = if matches!(change, Change::Set { .. }) { Start::Always } else { Start::IfUsedBefore };
            let chosen = args.choose_starting(start).await?;
            if let Some(branch) = change.branch() {
                branch.switch_in(Path::new(".")).await?;
            }
            format.show(&change.apply(&chosen.session, &settings).await?, describe)?;
            if let Some(path) = change.evidence_file() {
                save_report(&chosen.session, path).await?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Change {
    fn wording(&self) -> Option<&Wording> {
        if let Self::Set { wording, .. } | Self::Edit(wording) = self { Some(wording) } else { None }
    }

    pub fn branch(&self) -> Option<&Branch> {
        Some(&self.wording()?.flags.branch)
    }

    pub fn evidence_file(&self) -> Option<&Path> {
        self.wording()?.flags.evidence_file.as_deref()
    }

    /// With files named from `directory`.
    pub fn settings_in(&self, directory: &Path) -> anyhow::Result<GoalSettings> {
        let Some(Wording { objective, at, flags }) = self.wording() else { return Ok(GoalSettings::default()) };
        let settings = match self {
            Self::Set { .. } => flags.settings_in(directory, objective.clone())?,
            _ => flags.changes_in(directory, objective.clone())?,
        };
        if settings == GoalSettings::default() {
            return Err(usage("there is nothing to change: give a new objective or a flag"));
        }
        Ok(GoalSettings { revision: at.revision, ..settings })
    }

    pub async fn apply(&self, session: &Session, settings: &GoalSettings) -> goalpost_client::Result<Goal> {
        match self {
            Self::Set { .. } => session.set_goal(settings).await,
            Self::Edit(_) => session.edit_goal(settings).await,
            Self::Pause { interrupt, at } => {
                session.pause(&Pause { interrupt: *interrupt, revision: at.revision }).await
            }
            Self::Resume { limits, at, .. } => {
                session.resume(&Resume { limits: limits.changes(), revision: at.revision }).await
            }
            Self::Clear(at) => session.clear_goal(&AtRevision { revision: at.revision }).await,
            Self::Done { summary, at } => session.done(&Done { summary: summary.clone(), revision: at.revision }).await,
            Self::Block { reason, at } => session.block(&Block { reason: reason.clone(), revision: at.revision }).await,
            Self::Accept { finding, at } => {
                session.accept_finding(finding, &AtRevision { revision: at.revision }).await
            }
        }
    }
}

fn describe_resumed(outcome: &Resumed) -> String {
    let mut lines = vec![format!("Resumed {}, refused {}.", grouped(outcome.resumed), grouped(outcome.refused))];
    let refusals = outcome.refusals.iter();
    lines.extend(refusals.map(|refusal| brief(&format!("{}: {}", refusal.session, in_flags(&refusal.detail)), 500)));
    lines.join("\n")
}
