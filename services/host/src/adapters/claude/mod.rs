//! Claude Code, through its hooks.
//!
//! Hooks cannot start a turn. A round can only be handed to a hook that is waiting: the one for `/goalpost`, or the
//! `Stop` hook at the end of a turn. While none is, and no turn runs, the goal is under a hold.

mod hook;
mod settings;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use goalpost_client::{Patience, Session};
use goalpost_schemas::{EventKind, Goal, Phase};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

pub use self::hook::{Answer, COMMAND, Hook};
use self::hook::{BackgroundTask, HookEvent, ToolUse};
pub use self::settings::{install, uninstall};
use crate::{Agent, Outcome, Prompt, Signal};

const IDLE_HOLD: &str = "claude-idle";
const IDLE: &str = "Claude Code is idle; send it a message to go on";
/// How often a waiting hook makes sure that a round may still come.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// After this many looks without an answer, Claude is let go.
const MAX_FAILED_LOOKS: usize = 3;
const SERVER_PATIENCE: Duration = Duration::from_secs(5);

pub struct Claude {
    session: Session,
    signals: mpsc::Sender<Signal>,
    state: Mutex<State>,
    /// Whether the server has every event so far.
    reported: watch::Sender<bool>,
    goal_changed: Notify,
    needs_runtime: CancellationToken,
}

#[derive(Default)]
struct State {
    has_had_goal: bool,
    turn_is_running: bool,
    /// goalpost ended the turn, and Claude has yet to be told.
    must_halt: bool,
    waiting_hook: Option<oneshot::Sender<String>>,
}

/// What `/goalpost` did.
pub struct Commanded {
    pub text: String,
    /// The person asked for work, not just for news.
    pub wants_round: bool,
}

impl Claude {
    pub fn new(session: &Session, signals: mpsc::Sender<Signal>) -> Arc<Self> {
        let session = session.client().clone().with_patience(Patience::None).session(session.id().clone());
        let (state, reported, goal_changed) = (Mutex::default(), watch::Sender::new(false), Notify::new());
        Arc::new(Self { session, signals, state, reported, goal_changed, needs_runtime: CancellationToken::new() })
    }

    /// Run the runtime only after this. Before `/goalpost` has set a new goal, it would end on finding the last one over.
    pub async fn until_runtime_is_needed(&self) {
        self.needs_runtime.cancelled().await;
    }

    /// Answers `/goalpost`, which `command` carries out. `hung_up` is ready when Claude Code gives up on the hook.
    pub async fn on_command(&self, command: impl Future<Output = Result<Commanded>>, hung_up: impl Future) -> Answer {
        // No hook tells of Esc. Its end must be in before the command, or it would stop the new goal.
        let was_interrupted = self.is_in_turn();
        self.go_idle(Outcome::Interrupted).await;
        if was_interrupted {
            self.needs_runtime.cancel();
            timeout(SERVER_PATIENCE, self.all_reported()).await.ok();
        }
        let commanded = command.await;
        self.needs_runtime.cancel();
        let remark = match commanded {
            Ok(Commanded { text, wants_round: true }) => text,
            Ok(Commanded { text, .. }) => return Answer::Block(text),
            Err(error) => return Answer::Block(format!("goalpost: {error:#}")),
        };
        match self.next_round(Signal::Event(EventKind::HoldEnded { hold: IDLE_HOLD.into() }), hung_up).await {
            Ok(prompt) => Answer::Begin { prompt, remark },
            Err(why) => Answer::Block(format!("{remark}\n{why}")),
        }
    }

    pub async fn on_hook(&self, hook: Hook, hung_up: impl Future) -> Answer {
        self.needs_runtime.cancel();
        let must_halt = std::mem::take(&mut self.state.lock().must_halt);
        match hook.event {
            HookEvent::PostToolUse(_) | HookEvent::Stop { .. } if must_halt => {
                return Answer::Halt("goalpost interrupted the round".into());
            }
            HookEvent::UserPromptSubmit { .. } => {
                self.end_turn(Outcome::Interrupted).await;
                self.begin_turn().await;
            }
            HookEvent::PostToolUse(used) => self.on_tool(used).await,
            HookEvent::Stop { background_tasks } => return self.on_stop(&background_tasks, hung_up).await,
            HookEvent::StopFailure { error, error_details, last_assistant_message } => {
                let details = error_details.into_iter().chain(last_assistant_message).find(|text| !text.is_empty());
                let error = details.map_or(error.clone(), |details| format!("{error}: {details}"));
                // Nothing could start the retry.
                self.go_idle(Outcome::Failed { error, retry_after_s: None }).await;
            }
            HookEvent::SessionEnd => {
                self.send(Signal::Event(EventKind::HostRestarted)).await;
                *self.state.lock() = State::default();
                timeout(SERVER_PATIENCE, self.all_reported()).await.ok();
            }
            HookEvent::Other => {}
        }
        Answer::Nothing
    }

    pub fn is_in_turn(&self) -> bool {
        self.state.lock().turn_is_running
    }

    pub fn has_had_goal(&self) -> bool {
        self.state.lock().has_had_goal
    }

    /// False when the server cannot say.
    pub async fn has_no_open_goal(&self) -> bool {
        self.look().await.is_ok_and(|goal| goal.is_none_or(|goal| !goal.phase.is_open()))
    }

    async fn on_tool(&self, used: ToolUse) {
        let is_interrupt = used.is_interrupt;
        if let Some(call) = used.into_call() {
            self.send(Signal::ToolFinished(call)).await;
        }
        if is_interrupt {
            self.go_idle(Outcome::Interrupted).await;
        }
    }

