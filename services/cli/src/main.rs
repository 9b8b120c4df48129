//! The `goalpost` command.

mod commands;
mod connection;
mod database;
mod exit;
mod goal_flags;
mod hosting;
mod open_files;
mod output;
#[cfg(test)]
mod reference;
mod scope;
mod server;
mod settings;
mod signals;
mod wording;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tokio::runtime::Builder;
use tracing::level_filters::LevelFilter;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Keeps coding agents working until an independent verifier says the goal is met.
#[derive(Parser)]
#[command(name = "goalpost", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: goalpost_telemetry::Config,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "one value per process")]
enum Command {
    /// Drive an agent in this directory until a goal is met
    Run(commands::run::Args),
    /// Set, read and steer goals
    Goal(commands::goal::Args),
    /// Repeat a prompt, a command or a compaction whenever a session is idle
    Loop(commands::loops::Args),
    /// Serve every session of an opencode server
    Host(commands::host::Args),
    /// Add goalpost to your agent's own interface
    Install(commands::install::Args),
    /// Take goalpost out of your agent again
    Uninstall(commands::install::Args),
    /// Serve the agent's tools for one session over MCP, on standard input and output
    Mcp(commands::mcp::Args),
    /// Answer one of Claude Code's hooks
    #[command(hide = true)]
    Hook(commands::hook::Args),
    /// List, compare and restore snapshots of this directory's files
    Checkpoint(commands::checkpoint::Args),
    /// Open the live page: prints an address that signs in once
    Page(commands::page::Args),
    /// Show rounds, tokens and cost by day
    Usage(commands::usage::Args),
    /// Manage tenants, as the admin
    Tenant(commands::tenant::Args),
    /// Mint, list and revoke tokens
    Token(commands::token::Args),
    /// Run Postgres, NATS and every service on this machine, on loopback
    Up(commands::up::Args),
    /// Run a service on your own Postgres and NATS
    Serve(commands::serve::Args),
    /// Create or upgrade the tables; safe to run twice, or at once
    Migrate(commands::migrate::Args),
    /// Rebuild the goal tables from the log, or only compare them
    Replay(commands::replay::Args),
    /// Try each dependency, and say how to fix what fails
    Doctor(commands::doctor::Args),
    /// Put a deployment under load, or under faults, and check every answer
    Loadtest(commands::loadtest::Args),
    /// Measure how often a verifier rules wrongly, on labelled cases
    Eval(commands::eval::Args),
    /// Print a completion script for a shell
    Completions(commands::completions::Args),
}

impl Command {
    async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(args) => commands::run::run(args).await,
            Self::Goal(args) => commands::goal::run(args).await,
            Self::Loop(args) => commands::loops::run(args).await,
            Self::Host(args) => commands::host::run(args).await,
            Self::Install(args) => commands::install::install(args).await,
            Self::Uninstall(args) => commands::install::uninstall(args).await,
            Self::Mcp(args) => commands::mcp::run(args).await,
            Self::Hook(args) => commands::hook::run(args).await,
            Self::Checkpoint(args) => commands::checkpoint::run(args).await,
            Self::Page(args) => commands::page::run(args).await,
            Self::Usage(args) => commands::usage::run(args).await,
            Self::Tenant(args) => commands::tenant::run(args).await,
            Self::Token(args) => commands::token::run(args).await,
            Self::Up(args) => commands::up::run(args).await,
            Self::Serve(args) => commands::serve::run(args).await,
            Self::Migrate(args) => commands::migrate::run(args).await,
            Self::Replay(args) => commands::replay::run(args).await,
            Self::Doctor(args) => commands::doctor::run(args).await,
            Self::Loadtest(args) => commands::loadtest::run(args).await,
            Self::Eval(args) => commands::eval::run(args).await,
            Self::Completions(args) => commands::completions::run(args).await,
        }
    }

    /// The name in traces, if this command is a server.
    fn server_name(&self) -> Option<&'static str> {
        match self {
            Self::Up(_) => Some("goalpost"),
            Self::Serve(args) => Some(args.name()),
            _ => None,
        }
    }
}

fn main() -> ExitCode {
    start().unwrap_or_else(|error| exit::report(&wording::reword(error)))
}

fn start() -> anyhow::Result<ExitCode> {
    let cli: Cli = settings::parse()?;
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly everywhere")]
    rustls::crypto::ring::default_provider().install_default().expect("nothing has used TLS yet");
    let (name, level) = match cli.command.server_name() {
        Some(name) => (name, LevelFilter::INFO),
        None => ("goalpost-host", LevelFilter::WARN),
    };
    let _telemetry = goalpost_telemetry::init(&cli.logging, name, level).map_err(exit::usage)?;
    // Services start threads of their own.
    let is_server = cli.command.server_name().is_some();
    if is_server {
        server::favour_batches();
    }
    let runtime =
        if is_server { Builder::new_current_thread() } else { Builder::new_multi_thread() }.enable_all().build()?;
    let status = runtime.block_on(cli.command.run());
    // A blocked read of standard input would otherwise keep the process alive.
    runtime.shutdown_background();
    status
}
