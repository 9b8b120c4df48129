//! A verification: what is asked, and what comes back.

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};

use crate::{Millis, Owner, SessionId, TenantId, Usage};

/// The goal, and the log `seq` of the entry that asked. Unique in a session, even across a purge.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JobId {
    pub goal: String,
    pub seq: u64,
}

/// A session owes at most one at a time, and it can always be read again from the session's row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub tenant: TenantId,
    pub session: SessionId,
    pub id: JobId,
    pub asked_at: Millis,
    pub brief: Brief,
    /// The stored [`TurnEvidence`](super::TurnEvidence), when the driver had it at hand. It saves a read, no more,
    /// and travels as an attachment.
    #[serde(skip)]
    pub turn: Option<Box<[u8]>>,
    /// A W3C `traceparent`. Jobs travel in batches, so each carries its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<String>,
}

/// What to judge. Evidence is named by the log `seq` of the entry that recorded it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Brief {
    /// Every item that is not cancelled or accepted.
    pub items: Vec<BriefItem>,
    /// The goal's checks, which all passed. `check:1` is the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<String>,
    pub turn: u64,
    /// The size of the diff, for estimating tokens.
    pub diff_bytes: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calls: Option<Calls>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BriefItem {
    pub id: String,
    pub owner: Owner,
    pub text: String,
    /// For findings: the file, so that its part of the diff is shown first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

/// The tool calls of a goal so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, Encode, Decode)]
pub struct Calls {
    #[n(0)]
    pub count: u64,
    #[n(1)]
    pub first: u64,
    #[n(2)]
    pub last: u64,
    /// The last call that changed files, or 0. Calls before it are stale.
    #[n(3)]
    pub last_change: u64,
}

/// What drivers tell the verifier queue after a commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobNews {
    /// It replaces any earlier job of the session.
    Asked(Job),
    Withdrawn {
        tenant: TenantId,
        session: SessionId,
        id: JobId,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub job: JobId,
    /// Counted even when the verdict is dropped.
    pub usage: Option<Usage>,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The model's answer as given, repeats and unknown ids included. The state machine applies the rules.
    Decoded { items: Vec<ItemAnswer>, blocked: Option<String> },
    /// The answer was cut off, refused or not understood. It meets nothing.
    Undecoded { why: String },
    /// The provider refused the request or stayed out of reach. The goal is disarmed.
    Failed { why: String },
    /// Only reports the `usage` of an attempt that does not count. The job stays out.
    Spent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ItemAnswer {
    pub id: String,
    /// True only if the model gave the JSON value `true`.
    pub met: bool,
    pub reason: String,
    pub evidence: Vec<Citation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Citation {
    Diff,
    /// Counted from 1.
    Check(u64),
    /// A call that the model was shown, with the log `seq` that recorded it.
    Call {
        id: String,
        seq: u64,
    },
}
