//! Starts a runtime for each of a server's sessions that has a goal or a loop.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use backon::{ExponentialBuilder, Retryable};
use futures::StreamExt;
use goalpost_client::{Client, Patience, Session};
use goalpost_host::adapters::opencode::{Conversation, Server, Sessions};
use goalpost_host::runtime::{Options, Runtime, Update, session_folder};
use goalpost_host::workspace::Workspace;
use goalpost_host::{Agent, Toolbox, signal_channel};
use goalpost_local::DataDir;
use goalpost_schemas::{CommandKind, Phase, SessionCommands, SessionId};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Args, slash};
use crate::connection::{Connection, Start, Target};
use crate::hosting::Verifier;
use crate::wording::reword;

/// Sessions with an open goal or loop. Each holds one long poll.
const MAX_SESSIONS: usize = 1000;
/// Each session also has a lock, an outbox and the pipes of a check. Checks inherit the limit, so it is no higher.
pub(super) const OPEN_FILES: u64 = 10 * MAX_SESSIONS as u64;
/// For what an earlier host had yet to report.
const FLUSH_PATIENCE: Duration = Duration::from_secs(15);
const STACK_CHECK_INTERVAL: Duration = Duration::from_secs(5);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(5);

pub(super) struct Host {
    server: Server,
    target: Target,
    pub data_dir: DataDir,
    check_time_limit: Duration,
    /// The server outlives this process, and all of its sessions are ours. A plugin's host shares the sessions with
    /// any other terminal in the directory, so it serves only those that are used in its own.
    is_fleet: bool,
    link: tokio::sync::Mutex<Option<Arc<Link>>>,
    /// Held while a runtime is started, so that a session never gets two.
    starting: tokio::sync::Mutex<()>,
    served: Mutex<HashMap<SessionId, Served>>,
    /// The sessions in which a person has used `/goal` or `/loop`, with where they want the report.
    pub commanded: Mutex<HashMap<SessionId, Option<PathBuf>>>,
    /// The sessions that are being tried until they can be served.
    wanted: Mutex<HashSet<SessionId>>,
    failure: Mutex<Option<anyhow::Error>>,
    tasks: TaskTracker,
    stop: CancellationToken,
}

pub(super) struct Link {
    pub connection: Connection,
    pub verifier: Verifier,
}

struct Served {
    conversation: Arc<Conversation>,
    workspace: Workspace,
    tools: Toolbox,
}

