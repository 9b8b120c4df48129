//! Hosts this directory's loops until none is active, or the person stops them.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use goalpost_client::{Patience, Session};
use goalpost_host::adapters::AgentKind;
use goalpost_host::runtime::{LoopUpdate, Runtime, Update, session_folder};
use goalpost_host::workspace::Workspace;
use goalpost_host::{Agent, Launch, Outcome, Prompt, Signal, Toolbox, signal_channel};
use goalpost_schemas::{Loop, LoopKind, Loops, NewLoop, Phase, ReasonCode};
use tokio::sync::mpsc;
use tokio::time::{interval, timeout};
use tokio_util::sync::CancellationToken;

use super::steer::Steer;
use super::{Args, show};
use crate::connection::{Connection, Start};
use crate::exit::{INTERRUPTED, LIMITED, NEEDS_A_PERSON, usage};
use crate::goal_flags::Branch;
use crate::hosting::updates::{self, REFRESH, SERVER_PATIENCE, call_line};
use crate::hosting::{Directory, LastSession, Terminal, confine_temporary_files, new_session};
use crate::output::{MAX_TEXT_BYTES, brief};

#[derive(Clone, Copy)]
pub(super) enum Wish<'a> {
    Set(&'a NewLoop, &'a Branch),
    Resume(&'a Steer),
}

/// The session that one command hosts in a directory, while it holds the lock.
pub(super) struct Place {
    last: LastSession,
    _lock: File,
}

struct Foreground<'a> {
    args: &'a Args,
    terminal: Arc<Terminal>,
    directory: Directory,
    workspace: Workspace,
    state_dir: PathBuf,
    session: Session,
    agent: Option<AgentKind>,
    place: Place,
    connection: Connection,
    /// Keeps a second agent out of the directory.
    _agents_lock: Option<File>,
}

/// Shell loops need no agent.
struct NoAgent {
    _signals: mpsc::Sender<Signal>,
}

impl Place {
    /// `None` while another command hosts the directory's loops.
    pub fn fresh(directory: &Directory, root: &Path) -> Result<Option<Self>> {
        let last = LastSession { session: new_session("loop", root)?, agent: None, conversation: None };
        Ok(directory.for_foreground_loops().try_lock()?.map(|lock| Self { last, _lock: lock }))
    }

    /// `None` unless the directory's last loop ran in the foreground, and its command has ended.
    pub fn left_by_last(directory: &Directory) -> Result<Option<Self>> {
        let (latest, own) = (directory.for_loops().last_session()?, directory.for_foreground_loops());
        let is_latest = |last: &LastSession| latest.is_some_and(|latest| latest.session == last.session);
        let Some(last) = own.last_session()?.filter(is_latest) else { return Ok(None) };
        Ok(own.try_lock()?.map(|lock| Self { last, _lock: lock }))
    }
}

pub(super) async fn run(args: &Args, place: Place, wish: Wish<'_>) -> Result<ExitCode> {
    let _scratch = confine_temporary_files()?;
    let interrupt = crate::signals::stop_signal()?;
    let Some(this) = interrupt.run_until_cancelled(Foreground::prepare(args, place, wish)).await.transpose()? else {
        return Ok(INTERRUPTED.into());
    };
    let (signals, signals_rx) = signal_channel();
    let Some(agent) = interrupt.run_until_cancelled(this.launch(signals)).await.transpose()? else {
        return Ok(INTERRUPTED.into());
    };
    let status = this.drive(&agent, signals_rx, wish, &interrupt).await;
    agent.close().await;
    status
}

