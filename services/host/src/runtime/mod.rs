//! Serves one session for any agent: carries out its commands, and reports what the agent does.

mod checkpoints;
mod commands;
mod loops;
mod memory;
mod outbox;
mod turns;
mod uplink;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use goalpost_client::Session;
use goalpost_schemas::{
    CheckResult, EventKind, Hash, InterruptedBy, LoopRun, Phase, ReasonCode, SessionId, ToolCall, Usage,
};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use self::loops::Loops;
pub use self::loops::{LoopUpdate, loop_prompt};
use self::memory::{Folder, Memory};
use self::uplink::Uplink;
use crate::workspace::{Baseline, Evidence, Workspace};
use crate::{Agent, Outcome, Prompt, Signal};

const HEARTBEAT: Duration = Duration::from_secs(60);
/// How long the agent, and then the server, are waited for at the end. What is not sent stays in the outbox.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(5);

pub struct Options {
    pub session: Session,
    pub workspace: Workspace,
    /// The outbox is kept in [`session_folder`] under it.
    pub state_dir: PathBuf,
    pub check_time_limit: Duration,
    /// The agent outlives this process, so stopping leaves its turn for the next runtime to rejoin.
    pub agent_outlives_host: bool,
    pub observer: Observer,
}

/// Called from the runtime's task, so it must not block.
pub type Observer = Arc<dyn Fn(Update) + Send + Sync>;

/// What a person may want to see. Text in it is masked, but not yet safe for a terminal.
#[derive(Clone, Debug)]
pub enum Update {
    RoundStarted {
        round: u64,
    },
    ToolFinished(ToolCall),
    Checking,
    Checked(Vec<CheckResult>),
    TurnEnded(Outcome),
    Notice {
        text: String,
        phase: Phase,
        code: ReasonCode,
    },
    Loop(LoopUpdate),
    /// Something went wrong that does not stop the runtime.
    Trouble(String),
}

pub struct Runtime {
    options: Options,
    agent: Arc<dyn Agent>,
    signals: mpsc::Receiver<Signal>,
    uplink: Uplink,
    folder: Folder,
    memory: Memory,
    attached: Option<Attachment>,
    /// A goal or a loop ended and there is no goal now, or the session has left.
    is_over: bool,
    offer: Option<Offer>,
    /// The prompt whose claim the server has yet to answer.
    claim: Option<Prompt>,
    /// Since the running turn began, or since the last one ended.
    spent: Usage,
    /// Who asked the turn to stop, and when the agent must have done so.
    interruption: Option<(InterruptedBy, Instant)>,
    /// The checks and the diff of a turn that the agent has finished.
    gathering: Option<AbortOnDropHandle<Result<Evidence>>>,
    /// Files changed while later calls were already waiting, so those may have done it.
    change_is_unattributed: bool,
    loops: Loops,
    /// Checkpoints and notify commands, which are finished before the runtime ends.
    chores: TaskTracker,
    checkpointing: Option<JoinHandle<()>>,
}

struct Attachment {
    goal: String,
    checks: Vec<String>,
    baseline: Baseline,
}

struct Offer {
    seq: u64,
    work: Work,
}

enum Work {
    Round { round: u64, prompt: String },
    Run(Box<LoopRun>),
}

/// Where a session's outbox is kept. It exists from the first runtime's start until its goal and loops have ended.
pub fn session_folder(state_dir: &Path, session: &SessionId) -> PathBuf {
    state_dir.join("sessions").join(Hash::of([session.as_str()]).to_string())
}

impl Runtime {
    /// Takes over from any earlier runtime of this session. Nothing is claimed before [`Self::run`].
    pub async fn open(options: Options, agent: Arc<dyn Agent>, signals: mpsc::Receiver<Signal>) -> Result<Self> {
        let folder = Folder::lock(session_folder(&options.state_dir, options.session.id()))?;
        let mut runtime = Self {
            uplink: Uplink::open(&options.session, &folder.path().join("outbox.jsonl"), options.observer.clone())?,
            memory: folder.load()?,
            folder,
            options,
            agent,
            signals,
            attached: None,
            is_over: false,
            offer: None,
            claim: None,
            spent: Usage::default(),
            interruption: None,
            gathering: None,
            change_is_unattributed: false,
            loops: Loops::default(),
            chores: TaskTracker::new(),
            checkpointing: None,
        };
        runtime.recover().await?;
        runtime.uplink.send(EventKind::HostReady { loop_kinds: runtime.agent.loop_kinds().to_vec() })?;
        Ok(runtime)
    }

    /// Reports that the agent's process is a new one, which disarms the goal.
    pub fn report_restart(&mut self) -> Result<()> {
        self.pass_on(EventKind::HostRestarted)
    }

    /// Returns once the server has every event so far, those of an earlier runtime included.
    pub async fn flush(&mut self) -> Result<()> {
        self.uplink.flush().await
    }

