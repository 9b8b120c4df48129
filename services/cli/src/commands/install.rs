//! `goalpost install` and `goalpost uninstall`: goalpost inside the user's own agent.

use std::process::ExitCode;

use goalpost_host::adapters::{claude, opencode};

use crate::exit::usage;
use crate::output::{harmless, say};

#[derive(clap::Args)]
pub struct Args {
    agent: Agent,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Agent {
    /// A plugin that adds /goal and /loop
    Opencode,
    /// Hooks that add /goalpost to Claude Code
    Claude,
}

pub async fn install(args: Args) -> anyhow::Result<ExitCode> {
    let program = std::env::current_exe()?;
    let (installed, name, command) = match args.agent {
        Agent::Opencode => (opencode::install(&program), "opencode", "goal"),
        Agent::Claude => (claude::install(&program), "Claude Code", claude::COMMAND),
    };
    let path = installed.map_err(refused)?;
    say(harmless(&format!("Installed in {}.", path.display())))?;
    say(format_args!("Start {name} anew, and type: /{command} make the tests pass --check \"make test\""))?;
    Ok(ExitCode::SUCCESS)
}

pub async fn uninstall(args: Args) -> anyhow::Result<ExitCode> {
    let removed = match args.agent {
        Agent::Opencode => opencode::uninstall(),
        Agent::Claude => claude::uninstall(),
    };
    match removed.map_err(refused)? {
        Some(path) => say(harmless(&format!("Removed from {}. Goals and their history stay.", path.display())))?,
        None => say("It was not installed.")?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Whatever stands in the way is in the user's own files.
fn refused(error: anyhow::Error) -> anyhow::Error {
    usage(format!("{error:#}"))
}
