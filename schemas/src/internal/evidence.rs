//! Evidence as it is stored, and the digest that stands for it in the state machine.

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};

use crate::{CheckResult, Hash, json};

/// The stored evidence of a successful turn. That of a call is its [`ToolCall`](crate::ToolCall).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TurnEvidence {
    #[serde(default, skip_serializing)]
    pub diff: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckResult>,
}

impl TurnEvidence {
    /// A line of JSON and then the diff as it is, which spares escaping it and reading the escapes.
    pub fn to_stored(&self) -> Vec<u8> {
        let mut stored = Vec::with_capacity(self.diff.len() + 64);
        json::append(&mut stored, self);
        stored.push(b'\n');
        stored.extend_from_slice(self.diff.as_bytes());
        stored
    }

    pub fn from_stored(stored: &[u8]) -> serde_json::Result<Self> {
        let stored = str::from_utf8(stored).map_err(serde::de::Error::custom)?;
        let (line, diff) = stored.split_once('\n').unwrap_or((stored, ""));
        let mut turn: Self = serde_json::from_str(line)?;
        turn.diff.push_str(diff);
        Ok(turn)
    }
}

/// All that the state machine needs of a turn. Under 64 KiB, however large the turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Encode, Decode)]
#[serde(default)]
pub struct TurnDigest {
    /// Absent when the diff is empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[n(0)]
    pub diff: Option<Hash>,
    #[n(1)]
    pub bytes: u64,
    #[n(2)]
    pub files: u64,
    /// [`protect_hash`] of the globs that `protected` was matched against.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[n(3)]
    pub protect: Option<Hash>,
    /// The first of the touched paths that match those globs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[n(4)]
    pub protected: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[n(5)]
    pub findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[n(6)]
    pub checks: Vec<CheckDigest>,
}

/// Stands for a goal's `protect` globs; absent when there are none.
pub fn protect_hash(globs: &[String]) -> Option<Hash> {
    (!globs.is_empty()).then(|| Hash::of(globs))
}

/// A change that may weaken what the goal is measured by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Encode, Decode)]
pub struct Finding {
    /// Unique in its digest. The same while the change stays the same, wherever its lines move.
    #[n(0)]
    pub hash: Hash,
    #[n(1)]
    pub rule: String,
    #[n(2)]
    pub path: String,
    /// One line that names the file and quotes the change.
    #[n(3)]
    pub text: String,
    /// The line of the diff, counted from 1.
    #[n(4)]
    pub diff_line: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Encode, Decode)]
pub struct CheckDigest {
    /// `Hash::of([command])`.
    #[n(0)]
    pub command: Hash,
    #[n(1)]
    pub exit_code: Option<i64>,
    /// The useful part of the output; empty when the check passed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[n(2)]
    pub excerpt: String,
}

/// Says that the gateway stored an event's evidence, and emptied the event of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredEvidence {
    /// The event's index in its request.
    pub event: usize,
    pub blob: Hash,
    /// Present for a turn.
    pub digest: Option<TurnDigest>,
}