    /// Serves the session until `stop`, or until its goal and its loops have ended and all is reported.
    pub async fn run(mut self, stop: CancellationToken) -> Result<()> {
        let served = self.serve(&stop).await;
        let stopped = self.shut_down().await;
        self.chores.close();
        self.chores.wait().await;
        let has_no_goal = self.is_over && self.attached.is_none() && self.is_idle();
        if has_no_goal && timeout(SHUTDOWN_PATIENCE, self.has_open_loop()).await == Ok(false) {
            self.folder.remove()?;
        }
        served.and(stopped)
    }

    async fn serve(&mut self, stop: &CancellationToken) -> Result<()> {
        // A turn that ended while no runtime ran needs the goal's baseline and checks.
        let Some(caught_up) = stop.run_until_cancelled(self.catch_up()).await else { return Ok(()) };
        caught_up?;
        let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while !(self.is_over && self.is_idle()) || stop.run_until_cancelled(self.has_open_loop()).await == Some(true) {
            self.look_if_due().await?;
            self.claim_offer()?;
            if self.is_idle() {
                self.agent.at_rest();
            }
            let deadline = self.interruption.map(|(_, deadline)| deadline);
            let next_look = self.loops.watching.next_look;
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                news = self.uplink.next(), if self.claim.is_none() || self.signals.is_empty() || self.uplink.is_full() => {
                    self.on_news(news?).await?;
                }
                signal = self.signals.recv(), if !self.uplink.is_full() && self.loops.step.is_none() => {
                    self.on_signal(signal.unwrap_or_else(|| Signal::Gone("the agent has gone".into()))).await?;
                }
                evidence = finish(&mut self.gathering) => self.on_evidence(evidence)?,
                next = finish(&mut self.loops.step) => self.on_step(next).await?,
                () = sleep_until(next_look.unwrap_or_else(Instant::now)), if next_look.is_some() => {}
                _ = heartbeat.tick() => self.beat()?,
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                    self.end_turn(Outcome::Interrupted, None)?;
                    bail!("the agent did not stop when it was interrupted");
                }
            }
        }
        Ok(())
    }

    async fn catch_up(&mut self) -> Result<()> {
        self.uplink.read_commands().await?;
        while let Some(news) = self.uplink.unread() {
            self.on_news(news).await?;
        }
        self.memory.has_caught_up = true;
        self.remember()
    }

    /// The adapter signals again whatever is still open.
    async fn recover(&mut self) -> Result<()> {
        if let Some(turn) = &self.memory.turn
            && (turn.run.as_ref().is_some_and(|run| !run.is_with_agent)
                || !self.agent.rejoin(turn.command.map(|_| turn.id.as_str())).await?)
        {
            return self.report_restart();
        }
        let inbox = self.memory.inbox.iter().map(|item| EventKind::InboxRemoved { item: item.clone() });
        let holds = self.memory.holds.iter().map(|hold| EventKind::HoldEnded { hold: hold.clone() });
        inbox.chain(holds).collect::<Vec<_>>().into_iter().try_for_each(|event| self.pass_on(event))
    }

    async fn shut_down(&mut self) -> Result<()> {
        if self.memory.turn.is_some() && (!self.options.agent_outlives_host || self.loops.step.is_some()) {
            timeout(SHUTDOWN_PATIENCE, self.stop_turn()).await.unwrap_or(Ok(()))?;
            self.interruption = Some((InterruptedBy::Shutdown, Instant::now()));
            self.end_turn(Outcome::Interrupted, None)?;
        }
        timeout(SHUTDOWN_PATIENCE, self.uplink.flush()).await.unwrap_or(Ok(()))
    }

    /// Waits for the turn's last calls and tokens.
    async fn stop_turn(&mut self) -> Result<()> {
        if !self.interrupt(InterruptedBy::Shutdown).await? {
            return Ok(());
        }
        loop {
            match self.signals.recv().await {
                None | Some(Signal::TurnEnded(_) | Signal::Gone(_)) => return Ok(()),
                Some(signal) => self.on_signal(signal).await?,
            }
        }
    }

    fn is_idle(&self) -> bool {
        self.memory.turn.is_none() && self.signals.is_empty() && self.uplink.is_quiet()
    }

    fn remember(&self) -> Result<()> {
        self.folder.save(&self.memory)
    }

    fn tell(&self, update: Update) {
        (self.options.observer)(update);
    }
}

fn new_id() -> String {
    uuid::Uuid::now_v7().simple().to_string()
}

/// The result of the task in `slot`, which is then emptied. Never ready while it is empty. Cancel safe.
async fn finish<T>(slot: &mut Option<AbortOnDropHandle<T>>) -> T {
    let Some(task) = slot else { return std::future::pending().await };
    let result = task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
    *slot = None;
    result
}