impl<'a> Foreground<'a> {
    async fn prepare(args: &'a Args, place: Place, wish: Wish<'_>) -> Result<Self> {
        let (here, directory) = (std::env::current_dir()?, args.directory()?);
        let state_dir = args.scope.target.data_dir.resolve()?.path().to_owned();
        let agent = args.agent.clone().or(match wish {
            Wish::Set(new, _) => (new.kind != LoopKind::Shell).then_some(AgentKind::Opencode),
            Wish::Resume(_) => place.last.agent.as_deref().map(str::parse).transpose().map_err(usage)?,
        });
        let _agents_lock = agent.as_ref().map(|agent| agent.locate().and_then(|_| directory.lock())).transpose()?;
        if let Wish::Set(_, branch) = wish {
            branch.switch_in(&here).await?;
        }
        let (workspace, connection) =
            tokio::try_join!(Workspace::open(&here, &state_dir), args.scope.target.connect(Start::Always))?;
        let session = connection.client.session(place.last.session.clone());
        // Asking shows a wrong address or token before an agent is started.
        session.loops().await?;
        let terminal = Arc::new(Terminal::new());
        Ok(Self { args, terminal, directory, workspace, state_dir, session, agent, place, connection, _agents_lock })
    }

    async fn launch(&self, signals: mpsc::Sender<Signal>) -> Result<Arc<dyn Agent>> {
        let Some(agent) = &self.agent else { return Ok(Arc::new(NoAgent { _signals: signals })) };
        self.terminal.status(format!("starting {agent}"));
        let last = &self.place.last;
        let launch = Launch {
            directory: self.workspace.root().to_owned(),
            state_dir: self.directory.folder().to_owned(),
            conversation: last.conversation.clone().filter(|_| last.agent == Some(agent.to_string())),
            tools: Toolbox::new(&self.session),
            person: self.terminal.clone(),
            signals,
        };
        agent.launch(launch).await
    }

    async fn drive(
        &self,
        agent: &Arc<dyn Agent>,
        signals: mpsc::Receiver<Signal>,
        wish: Wish<'_>,
        interrupt: &CancellationToken,
    ) -> Result<ExitCode> {
        let (options, mut updates) =
            updates::watched(&self.session, &self.workspace, &self.state_dir, self.args.check_timeout);
        let mut runtime = Runtime::open(options, agent.clone(), signals).await?;
        // The server must know what this host can do, and what became of a run that a crash cut short.
        let Some(()) = interrupt.run_until_cancelled(runtime.flush()).await.transpose()? else {
            return Ok(INTERRUPTED.into());
        };
        self.start(wish, agent.conversation()).await?;
        let mut known = self.session.loops().await?;

        let stop = CancellationToken::new();
        let serving = tokio::spawn(runtime.run(stop.clone()));
        let watched = interrupt.run_until_cancelled(self.watch(&mut updates, &mut known)).await;
        if watched.is_none() {
            // It fails if they have just stopped or the server is away. Either way they can be resumed.
            timeout(SERVER_PATIENCE, Steer::pause_all().apply(&self.session)).await.ok();
        }
        stop.cancel();
        let served = serving.await?;
        while let Ok(update) = updates.try_recv() {
            self.show(update);
        }
        let status = self.conclude(&known).await;
        match watched {
            None => Ok(INTERRUPTED.into()),
            Some(watched) => served.and(watched).and(status),
        }
    }

    async fn start(&self, wish: Wish<'_>, conversation: Option<String>) -> Result<()> {
        let loops = match wish {
            Wish::Set(new, _) => vec![self.session.set_loop(new).await?],
            Wish::Resume(resume) => resume.apply(&self.session).await?,
        };
        let own = self.directory.for_foreground_loops();
        // Nothing would host them again.
        if let Some(earlier) = own.last_session()?.filter(|earlier| earlier.session != *self.session.id()) {
            let stopped = Steer::stop_all().apply(&self.connection.client.session(earlier.session.clone())).await;
            for old in stopped.unwrap_or_default() {
                self.line(format!("This replaces the unfinished loop {}.", old.name));
            }
            std::fs::remove_dir_all(session_folder(&self.state_dir, &earlier.session)).ok();
        }
        let agent = self.agent.as_ref().map(AgentKind::to_string);
        let last = LastSession { session: self.session.id().clone(), agent, conversation };
        own.remember(&last).and(self.directory.for_loops().remember(&last))?;
        self.line(show::describe_all(&loops));
        Ok(())
    }

