//! `/goal`, whichever agent's interface it is typed in.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use clap::Parser;
use goalpost_client::Session;
use goalpost_schemas::{Goal, GoalSettings};

use super::words::{HELP, Meaning, read};
use super::{Directory, LastSession, Verifier};
use crate::commands::goal::{Change, describe, headline};
use crate::output::{brief, harmless};

#[derive(Parser)]
#[command(name = "/goal", no_binary_name = true, disable_help_flag = true)]
struct Slash {
    #[command(subcommand)]
    change: Change,
}

pub enum Asked {
    /// Nothing changes. This is for the person.
    Answer(String),
    Change(Box<Request>),
}

pub struct Request {
    change: Change,
    pub settings: GoalSettings,
    /// Where the person wants the report.
    pub report_to: Option<PathBuf>,
}

/// The answer to words that only ask for help, which needs no connection. `command` is what the agent calls `/goal`.
pub fn help(command: &str, words: &str) -> Option<String> {
    read(words, false).is_ok_and(|meaning| meaning == Meaning::Help).then(|| HELP.replace("/goal", command))
}

/// Files are named from `root`.
pub async fn understand(command: &str, session: &Session, root: &Path, words: &str) -> Result<Asked> {
    let goal = session.goal().await?;
    let no_goal = || format!("This session has no goal. Set one with {command} <objective>, or see {command} help.");
    let arguments = match read(words, goal.as_ref().is_some_and(|goal| goal.phase.is_open()))? {
        Meaning::Help => return Ok(Asked::Answer(HELP.replace("/goal", command))),
        Meaning::Status => return Ok(Asked::Answer(goal.as_ref().map_or_else(no_goal, describe))),
        Meaning::Change(arguments) => arguments,
    };
    let Slash { change } =
        Slash::try_parse_from(arguments).map_err(|error| anyhow!("{}. See {command} help.", cause(&error)))?;
    let settings = change.settings_in(root)?;
    if matches!(change, Change::Set { dry_run: true, .. }) {
        return Ok(Asked::Answer(harmless(&goalpost_core::first_prompt(settings)?)));
    }
    if let Some(branch) = change.branch() {
        branch.switch_in(root).await?;
    }
    let report_to = change.evidence_file().map(|file| root.join(file));
    Ok(Asked::Change(Box::new(Request { change, settings, report_to })))
}

impl Request {
    pub fn is_new_goal(&self) -> bool {
        matches!(self.change, Change::Set { .. })
    }

    /// The goal as it then is, and what to tell the person. `goalpost goal` finds a new goal in `directory`.
    pub async fn apply(&self, session: &Session, directory: &Directory, verifier: &Verifier) -> Result<(Goal, String)> {
        let goal = self.change.apply(session, &self.settings).await?;
        let mut text = headline(&goal);
        if self.is_new_goal() {
            directory.remember(&LastSession { session: session.id().clone(), agent: None, conversation: None })?;
            text = format!("Goal set: {}\n{text}\nVerifier: {verifier}", brief(&goal.objective, 200));
        }
        Ok((goal, text))
    }
}

pub fn cause(error: &clap::Error) -> String {
    brief(error.to_string().split("\n\n").next().unwrap_or_default().trim_start_matches("error: "), 500)
}
