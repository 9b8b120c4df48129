//! What an adapter gives the runtime, and what it is given. An adapter only translates: it holds no goal logic.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use goalpost_schemas::{EventKind, LoopKind, ToolCall, Usage};
use tokio::sync::mpsc;

use crate::Toolbox;

/// Signals that may wait for the runtime. An adapter with more is held back.
const MAX_WAITING_SIGNALS: usize = 256;

/// One conversation with one agent. Every method returns promptly; what follows from it arrives as [`Signal`]s.
#[async_trait]
pub trait Agent: Send + Sync {
    /// Starts a turn. After `Ok`, exactly one [`Signal::TurnEnded`] follows, and no [`Signal::TurnStarted`].
    async fn prompt(&self, prompt: &Prompt) -> Result<()>;

    /// Asks the running turn to stop. It still ends with [`Signal::TurnEnded`].
    async fn interrupt(&self) -> Result<()>;

    /// The kinds of loop that can run in this conversation.
    fn loop_kinds(&self) -> &'static [LoopKind] {
        &[LoopKind::Prompt, LoopKind::Ask, LoopKind::Shell]
    }

    /// Like [`Self::prompt`], for the slash command in the text. False when it had nothing to do, and began no turn.
    async fn command(&self, _prompt: &Prompt) -> Result<bool> {
        bail!("this agent takes no slash commands")
    }

    /// Like [`Self::command`], for compacting the conversation.
    async fn compact(&self) -> Result<bool> {
        bail!("this agent cannot be asked to compact")
    }

    /// The message with which the agent ended its last turn.
    async fn closing_words(&self) -> Result<String> {
        Ok(String::new())
    }

    /// Follows a turn that began under an earlier host process, and signals all of it again.
    /// `prompt` is its [`Prompt::id`], unless a person began it. False means that the turn is lost.
    async fn rejoin(&self, _prompt: Option<&str>) -> Result<bool> {
        Ok(false)
    }

    /// Shows or hides the goal's tools, where the agent allows that.
    async fn offer_tools(&self, _offered: bool) {}

    /// Shows one line to the person in the agent's own interface. The model must not see it.
    async fn notify(&self, _line: &str) {}

    /// False while it cannot take a prompt. A round stays on offer until a signal finds it ready.
    fn is_ready(&self) -> bool {
        true
    }

    /// No turn is running, and the server has had every event so far.
    fn at_rest(&self) {}

    /// The agent's own name for this conversation, which [`Launch::conversation`] continues.
    fn conversation(&self) -> Option<String> {
        None
    }

    /// The agent's provider, if it can be asked apart from the agent.
    fn model(&self) -> Option<Arc<dyn Model>> {
        None
    }

    /// Ends every process that the adapter started.
    async fn close(&self) {}
}

#[derive(Clone, Debug)]
pub struct Prompt {
    /// 32 hex digits that rise with time, and that no other prompt has.
    pub id: String,
    pub text: String,
    /// The number of the round, or of the loop's run.
    pub round: u64,
    pub of_loop: Option<String>,
}

/// What happened in the conversation, in order.
#[derive(Clone, Debug, PartialEq)]
pub enum Signal {
    /// A turn that the runtime did not ask for. `item` is the queued message that it takes, if any.
    TurnStarted {
        item: Option<String>,
    },
    /// As the agent gave it: the runtime masks and shortens it, and sets `changes_files`.
    ToolFinished(ToolCall),
    /// Tokens since the last `Spent`.
    Spent(Usage),
    TurnEnded(Outcome),
    /// An event that needs no help: inbox, holds, restart, compaction, move, fork and deletion.
    Event(EventKind),
    /// The agent exited or cannot be reached, for this reason. Nothing follows.
    Gone(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Succeeded,
    /// `retry_after_s` marks a failure that will pass, such as a rate limit.
    Failed {
        error: String,
        retry_after_s: Option<f64>,
    },
    /// By the person, or by [`Agent::interrupt`]; the runtime knows which.
    Interrupted,
}

pub fn signal_channel() -> (mpsc::Sender<Signal>, mpsc::Receiver<Signal>) {
    mpsc::channel(MAX_WAITING_SIGNALS)
}

/// What an adapter needs to start an agent of its own.
pub struct Launch {
    pub directory: PathBuf,
    /// A private folder outside the workspace, for logs and the like.
    pub state_dir: PathBuf,
    /// An earlier [`Agent::conversation`]. Prompts stand alone, so a new one will do when it cannot be continued.
    pub conversation: Option<String>,
    pub tools: Toolbox,
    pub person: Arc<dyn Person>,
    pub signals: mpsc::Sender<Signal>,
}

/// Whoever answers the agent's questions and requests for permission. The adapter holds the goal meanwhile.
#[async_trait]
pub trait Person: Send + Sync {
    /// False at once when nobody is there.
    async fn permits(&self, action: &str) -> bool;

    /// One of `choices` or the person's own words. `None` at once when nobody is there.
    async fn answers(&self, question: &str, choices: &[String]) -> Option<String>;
}

/// A model behind the agent's own account.
#[async_trait]
pub trait Model: Send + Sync {
    /// Asks in a fresh conversation that has no tools, no history and no project instructions.
    async fn ask(&self, system: &str, user: &str) -> Result<Answer>;
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub text: String,
    /// False when the answer was cut off or filtered.
    pub finished: bool,
    pub usage: Usage,
}

/// An error of [`Model::ask`] that asking again would not mend.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);
