//! What a driver is asked, and what it answers.

use serde::{Deserialize, Serialize};

use super::{StoredEvidence, Verdict};
use crate::{
    AtRevision, Block, Ceilings, Command, Done, Event, Goal, GoalSettings, Hash, Loop, LoopLimitChanges, Millis,
    NewLoop, Pause, Problem, Resume, SessionId, TenantId, ToolAnswer, ToolUse,
};

/// One input for one session. Its version is in its subject.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Envelope {
    pub tenant: TenantId,
    pub session: SessionId,
    /// Makes a resend harmless. Events need none, since each has its own id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<RequestKey>,
    /// The input is never committed after this instant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Millis>,
    pub input: Input,
    /// A request's body that stands for the input's events. It travels as an attachment, and only the driver reads it.
    #[serde(skip)]
    pub unread_events: Vec<u8>,
}

impl Envelope {
    pub fn new(tenant: TenantId, session: SessionId, input: Input) -> Self {
        Self { tenant, session, key: None, deadline: None, input, unread_events: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequestKey {
    pub hash: Hash,
    /// Keep the reply, and give it again when the key is repeated. For a client's `Idempotency-Key`.
    pub keep_reply: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// Answered with the commands in force after `after`.
    Events {
        events: Vec<Event>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        stored: Vec<StoredEvidence>,
        after: u64,
    },
    /// Answered with the goal.
    Act {
        act: Box<Act>,
        ceilings: Box<Ceilings>,
    },
    /// Answered with the loop.
    Loop {
        act: Box<LoopAct>,
        ceilings: Box<Ceilings>,
    },
    /// Answered with a tool's answer.
    Tool(ToolUse),
    Verdict(Verdict),
    /// Removes the session. With `idle_since`, only if nothing is in progress and no input came after that instant.
    Purge {
        idle_since: Option<Millis>,
    },
}

/// A person's command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Act {
    Set(GoalSettings),
    Edit(GoalSettings),
    Clear(AtRevision),
    Pause(Pause),
    Resume(Resume),
    Done(Done),
    Block(Block),
    Accept { finding: String, revision: Option<u64> },
}

/// A person's command to a loop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoopAct {
    Set(Box<NewLoop>),
    Pause { name: String },
    Resume { name: String, limits: LoopLimitChanges },
    Now { name: String },
    Stop { name: String },
}

/// Sent only after the commit. `Commands` and `Problem` are also a [`Receipt`](crate::Receipt).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Commands(Vec<Command>),
    Goal(Box<Goal>),
    Loop(Box<Loop>),
    Tool(ToolAnswer),
    Done,
    Problem(Problem),
}
