//! Loops: recurring work that waits for the session to be idle.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::goal::words;
use crate::request::present;
use crate::{Phase, Reason, SessionId, Timestamp, Tokens, WaitingOn};

words! {
    LoopKind {
        /// Sends a prompt, the first time at once.
        Prompt = "prompt",
        /// Sends a question.
        Ask = "ask",
        /// Runs one of the agent's slash commands.
        Command = "command",
        /// Runs a shell command on the host, with no model call.
        Shell = "shell",
        /// Compacts the session.
        Compact = "compact",
    }
}

impl LoopKind {
    pub fn sends_text(self) -> bool {
        matches!(self, Self::Prompt | Self::Ask)
    }
}

/// What the host does in and around each run. Paths are relative to the workspace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LoopOptions {
    /// A shell command before the run. If it fails, so does the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preflight: Option<String>,
    /// A shell command after the run. If it fails, its output goes into the next prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<String>,
    /// A shell command after each run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub postrun: Option<String>,
    /// A shell command for when the loop ends or needs a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notify: Option<String>,
    /// Holds the prompt. It is read again for each run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_file: Option<String>,
    /// Added to the prompt, and read again for each run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub include_files: Vec<String>,
    /// The file in which the agent is asked to keep its progress.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress_file: Option<String>,
    /// The loop ends when this file exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_file: Option<String>,
    /// The loop ends when this text appears in a run's output or in the progress file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
    /// A change to one of these makes the loop due. With an interval of 0 nothing else does.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub watch: Vec<String>,
}

/// Null means no limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LoopLimits {
    pub max_runs: Option<u64>,
    /// Failed runs in a row.
    pub max_failures: Option<u64>,
    pub max_tokens: Option<u64>,
    /// Time spent active.
    pub max_runtime_s: Option<u64>,
    /// For one run.
    pub timeout_s: Option<u64>,
}

/// An absent field stays as it is, and null lifts a limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LoopLimitChanges {
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_runs: Option<Option<u64>>,
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_failures: Option<Option<u64>>,
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_tokens: Option<Option<u64>>,
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_runtime_s: Option<Option<u64>>,
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub timeout_s: Option<Option<u64>>,
}

/// Makes a loop, in place of any of the same name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewLoop {
    /// Letters, digits, `-` and `_`. Made from the kind unless given.
    pub name: Option<String>,
    pub kind: LoopKind,
    /// From the start of one run to the next. 0 means whenever the session is idle.
    pub interval_s: u64,
    /// The prompt, question, slash command or shell command.
    #[serde(default)]
    pub text: String,
    #[serde(default)]
    pub options: LoopOptions,
    #[serde(default)]
    pub limits: LoopLimitChanges,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResumeLoop {
    pub limits: LoopLimitChanges,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Loop {
    pub name: String,
    pub session: SessionId,
    pub kind: LoopKind,
    pub interval_s: u64,
    pub text: String,
    pub options: LoopOptions,
    pub limits: LoopLimits,
    /// `completed` at one of its ends, `blocked` after failures, `cleared` when a person stopped it.
    pub phase: Phase,
    pub reason: Option<Reason>,
    /// For an active loop. `timer` also stands for a change to a watched path.
    pub waiting_on: Option<WaitingOn>,
    /// Whether one of its runs is going on.
    pub running: bool,
    pub due_at: Option<Timestamp>,
    pub runs: u64,
    pub failures: u64,
    pub last_run_at: Option<Timestamp>,
    /// Why the last run failed.
    pub last_failure: Option<String>,
    pub usage: Tokens,
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Loops {
    pub loops: Vec<Loop>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LoopPage<L = Loop> {
    pub loops: Vec<L>,
    pub next_cursor: Option<String>,
}

/// One run of a loop, as a host is told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LoopRun {
    #[serde(rename = "loop")]
    pub name: String,
    pub run: u64,
    pub kind: LoopKind,
    pub text: String,
    pub options: LoopOptions,
    /// Why the run before failed, for the prompt.
    pub last_failure: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Watched {
    #[serde(rename = "loop")]
    pub name: String,
    pub paths: Vec<String>,
}

words! {
    /// An end of a loop that only its host can see.
    LoopEnd {
        StopFile = "stop_file",
        Until = "until",
    }
}

/// How a loop's run went, beyond the agent having ended its turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RunReport {
    /// The command that failed (preflight, the shell command or verify), with the useful part of its output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<LoopEnd>,
}