impl Host {
    pub fn new(server: Server, args: &Args, stop: CancellationToken) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            server,
            target: args.target.clone(),
            data_dir: args.target.data_dir.resolve()?,
            check_time_limit: args.check_timeout.limit(),
            is_fleet: args.plugin_folder.is_none(),
            link: Default::default(),
            starting: Default::default(),
            served: Mutex::default(),
            commanded: Mutex::default(),
            wanted: Mutex::default(),
            failure: Mutex::default(),
            tasks: TaskTracker::new(),
            stop,
        }))
    }

    /// Connects on first use, which may start the local stack.
    pub async fn link(self: &Arc<Self>) -> Result<Arc<Link>> {
        let mut slot = self.link.lock().await;
        if let Some(link) = &*slot {
            return Ok(link.clone());
        }
        let connection = self.target.connect(Start::Always).await?;
        connection.client.whoami().await?;
        let link = Arc::new(Link { verifier: Verifier::of(&connection)?, connection });
        self.spawn(self.clone().follow(link.connection.client.clone()));
        self.spawn(self.clone().end_with_stack(link.clone()));
        Ok(slot.insert(link).clone())
    }

    /// The next host, which the plugin starts by itself, starts another stack.
    async fn end_with_stack(self: Arc<Self>, link: Arc<Link>) {
        loop {
            tokio::time::sleep(STACK_CHECK_INTERVAL).await;
            if let Err(error) = link.connection.ensure_stack_runs() {
                return self.fail(error);
            }
        }
    }

    fn fail(&self, error: anyhow::Error) {
        self.failure.lock().get_or_insert(error);
        self.stop.cancel();
    }

    pub async fn until_stopped(&self) -> Result<()> {
        self.stop.cancelled().await;
        self.tasks.close();
        self.tasks.wait().await;
        // A local stack that ran only for this host stops now.
        self.link.lock().await.take();
        self.failure.lock().take().map_or(Ok(()), Err)
    }

    pub async fn conversation(&self, id: &SessionId) -> Result<Option<Conversation>> {
        Conversation::find(&self.server, id.as_str(), self.is_fleet).await
    }

    /// Serves the session if an earlier host left its goal or a loop open.
    pub async fn take_over(self: &Arc<Self>, id: &SessionId) -> Result<()> {
        if session_folder(self.data_dir.path(), id).exists() { self.serve(id).await } else { Ok(()) }
    }

    /// Does nothing if the session is served already, or is not this server's.
    pub async fn serve(self: &Arc<Self>, id: &SessionId) -> Result<()> {
        if self.served.lock().contains_key(id) {
            return Ok(());
        }
        let _starting = self.starting.lock().await;
        if self.served.lock().contains_key(id) {
            return Ok(());
        }
        let Some(conversation) = self.conversation(id).await?.map(Arc::new) else { return Ok(()) };
        ensure!(self.served.lock().len() < MAX_SESSIONS, "one host serves at most {MAX_SESSIONS} goals at once");
        let link = self.link().await?;
        let session = link.connection.client.session(id.clone());
        let workspace = self.workspace(Path::new(conversation.directory())).await?;
        let runtime = self.open_runtime(&session, &conversation, workspace.clone()).await?;
        let loan = link.verifier.borrow_from(&*conversation, id).await?;
        let served = Served { conversation: conversation.clone(), workspace, tools: Toolbox::new(&session) };
        self.served.lock().insert(id.clone(), served);
        let host = self.clone();
        self.tasks.spawn(async move {
            let ended = runtime.run(host.stop.clone()).await;
            drop(loan);
            host.served.lock().remove(session.id());
            host.stop.run_until_cancelled(host.after_runtime(&session, &conversation, ended)).await;
        });
        Ok(())
    }

    async fn open_runtime(
        self: &Arc<Self>,
        session: &Session,
        conversation: &Arc<Conversation>,
        workspace: Workspace,
    ) -> Result<Runtime> {
        let state_dir = self.data_dir.path().to_owned();
        let was_served = session_folder(&state_dir, session.id()).exists();
        let observer = {
            let (host, session, conversation) = (self.clone(), session.clone(), conversation.clone());
            move |update| host.observe(&session, &conversation, update)
        };
        let options = Options {
            session: session.clone(),
            workspace,
            state_dir,
            check_time_limit: self.check_time_limit,
            agent_outlives_host: self.is_fleet,
            observer: Arc::new(observer),
        };
        let (signals, signals_rx) = signal_channel();
        let mut runtime = Runtime::open(options, conversation.clone(), signals_rx).await?;
        // Opening a terminal again must not start a round before the person has said a word.
        if was_served && !self.is_fleet && !conversation.is_busy().await? {
            runtime.report_restart()?;
        }
        tokio::time::timeout(FLUSH_PATIENCE, runtime.flush()).await.context("goalpost is out of reach")??;
        conversation.watch(signals).await?;
        Ok(runtime)
    }

    /// Sessions in one directory share what is known of its files.
    async fn workspace(&self, directory: &Path) -> Result<Workspace> {
        let root = directory.canonicalize().with_context(|| format!("cannot open {}", directory.display()))?;
        let known =
            self.served.lock().values().map(|served| &served.workspace).find(|known| known.root() == root).cloned();
        match known {
            Some(workspace) => Ok(workspace),
            None => Workspace::open(&root, self.data_dir.path()).await,
        }
    }

    /// A goal may have been set just as the runtime ended, and a fleet has nobody to start it again after an error.
    async fn after_runtime(self: &Arc<Self>, session: &Session, conversation: &Conversation, ended: Result<()>) {
        if let Err(error) = &ended {
            tracing::warn!(session = %session.id(), "{error:#}");
            conversation.notify(&format!("{error:#}")).await;
            if !self.is_fleet {
                return;
            }
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
        }
        let goal = session.goal().await.ok().flatten();
        let has_loop = session.loops().await.is_ok_and(|loops| loops.iter().any(|state| state.phase == Phase::Active));
        if ended.is_err() || has_loop || goal.is_some_and(|goal| goal.armed || (self.is_fleet && goal.phase.is_open()))
        {
            self.want(session.id().clone());
        }
    }

    async fn follow(self: Arc<Self>, client: Client) {
        let mut news = client.with_patience(Patience::Endless).follow_commands();
        while let Some(commands) = news.next().await {
            match commands {
                Ok(commands) if self.concerns(&commands) => self.want(commands.session),
                Ok(_) => {}
                Err(error) => self.fail(anyhow::Error::new(error).context("cannot read commands")),
            }
        }
    }

    fn concerns(&self, SessionCommands { session, commands, .. }: &SessionCommands) -> bool {
        let has_work = commands.iter().any(|command| match &command.kind {
            CommandKind::Watch { loops } => !loops.is_empty(),
            kind => matches!(kind, CommandKind::Attach { .. } | CommandKind::Round { .. } | CommandKind::Run(_)),
        });
        // opencode answers other names with an error, not with "not found".
        let may_be_ours = if self.is_fleet {
            session.as_str().starts_with("ses")
        } else {
            self.commanded.lock().contains_key(session)
        };
        may_be_ours && (has_work || (self.is_fleet && session_folder(self.data_dir.path(), session).exists()))
    }

    /// Tries until the session is served, since opencode or goalpost may be restarting.
    fn want(self: &Arc<Self>, id: SessionId) {
        if !self.wanted.lock().insert(id.clone()) {
            return;
        }
        let host = self.clone();
        self.spawn(async move {
            let backoff = ExponentialBuilder::new().with_max_delay(Duration::from_secs(30)).without_max_times();
            let tell = |error: &anyhow::Error, _| tracing::warn!(session = %id, "cannot serve it yet: {error:#}");
            (|| host.serve(&id)).retry(backoff).notify(tell).await.ok();
            host.wanted.lock().remove(&id);
        });
    }

    fn observe(self: &Arc<Self>, session: &Session, conversation: &Arc<Conversation>, update: Update) {
        if let Update::Trouble(text) | Update::Notice { text, .. } = &update {
            tracing::info!(session = %session.id(), "{text}");
        }
        if !matches!(update, Update::ToolFinished(_) | Update::Checked(_)) {
            let report_to = self.commanded.lock().get(session.id()).cloned().flatten();
            self.spawn(slash::keep_informed(session.clone(), conversation.clone(), update, report_to));
        }
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stop.clone().run_until_cancelled_owned(work));
    }
}

#[async_trait]
impl Sessions for Host {
    fn tools(&self, session: &str) -> Option<Toolbox> {
        let served = self.served.lock();
        let served = served.get(&session.parse().ok()?)?;
        served.conversation.offers_tools().then(|| served.tools.clone())
    }

    async fn wake(self: Arc<Self>, session: &str) -> Result<()> {
        let id = session.parse().map_err(anyhow::Error::msg)?;
        self.take_over(&id).await.context("this session's goal is not being followed")
    }

    async fn command(self: Arc<Self>, session: &str, arguments: &str) -> Result<String> {
        slash::carry_out(&self, session.parse().map_err(anyhow::Error::msg)?, arguments).await.map_err(reword)
    }

    async fn loop_command(self: Arc<Self>, session: &str, arguments: &str) -> Result<String> {
        slash::carry_out_loop(&self, session.parse().map_err(anyhow::Error::msg)?, arguments).await.map_err(reword)
    }
}
