//! `goalpost loop`: recurring work that waits for the session to be idle.

mod flags;
mod foreground;
pub mod show;
pub mod slash;
mod steer;

use std::process::ExitCode;

use anyhow::{Context, Result};
use goalpost_client::Client;
use goalpost_host::adapters::AgentKind;
use goalpost_schemas::{LogEntry, Loops, SessionId};

use self::flags::Make;
use self::foreground::Wish;
use self::steer::Steer;
use crate::commands::goal::log;
use crate::connection::Start;
use crate::exit::usage;
use crate::hosting::{CheckTimeout, Directory};
use crate::output::harmless;
use crate::scope::Scope;

#[derive(clap::Args)]
#[command(
    after_help = "Without --session a new loop runs here, in the foreground. Exit status: 0 it reached its end, \
                        1 too many failures, 2 usage, 3 needs a person, 4 infrastructure, 130 interrupted."
)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
    /// A session that another host serves [default: that of the last loop in this directory]
    #[arg(long, short, global = true, env = "GOALPOST_SESSION", value_name = "ID", allow_hyphen_values = true)]
    session: Option<SessionId>,
    /// In the foreground: opencode, codex, or acp:COMMAND [default: opencode, and none for a shell loop]
    #[arg(long, global = true, env = "GOALPOST_AGENT", value_name = "NAME")]
    agent: Option<AgentKind>,
    #[command(flatten)]
    check_timeout: CheckTimeout,
    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Subcommand)]
enum Verb {
    #[command(flatten)]
    Make(Box<Make>),
    /// List the session's loops
    #[command(visible_alias = "ls")]
    List {
        /// List the open loops of every session of the tenant
        #[arg(long)]
        all: bool,
    },
    #[command(flatten)]
    Steer(Steer),
    /// Print what happened to the session's loops, or to one
    Log {
        /// The loop's name [default: every loop]
        name: Option<String>,
        #[command(flatten)]
        log: log::Args,
    },
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let format = args.scope.format;
    match &args.verb {
        Verb::Make(make) => return make_loop(&args, make).await,
        Verb::List { all } => {
            let id = if *all { None } else { args.session_id()? };
            let connection = args.scope.connect(Start::IfUsedBefore).await?;
            let loops = match id {
                Some(id) => connection.client.session(id).loops().await?,
                None => open_loops(&connection.client).await?,
            };
            format.show(&Loops { loops }, |listed| show::list(&listed.loops))?;
        }
        Verb::Steer(steer) => {
            if matches!(steer, Steer::Resume { .. })
                && args.session.is_none()
                && let Some(place) = foreground::Place::left_by_last(&args.directory()?)?
            {
                return foreground::run(&args, place, Wish::Resume(steer)).await;
            }
            let (id, connection) = (args.known_session()?, args.scope.connect(Start::IfUsedBefore).await?);
            let loops = steer.apply(&connection.client.session(id)).await?;
            match &loops[..] {
                [only] if steer.names_one() => format.show(only, show::describe)?,
                _ => format.show(&Loops { loops }, |all| show::describe_all(&all.loops))?,
            }
        }
        Verb::Log { name, log } => {
            let (id, connection) = (args.known_session()?, args.scope.connect(Start::IfUsedBefore).await?);
            let session = connection.client.session(id);
            if let Some(name) = name {
                session.get_loop(name).await?;
            }
            let is_wanted =
                |entry: &LogEntry| loop_of(entry).is_some_and(|of| name.as_ref().is_none_or(|name| of == name));
            log::run(log, &session, format, is_wanted).await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn make_loop(args: &Args, make: &Make) -> Result<ExitCode> {
    let (flags, format) = (make.flags(), args.scope.format);
    let here = std::env::current_dir().context("cannot find the current directory")?;
    let new = make.new_loop(&here)?;
    if flags.dry_run {
        let preview = flags::preview(&here, &new)?;
        format.show(&serde_json::json!({"loop": new, "prompt": preview}), |_| harmless(&preview))?;
        return Ok(ExitCode::SUCCESS);
    }
    let id = match &args.session {
        Some(id) => flags.branch.refuse().map(|()| id.clone())?,
        None => {
            flags::check_files(&here, &new)?;
            let directory = args.directory()?;
            if let Some(place) = foreground::Place::fresh(&directory, &here)? {
                return foreground::run(args, place, Wish::Set(&new, &flags.branch)).await;
            }
            // A loop is running here, and this one takes turns with it.
            flags.branch.switch_in(&here).await?;
            directory.for_foreground_loops().last_session()?.context("a loop is just starting here; try again")?.session
        }
    };
    let connection = args.scope.connect(Start::Always).await?;
    format.show(&connection.client.session(id).set_loop(&new).await?, show::describe)?;
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn directory(&self) -> Result<Directory> {
        Directory::here(&self.scope.target)
    }

    fn session_id(&self) -> Result<Option<SessionId>> {
        if self.session.is_some() {
            return Ok(self.session.clone());
        }
        let directory = self.directory()?;
        Ok(directory.for_loops().last_session()?.or(directory.last_session()?).map(|last| last.session))
    }

    fn known_session(&self) -> Result<SessionId> {
        self.session_id()?.ok_or_else(|| usage("no loop has run in this directory; name a session with --session"))
    }
}

async fn open_loops(client: &Client) -> Result<Vec<goalpost_schemas::Loop>> {
    let (mut loops, mut cursor) = (Vec::new(), None);
    loop {
        let page = client.list_loops(cursor.as_deref()).await?;
        loops.extend(page.loops);
        cursor = page.next_cursor;
        if cursor.is_none() {
            return Ok(loops);
        }
    }
}

fn loop_of(entry: &LogEntry) -> Option<&str> {
    let made = entry.fields.get("settings").filter(|_| entry.kind == "loop.set");
    made.map(|settings| &settings["name"]).or(entry.fields.get("loop"))?.as_str()
}
