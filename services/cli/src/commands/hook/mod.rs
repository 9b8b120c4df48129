//! `goalpost hook claude`: what Claude Code runs for each of its hooks.
//!
//! A hook lasts a moment and a goal much longer, so a session with a goal has a host process, and hooks only pass
//! their input on to it. For any other session a hook finds no file and ends.

mod host;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use goalpost_host::adapters::claude::{Answer, Hook};
use goalpost_host::workspace::create_private;
use goalpost_schemas::{Hash, SessionId, json};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::Command;
use tokio::time::timeout;

use crate::connection::Target;
use crate::hosting::CheckTimeout;
use crate::output::say;

const MAX_HOOK_BYTES: usize = 64 << 20;
/// For a hook that Claude should hardly notice, even if it has to start the host and the local stack.
const QUICK_PATIENCE: Duration = Duration::from_secs(30);
const READY: &str = "ready";

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = ["claude"])]
    agent: String,
    /// Be the host of this session
    #[arg(long, hide = true, value_name = "SESSION", allow_hyphen_values = true)]
    host: Option<SessionId>,
    #[command(flatten)]
    check_timeout: CheckTimeout,
    #[command(flatten)]
    target: Target,
}

/// Kept while a session has a goal, so that a hook can find its host or start another.
#[derive(Serialize, Deserialize)]
struct Address {
    directory: PathBuf,
    socket: PathBuf,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    if let Some(session) = args.host.clone() {
        return host::run(&args, session).await;
    }
    let answer = match read_hook() {
        Ok(hook) => pass_on(&args, &hook).await.unwrap_or_else(|error| {
            let line = format!("goalpost: {error:#}");
            // Claude goes on without goalpost, but a command for goalpost is nothing for the model.
            let answer = if hook.command().is_some() { Answer::Block(line) } else { Answer::Remark(line) };
            answer.into_json().to_string()
        }),
        Err(error) => {
            Answer::Remark(format!("goalpost cannot read this hook's input: {error:#}")).into_json().to_string()
        }
    };
    say(answer)?;
    Ok(ExitCode::SUCCESS)
}

fn read_hook() -> Result<Hook> {
    let mut input = Vec::new();
    std::io::stdin().take(MAX_HOOK_BYTES as u64).read_to_end(&mut input)?;
    Ok(json::parse(&input)?)
}

async fn pass_on(args: &Args, hook: &Hook) -> Result<String> {
    let session: SessionId = hook.session_id.parse().map_err(anyhow::Error::msg)?;
    let file = args.address_file(&session)?;
    if hook.command().is_none() && !file.exists() {
        return Ok(Answer::Nothing.into_json().to_string());
    }
    let exchange = async {
        let mut host = reach_host(&file, &session, &hook.cwd).await?;
        host.write_all(format!("{}\n", serde_json::to_string(hook)?).as_bytes()).await?;
        let mut answer = String::new();
        host.read_to_string(&mut answer).await?;
        ensure!(!answer.is_empty(), "this session's host has stopped; send a message to go on");
        Ok(answer)
    };
    if hook.is_slow() {
        exchange.await
    } else {
        timeout(QUICK_PATIENCE, exchange).await.context("its host does not answer")?
    }
}

async fn reach_host(file: &Path, session: &SessionId, here: &Path) -> Result<UnixStream> {
    let read = || serde_json::from_slice::<Address>(&std::fs::read(file).ok()?).ok();
    let connect = async || UnixStream::connect(read()?.socket).await.ok();
    if let Some(host) = connect().await {
        return Ok(host);
    }
    // The hooks of parallel tool calls must not each start one.
    let lock = File::create(create_private(file.parent().context("the file has no folder")?)?.join("starting.lock"))?;
    let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
    if let Some(host) = connect().await {
        return Ok(host);
    }
    // A hook's directory follows the agent's `cd`, and the goal's must not.
    start_host(session, &read().map_or_else(|| here.to_owned(), |earlier| earlier.directory)).await?;
    connect().await.context("this session's host stopped as it started")
}

/// It gets this process's flags, and none of the pipes whose end Claude Code waits for.
async fn start_host(session: &SessionId, directory: &Path) -> Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1)).args(["--host", session.as_str()]).current_dir(directory);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
    let mut host = command.spawn().with_context(|| format!("cannot start a host in {}", directory.display()))?;
    let said = BufReader::new(host.stdout.take().context("the host has no output")?).lines().next_line().await?;
    let said = said.context("this session's host stopped as it started")?;
    ensure!(said == READY, said);
    Ok(())
}

impl Args {
    fn address_file(&self, session: &SessionId) -> Result<PathBuf> {
        let name = format!("{}.json", Hash::of([session.as_str()]));
        Ok(self.target.data_dir.resolve()?.path().join(&self.agent).join(name))
    }
}
