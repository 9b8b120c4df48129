//! What a host is told to do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{LoopRun, Phase, Problem, ReasonCode, SessionId, TenantId, Watched};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Command {
    /// Rises within the session.
    pub seq: u64,
    #[serde(flatten)]
    pub kind: CommandKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum CommandKind {
    /// Take this goal's baseline if there is none yet, and offer the tools.
    Attach { goal: String, checks: Vec<String> },
    /// Stop running this goal's checks and sending evidence.
    Detach { goal: String },
    /// Claim it with `session.execution.started`, then give the prompt to the agent.
    Round { goal: String, round: u64, prompt: String, checks: Vec<String>, metadata: RoundMetadata },
    /// Stop the round whose `seq` is `command`, if it is still running.
    Interrupt { command: u64 },
    /// One line for the person, never for the model.
    Notice { goal: String, text: String, phase: Phase, code: ReasonCode },
    /// A loop's run. Claim it like a round, and end it with the same events.
    Run(Box<LoopRun>),
    /// Report changes to these paths with `session.loop.changed`. It replaces the list before it.
    Watch { loops: Vec<Watched> },
    /// A loop is no longer active. Show the line to the person, and run the shell command `notify`, once.
    LoopNotice {
        #[serde(rename = "loop")]
        name: String,
        text: String,
        phase: Phase,
        code: ReasonCode,
        notify: Option<String>,
    },
    /// A type from a later release, which hosts ignore.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RoundMetadata {
    pub source: String,
    pub round: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Commands {
    pub commands: Vec<Command>,
}

/// New commands of one session, as NATS and the tenant-wide stream carry them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SessionCommands {
    pub tenant: TenantId,
    pub session: SessionId,
    /// The highest `seq` issued before these. A reader that has not seen it missed something, and reads again.
    pub previous: u64,
    pub commands: Vec<Command>,
}

/// The answer to an [`EventBatch`](crate::EventBatch) on NATS.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Receipt {
    /// The events are committed. These commands are in force.
    Commands(Vec<Command>),
    /// Send the batch again if the status is 503. Otherwise nothing was applied.
    Problem(Problem),
}