    async fn watch(&self, updates: &mut mpsc::Receiver<Update>, known: &mut Vec<Loop>) -> Result<()> {
        let impatient = self.connection.client.clone().with_patience(Patience::None).session(self.session.id().clone());
        let (mut refresh, mut has_notice) = (interval(REFRESH), false);
        loop {
            tokio::select! {
                biased;
                update = updates.recv() => {
                    let Some(update) = update else { return Ok(()) };
                    if matches!(update, Update::Loop(LoopUpdate::Notice(_))) {
                        has_notice = true;
                        refresh.reset_immediately();
                    }
                    self.show(update);
                    continue;
                }
                _ = refresh.tick() => refresh.reset(),
            }
            self.connection.ensure_stack_runs()?;
            // The runtime tells of a server that is away.
            let Ok(Ok(loops)) = timeout(SERVER_PATIENCE, impatient.loops()).await else { continue };
            let going = loops.iter().filter(|state| state.phase == Phase::Active || state.running);
            let going: Vec<_> = going.map(|state| format!("{}: {}", state.name, show::situation(state))).collect();
            self.show_stops(known, &loops);
            // The last loop's notice comes first, since it carries the notify command. An active loop's is yet to come.
            has_notice &= loops.iter().all(|state| state.phase != Phase::Active);
            *known = loops;
            if going.is_empty() && has_notice {
                return Ok(());
            }
            self.terminal.status(going.join(" · "));
        }
    }

    fn show(&self, update: Update) {
        match update {
            Update::Loop(LoopUpdate::Notice(_)) => {}
            Update::Loop(update) => self.line(show::update(&update)),
            Update::ToolFinished(call) => self.line(format!("  {}", call_line(&call))),
            Update::TurnEnded(Outcome::Interrupted) => self.line("  the run was interrupted".to_owned()),
            Update::TurnEnded(Outcome::Failed { error, .. }) => {
                self.line(format!("  the run failed: {}", brief(&error, MAX_TEXT_BYTES)))
            }
            Update::Trouble(text) => self.terminal.warn(&text),
            _ => {}
        }
    }

    /// From the loops themselves, since a notice may be older than the resume that undid it.
    fn show_stops(&self, before: &[Loop], now: &[Loop]) {
        let stop = |state: &Loop| (state.name.clone(), state.created_at, state.runs, state.reason.clone());
        for state in now.iter().filter(|state| state.reason.is_some()) {
            if before.iter().all(|old| stop(old) != stop(state)) {
                self.line(format!("Loop {} is {}. {}", state.name, state.phase, show::situation(state)));
            }
        }
    }

    /// With `--json` only the end is printed.
    fn line(&self, line: String) {
        if !self.args.scope.format.json {
            self.terminal.line(line);
        }
    }

    async fn conclude(&self, known: &[Loop]) -> Result<ExitCode> {
        let loops = timeout(SERVER_PATIENCE, self.session.loops()).await??;
        self.show_stops(known, &loops);
        let open: Vec<_> = loops.iter().filter(|state| state.phase.is_open()).collect();
        let has_failed = |state: &&Loop| state.reason.as_ref().is_some_and(|why| why.code == ReasonCode::MaxFailures);
        let (status, advice) = match open.iter().all(has_failed) {
            _ if open.is_empty() => (0, ""),
            is_limited => (if is_limited { LIMITED } else { NEEDS_A_PERSON }, "\nGo on with `goalpost loop resume`."),
        };
        self.terminal.status("");
        self.args.scope.format.show(&Loops { loops }, |all| format!("\n{}{advice}", show::list(&all.loops)))?;
        Ok(status.into())
    }
}

#[async_trait]
impl Agent for NoAgent {
    async fn prompt(&self, _: &Prompt) -> Result<()> {
        bail!("this session has no agent")
    }

    async fn interrupt(&self) -> Result<()> {
        Ok(())
    }

    fn loop_kinds(&self) -> &'static [LoopKind] {
        &[LoopKind::Shell]
    }
}