    async fn on_stop(&self, tasks: &[BackgroundTask], hung_up: impl Future) -> Answer {
        self.begin_turn().await;
        let is_inactive = self.look().await.is_ok_and(|goal| goal.is_none_or(|goal| goal.phase != Phase::Active));
        if is_inactive || tasks.iter().any(BackgroundTask::wakes_claude) {
            self.go_idle(Outcome::Succeeded).await;
            return Answer::Nothing;
        }
        self.state.lock().turn_is_running = false;
        self.next_round(Signal::TurnEnded(Outcome::Succeeded), hung_up).await.map_or_else(Answer::Remark, Answer::Block)
    }

    /// Sends `cue`, and waits for the round that follows. Otherwise says why none does.
    async fn next_round(&self, cue: Signal, hung_up: impl Future) -> Result<String, String> {
        let (waiting, mut round) = oneshot::channel();
        self.state.lock().waiting_hook = Some(waiting);
        self.send(cue).await;
        let why = tokio::select! {
            Ok(prompt) = &mut round => return Ok(prompt),
            why = self.no_round_coming() => why,
            _ = hung_up => String::new(),
        };
        self.state.lock().waiting_hook = None;
        if let Ok(prompt) = round.try_recv() {
            return Ok(prompt);
        }
        self.send(idle_hold()).await;
        Err(format!("goalpost: {why}"))
    }

    /// A goal that is not armed may yet be armed by the turn's end, so that must have been reported first.
    async fn no_round_coming(&self) -> String {
        let mut failed_looks = 0;
        loop {
            timeout(LOOK_INTERVAL, self.goal_changed.notified()).await.ok();
            let (is_reported, is_over) = (*self.reported.borrow(), self.signals.is_closed());
            match self.look().await {
                Ok(None) => return "the goal was cleared".into(),
                Ok(Some(Goal { phase, reason: Some(reason), .. })) if is_reported || is_over => {
                    return format!("the goal is {phase}. {}", reason.message);
                }
                Ok(Some(_)) if is_over => return "its host stopped; send a message to go on".into(),
                Ok(Some(_)) => failed_looks = 0,
                Err(error) if failed_looks + 1 == MAX_FAILED_LOOKS => return format!("{error:#}"),
                Err(_) => failed_looks += 1,
            }
        }
    }

    async fn look(&self) -> Result<Option<Goal>> {
        Ok(timeout(SERVER_PATIENCE, self.session.goal()).await.context("the server does not answer")??)
    }

    async fn begin_turn(&self) {
        if !std::mem::replace(&mut self.state.lock().turn_is_running, true) {
            self.send(Signal::TurnStarted { item: None }).await;
            self.send(Signal::Event(EventKind::HoldEnded { hold: IDLE_HOLD.into() })).await;
        }
    }

    async fn end_turn(&self, outcome: Outcome) {
        if std::mem::take(&mut self.state.lock().turn_is_running) {
            self.send(Signal::TurnEnded(outcome)).await;
        }
    }

    /// The hold goes first, so that no round is offered in between.
    async fn go_idle(&self, outcome: Outcome) {
        self.send(idle_hold()).await;
        self.end_turn(outcome).await;
    }

    async fn send(&self, signal: Signal) {
        if let Ok(slot) = self.signals.reserve().await {
            self.reported.send_modify(|reported| {
                slot.send(signal);
                *reported = false;
            });
        }
    }

    async fn all_reported(&self) {
        let mut reported = self.reported.subscribe();
        tokio::select! {
            _ = reported.wait_for(|reported| *reported) => {}
            () = self.signals.closed() => {}
        }
    }
}

fn idle_hold() -> Signal {
    Signal::Event(EventKind::HoldStarted { hold: IDLE_HOLD.into(), why: Some(IDLE.into()), expires_in_s: None })
}

#[async_trait]
impl Agent for Claude {
    /// Hooks cannot wake a session that is idle.
    fn loop_kinds(&self) -> &'static [goalpost_schemas::LoopKind] {
        &[]
    }

    async fn prompt(&self, prompt: &Prompt) -> Result<()> {
        let mut state = self.state.lock();
        state.waiting_hook.take().and_then(|hook| hook.send(prompt.text.clone()).ok()).ok_or_else(|| anyhow!(IDLE))?;
        state.turn_is_running = true;
        Ok(())
    }

    fn is_ready(&self) -> bool {
        self.state.lock().waiting_hook.is_some()
    }

    /// Claude hears of it after its next tool call.
    async fn interrupt(&self) -> Result<()> {
        let mut state = self.state.lock();
        if std::mem::take(&mut state.turn_is_running) {
            state.must_halt = true;
            self.signals.try_send(idle_hold())?;
            self.signals.try_send(Signal::TurnEnded(Outcome::Interrupted))?;
        }
        Ok(())
    }

    /// Claude goes on without its host, and the next hook starts another.
    async fn rejoin(&self, _prompt: Option<&str>) -> Result<bool> {
        self.state.lock().turn_is_running = true;
        Ok(true)
    }

    /// The tools come from `goalpost mcp`, but this is how an adapter hears of a goal.
    async fn offer_tools(&self, _offered: bool) {
        self.state.lock().has_had_goal = true;
    }

    async fn notify(&self, _line: &str) {
        self.goal_changed.notify_one();
    }

    fn at_rest(&self) {
        self.reported.send_modify(|reported| *reported = self.signals.capacity() == self.signals.max_capacity());
    }
}
