//! A goal as clients read it.

use minicbor::{Decode, Encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{SessionId, Timestamp};

/// Gives an enum of plain words `as_str`, `Display`, `FromStr` and `ALL`, spelt as on the wire.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        pub enum $name { $($(#[$doc])* #[serde(rename = $word)] $variant,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(word: &str) -> Result<Self, String> {
                let found = Self::ALL.iter().copied().find(|known| known.as_str().eq_ignore_ascii_case(word));
                found.ok_or_else(|| format!("`{word}` is not one of {}", [$($word),*].join(", ")))
            }
        }
    };
}
pub(crate) use words;

words! {
    Phase {
        Active = "active",
        Paused = "paused",
        Blocked = "blocked",
        Completed = "completed",
        Cleared = "cleared",
    }
}

impl Phase {
    /// Those in which a goal can still be worked on.
    pub const OPEN: &[Self] = &[Self::Active, Self::Paused, Self::Blocked];

    pub fn is_open(self) -> bool {
        Self::OPEN.contains(&self)
    }
}

words! {
    WaitingOn {
        Agent = "agent",
        Verifier = "verifier",
        Human = "human",
        Hold = "hold",
        Timer = "timer",
    }
}

words! {
    /// Where the agent's turn stands.
    TurnState {
        /// A round waits for the host to claim it.
        Offered = "offered",
        Running = "running",
        /// The host was told to stop it, and has not said that it did.
        Interrupting = "interrupting",
    }
}

words! {
    /// Why a goal is not armed, or a loop not active.
    ReasonCode {
        Verified = "verified",
        ChecksPassed = "checks_passed",
        User = "user",
        Agent = "agent",
        Verifier = "verifier",
        MaxRounds = "max_rounds",
        NoProgress = "no_progress",
        MaxTokens = "max_tokens",
        MaxCost = "max_cost",
        MaxRuntime = "max_runtime",
        NeedsApproval = "needs_approval",
        BaselineLost = "baseline_lost",
        ExecutionFailed = "execution_failed",
        Interrupted = "interrupted",
        HostShutdown = "host_shutdown",
        HostRestarted = "host_restarted",
        HostSilent = "host_silent",
        CompactionFailed = "compaction_failed",
        Moved = "moved",
        Forked = "forked",
        VerifierFailed = "verifier_failed",
        InternalError = "internal_error",
        SessionDeleted = "session_deleted",
        MaxRuns = "max_runs",
        MaxFailures = "max_failures",
        StopFile = "stop_file",
        Until = "until",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reason {
    pub code: ReasonCode,
    /// What happened and what to do next.
    pub message: String,
}

/// Null lifts a limit. Tokens and cost count the agent and the verifier together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Limits {
    pub max_rounds: u64,
    /// Judged rounds in a row that change nothing.
    pub max_stalls: Option<u64>,
    /// Failed turns in a row.
    pub max_failures: Option<u64>,
    pub max_silence_s: Option<u64>,
    pub round_timeout_s: Option<u64>,
    pub max_tokens: Option<u64>,
    pub max_cost_usd: Option<f64>,
    /// Time spent active.
    pub max_runtime_s: Option<u64>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_rounds: 8,
            max_stalls: Some(3),
            max_failures: Some(3),
            max_silence_s: Some(3600),
            round_timeout_s: Some(7200),
            max_tokens: None,
            max_cost_usd: None,
            max_runtime_s: None,
        }
    }
}

words! {
    Owner {
        User = "user",
        Agent = "agent",
        System = "system",
    }
}

words! {
    ItemStatus {
        Pending = "pending",
        InProgress = "in_progress",
        Completed = "completed",
        Cancelled = "cancelled",
        Accepted = "accepted",
    }
}

/// One thing that must be true for the goal to be complete.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Item {
    /// `objective`; `a1`… for criteria; `t1`… for the agent's own; `f1`… for tamper findings.
    pub id: String,
    pub owner: Owner,
    pub text: String,
    pub status: ItemStatus,
    /// What the last verdict said of it.
    pub reason: Option<String>,
    /// What the last verdict cited: `diff`, `check:<n>` or `call:<id>`.
    #[serde(default)]
    pub evidence: Vec<String>,
    /// For the agent's items: how to tell that it is done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acceptance: Option<String>,
    /// For findings: the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// For findings: the line of the diff, counted from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff_line: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    pub at: Timestamp,
    pub summary: String,
    pub next: Option<String>,
}

/// The agent's word that it has finished. It completes nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    pub at: Timestamp,
    pub summary: String,
    pub evidence: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, Encode, Decode)]
pub struct Tokens {
    #[n(0)]
    pub input: u64,
    #[n(1)]
    pub output: u64,
    #[n(2)]
    pub cost_usd: f64,
}

impl Tokens {
    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }

    pub fn add(&mut self, usage: &crate::Usage) {
        self.input = self.input.saturating_add(usage.input);
        self.output = self.output.saturating_add(usage.output);
        self.cost_usd += usage.cost_usd.unwrap_or(0.0);
    }
}

words! {
    /// Who spent the tokens.
    Source {
        Agent = "agent",
        Verifier = "goal-verify",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, Encode, Decode)]
pub struct GoalUsage {
    #[n(0)]
    pub agent: Tokens,
    #[serde(rename = "goal-verify")]
    #[n(1)]
    pub verifier: Tokens,
}

impl GoalUsage {
    pub fn tokens(&self) -> u64 {
        self.agent.total().saturating_add(self.verifier.total())
    }

    pub fn cost_usd(&self) -> f64 {
        self.agent.cost_usd + self.verifier.cost_usd
    }
}

/// How one of the goal's checks ended in the last successful turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckOutcome {
    pub command: String,
    /// Null when it has no result.
    pub exit_code: Option<i64>,
    /// The useful part of a failure's output.
    pub excerpt: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Goal {
    pub id: String,
    pub session: SessionId,
    pub name: Option<String>,
    /// Rises when a person or the agent changes the text, the settings or the phase.
    pub revision: u64,
    pub objective: String,
    /// The agent's own wording. The objective stays what is judged.
    pub restatement: Option<String>,
    pub context: Option<String>,
    pub phase: Phase,
    /// Whether the loop may act by itself.
    pub armed: bool,
    pub reason: Option<Reason>,
    pub waiting_on: Option<WaitingOn>,
    pub waiting_since: Option<Timestamp>,
    /// Why a wait on the verifier is long. Only a read of one goal has it, after two seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_because: Option<String>,
    pub turn: Option<TurnState>,
    pub rounds: u64,
    pub stalls: u64,
    pub failures: u64,
    pub limits: Limits,
    pub checks: Vec<String>,
    pub check_results: Vec<CheckOutcome>,
    pub protect: Vec<String>,
    pub complete_when_checks_pass: bool,
    pub items: Vec<Item>,
    /// Why the last judged turn did not complete the goal, when the items do not say.
    pub feedback: Option<String>,
    pub progress: Vec<Progress>,
    pub claim: Option<Claim>,
    pub usage: GoalUsage,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GoalPage<G = Goal> {
    pub goals: Vec<G>,
    pub next_cursor: Option<String>,
}
