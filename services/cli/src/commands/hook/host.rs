//! The process that serves one Claude Code session while it has a goal.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryFutureExt};
use goalpost_client::Session;
use goalpost_host::adapters::claude::{COMMAND, Claude, Commanded, Hook};
use goalpost_host::runtime::{Options, Runtime, session_folder};
use goalpost_host::workspace::{Workspace, replace_file};
use goalpost_host::{PrivateSocket, signal_channel};
use goalpost_schemas::{SessionId, json};
use goalpost_verifier::NOT_CONFIGURED;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::task::JoinSet;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::sync::CancellationToken;

use super::{Address, Args, MAX_HOOK_BYTES, READY};
use crate::commands::goal::save_report;
use crate::connection::{Connection, Start};
use crate::hosting::slash::{Asked, understand};
use crate::hosting::{Directory, Verifier, confine_temporary_files};
use crate::output::{brief, say};
use crate::wording::reword;

/// Claude Code can end without a last hook. If it has not, its next hook starts another host.
const MAX_QUIET: Duration = Duration::from_secs(2 * 3600);
const DETACH_PATIENCE: Duration = Duration::from_secs(10);
const MAX_HOOKS_AT_ONCE: usize = 64;

struct Host {
    claude: Arc<Claude>,
    session: Session,
    workspace: Workspace,
    directory: Directory,
    verifier: Verifier,
    address_file: PathBuf,
    session_folder: PathBuf,
    report_to: Mutex<Option<PathBuf>>,
    stop: CancellationToken,
    /// Cancelled once no hook can reach this process, and its files are dealt with.
    gone: CancellationToken,
    _connection: Connection,
}

pub(super) async fn run(args: &Args, id: SessionId) -> Result<ExitCode> {
    let open = async { anyhow::Ok((confine_temporary_files()?, Host::open(args, id).await?)) };
    let (_scratch, (host, runtime, socket)) = match open.await {
        Ok(opened) => opened,
        Err(error) => return say(brief(&format!("{error:#}"), 1000)).map(|()| ExitCode::FAILURE),
    };
    say(READY)?;
    let mut serving = tokio::spawn(host.clone().serve(runtime));
    let mut hooks = JoinSet::new();
    let served = loop {
        tokio::select! {
            served = &mut serving => break served?,
            hook = socket.accept(), if hooks.len() < MAX_HOOKS_AT_ONCE => {
                hooks.spawn(host.clone().answer(hook?.0));
            }
            Some(_) = hooks.join_next() => {}
            () = tokio::time::sleep(MAX_QUIET), if hooks.is_empty() => host.stop.cancel(),
        }
    };
    drop(socket);
    let left = host.leave().await;
    host.gone.cancel();
    hooks.join_all().await;
    served.and(left).map(|()| ExitCode::SUCCESS)
}

impl Host {
    async fn open(args: &Args, id: SessionId) -> Result<(Arc<Self>, Runtime, PrivateSocket)> {
        let (here, data_dir) = (std::env::current_dir()?, args.target.data_dir.resolve()?);
        let (workspace, connection) =
            tokio::try_join!(Workspace::open(&here, data_dir.path()), args.target.connect(Start::Always))?;
        let (session, (signals, signals_rx)) = (connection.client.session(id), signal_channel());
        let host = Self {
            claude: Claude::new(&session, signals),
            directory: Directory::new(&data_dir, &here)?,
            verifier: Verifier::of(&connection)?,
            address_file: args.address_file(session.id())?,
            session_folder: session_folder(data_dir.path(), session.id()),
            report_to: Mutex::default(),
            stop: crate::signals::stop_signal()?,
            gone: CancellationToken::new(),
            session,
            workspace,
            _connection: connection,
        };
        let options = Options {
            session: host.session.clone(),
            workspace: host.workspace.clone(),
            state_dir: data_dir.path().to_owned(),
            check_time_limit: args.check_timeout.limit(),
            agent_outlives_host: true,
            // Only a hook can show the person anything.
            observer: Arc::new(drop),
        };
        let runtime = Runtime::open(options, host.claude.clone(), signals_rx).await?;
        let socket = PrivateSocket::bind()?;
        let address = Address { directory: here, socket: socket.path.clone() };
        replace_file(&host.address_file, &serde_json::to_vec(&address)?)?;
        Ok((Arc::new(host), runtime, socket))
    }

    async fn serve(self: Arc<Self>, runtime: Runtime) -> Result<()> {
        self.stop.run_until_cancelled(self.claude.until_runtime_is_needed()).await;
        runtime.run(self.stop.clone()).await
    }

    async fn answer(self: Arc<Self>, stream: UnixStream) -> Result<()> {
        let (input, mut output) = stream.into_split();
        let mut lines = FramedRead::new(input, LinesCodec::new_with_max_length(MAX_HOOK_BYTES));
        let hook: Hook = json::parse(lines.next().await.context("the hook sent nothing")??.as_bytes())?;
        let (may_end_goal, is_last) = (hook.is_slow(), hook.ends_session());
        let answer = match hook.command() {
            Some(words) => self.claude.on_command(self.carry_out(words).map_err(reword), lines.next()).await,
            None => self.claude.on_hook(hook, lines.next()).await,
        };
        if is_last {
            self.stop.cancel();
        } else if may_end_goal && !self.claude.is_in_turn() && self.claude.has_no_open_goal().await {
            self.make_way().await;
        }
        Ok(output.write_all(answer.into_json().to_string().as_bytes()).await?)
    }

    /// Ends this host before the person can set the next goal, which must not land in one that is on its way out.
    async fn make_way(&self) {
        if self.claude.has_had_goal() {
            // The runtime ends by itself, after letting go of the baseline.
            tokio::time::timeout(DETACH_PATIENCE, self.gone.cancelled()).await.ok();
        }
        self.stop.cancel();
        self.gone.cancelled().await;
    }

    async fn carry_out(&self, words: &str) -> Result<Commanded> {
        let request = match understand(&format!("/{COMMAND}"), &self.session, self.workspace.root(), words).await? {
            Asked::Answer(text) => return Ok(Commanded { text, wants_round: false }),
            Asked::Change(request) => request,
        };
        let needs_verifier = request.is_new_goal() && request.settings.complete_when_checks_pass != Some(true);
        ensure!(
            !needs_verifier || self.verifier.serves(&*self.claude),
            "Claude Code cannot lend its model, and {NOT_CONFIGURED}"
        );
        let (goal, mut text) = request.apply(&self.session, &self.directory, &self.verifier).await?;
        // That text says what the goal waits for, which for one more moment is the hold of an idle Claude.
        if goal.armed {
            text = format!("Goal: {}\nVerifier: {}", brief(&goal.objective, 200), self.verifier);
        }
        if request.is_new_goal() || request.report_to.is_some() {
            *self.report_to.lock() = request.report_to;
        }
        Ok(Commanded { text, wants_round: goal.armed })
    }

    async fn leave(&self) -> Result<()> {
        if self.claude.has_no_open_goal().await {
            std::fs::remove_file(&self.address_file)?;
            std::fs::remove_dir_all(&self.session_folder).ok();
        }
        let Some(path) = self.report_to.lock().take() else { return Ok(()) };
        save_report(&self.session, &path).await
    }
}
