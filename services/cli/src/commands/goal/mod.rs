//! `goalpost goal`: set, read and steer goals.

mod change;
mod list;
pub mod log;
mod status;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use goalpost_client::Session;
use goalpost_schemas::{Phase, Problem, SessionId};
use serde_json::json;

pub use self::change::Change;
pub use self::status::{describe, headline};
use crate::connection::{Connection, Start};
use crate::exit::usage;
use crate::hosting::Directory;
use crate::output::{Format, harmless, remark, save};
use crate::scope::Scope;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
    /// The session [default: that of the last run in this directory]
    #[arg(long, short, global = true, env = "GOALPOST_SESSION", value_name = "ID", allow_hyphen_values = true)]
    session: Option<SessionId>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Show the goal, and what it is waiting for
    #[command(visible_alias = "show")]
    Status,
    #[command(flatten)]
    Change(Box<Change>),
    /// Print the report, in Markdown
    Report {
        /// Write it to this file instead
        #[arg(long, short, visible_alias = "evidence-file", value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Print the diff that the last turn left
    Diff,
    /// Print everything that happened in the session
    Log(log::Args),
    /// List the tenant's goals, newest first
    #[command(visible_alias = "ls")]
    List(list::Args),
    /// Delete the session with its log and evidence. Only usage totals stay
    Purge {
        /// Confirm it, since it cannot be undone
        #[arg(long, required = true)]
        yes: bool,
    },
}

/// The session that a verb acts on, and the connection that keeps it in reach.
struct Chosen {
    session: Session,
    _connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let format = args.scope.format;
    match &args.verb {
        Verb::Change(change) => return change::run(change, &args).await,
        Verb::Status => {
            let goal = args.choose().await?.session.goal().await?.ok_or_else(|| usage(Problem::no_goal()))?;
            format.show(&goal, describe)?;
            if goal.phase == Phase::Active
                && !format.json
                && args.session.is_none()
                && Directory::here(&args.scope.target)?.run_has_ended()?
            {
                remark("No agent is running here. `goalpost run --resume` goes on.");
            }
        }
        Verb::Report { output: Some(path) } => save_report(&args.choose().await?.session, path).await?,
        Verb::Report { output: None } => print_text(format, "report", &args.choose().await?.session.report().await?)?,
        Verb::Diff => print_text(format, "diff", &args.choose().await?.session.diff().await?)?,
        Verb::Log(log) => log::run(log, &args.choose().await?.session, format, |_| true).await?,
        Verb::List(list) => list::run(list, &args.scope.connect(Start::IfUsedBefore).await?.client, format).await?,
        Verb::Purge { .. } => {
            let Chosen { session, _connection } = args.choose().await?;
            session.purge().await?;
            format
                .show(&json!({"purged": session.id()}), |_| harmless(&format!("Purged session {}.", session.id())))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    async fn choose(&self) -> anyhow::Result<Chosen> {
        self.choose_starting(Start::IfUsedBefore).await
    }

    async fn choose_starting(&self, start: Start) -> anyhow::Result<Chosen> {
        let id = match &self.session {
            Some(id) => Some(id.clone()),
            None => Directory::here(&self.scope.target)?.last_session()?.map(|last| last.session),
        };
        let id = id.ok_or_else(|| {
            usage("no goal was set in this directory: start with `goalpost run`, or name a session with --session")
        })?;
        let connection = self.scope.connect(start).await?;
        Ok(Chosen { session: connection.client.session(id), _connection: connection })
    }
}

/// A pipe or a file gets the text byte for byte, so that `git apply` can read a diff.
pub fn print_text(format: Format, field: &str, text: &str) -> anyhow::Result<()> {
    let text_only = text.strip_suffix('\n').unwrap_or(text);
    let on_terminal = console::Term::stdout().is_term();
    format.show(&json!({field: text}), |_| if on_terminal { harmless(text_only) } else { text_only.to_owned() })
}

pub async fn save_report(session: &Session, path: &Path) -> anyhow::Result<()> {
    let report = session.report().await?;
    save(path, report)
        .map_err(|error| usage(format!("the report cannot be written to {}: {error}", path.display())))?;
    remark(format_args!("The report as it stands now is in {}.", path.display()));
    Ok(())
}
