//! A session's history as clients read it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Timestamp;
use crate::goal::words;

words! {
    /// Who caused an entry.
    Actor {
        User = "user",
        Agent = "agent",
        Host = "host",
        Verifier = "verifier",
        /// The loop's own decisions and clocks.
        System = "system",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LogEntry {
    pub seq: u64,
    pub at: Timestamp,
    #[serde(rename = "type")]
    pub kind: String,
    pub actor: Actor,
    /// The fields of this type of entry.
    #[serde(flatten)]
    pub fields: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LogPage {
    pub entries: Vec<LogEntry>,
    /// Pass it as `after` to read on. An empty page is the end for now.
    pub next: u64,
}
