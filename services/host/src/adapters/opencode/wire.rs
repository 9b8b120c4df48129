//! The parts of opencode's JSON that the adapter reads.

use std::collections::HashMap;

use goalpost_schemas::{ToolCall, Usage};
use serde::Deserialize;
use serde_json::Value;

use crate::Outcome;

/// When a provider's error will pass, and it does not say when.
const DEFAULT_RETRY_AFTER_S: f64 = 30.0;
/// What these answer is a model's prose, which is never evidence.
const PROSE_TOOLS: &[&str] = &["task", "todowrite", "todoread", "invalid"];

#[derive(Clone, Debug, Deserialize)]
pub struct Session {
    pub id: String,
    pub directory: String,
    pub title: String,
    pub agent: Option<String>,
    pub model: Option<SessionModel>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct SessionModel {
    pub id: String,
    #[serde(rename = "providerID")]
    pub provider: String,
    pub variant: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Message {
    pub info: Info,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Info {
    pub id: String,
    pub role: String,
    pub time: Time,
    /// The user message that an assistant message answers.
    #[serde(rename = "parentID")]
    pub parent: Option<String>,
    pub finish: Option<String>,
    pub error: Option<Failure>,
    /// `compaction` on the assistant message that is a summary.
    pub agent: String,
    pub tokens: Tokens,
    pub cost: f64,
    #[serde(rename = "modelID")]
    pub model: Option<String>,
    #[serde(rename = "providerID")]
    pub provider: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Time {
    pub created: u64,
    pub completed: Option<u64>,
    pub start: u64,
    pub end: u64,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Tokens {
    input: f64,
    output: f64,
    reasoning: f64,
    cache: Cache,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
struct Cache {
    read: f64,
    write: f64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Failure {
    name: String,
    data: FailureData,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FailureData {
    message: Option<String>,
    status_code: Option<u16>,
    is_retryable: bool,
    response_headers: HashMap<String, String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Part {
    pub id: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub text: String,
    synthetic: bool,
    ignored: bool,
    tool: String,
    pub state: ToolState,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ToolState {
    status: String,
    input: Value,
    output: String,
    error: String,
    metadata: Value,
    pub time: Time,
}

/// A request for permission, or a set of questions.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Ask {
    pub id: String,
    #[serde(rename = "sessionID")]
    pub session: String,
    pub permission: String,
    pub patterns: Vec<String>,
    pub questions: Vec<Question>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Question {
    pub question: String,
    pub options: Vec<Choice>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Choice {
    pub label: String,
}

/// A message's place in its session. Ids alone do not sort by time.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(pub u64, pub String);

impl Message {
    pub fn place(&self) -> Place {
        Place(self.info.time.created, self.info.id.clone())
    }

    pub fn is_assistants(&self) -> bool {
        self.info.role == "assistant"
    }

    /// Whether it holds something that a person typed or attached.
    pub fn is_persons(&self) -> bool {
        !self.is_assistants()
            && self.parts.iter().any(|part| !part.synthetic && !part.ignored && part.kind != "compaction")
    }
}

impl Info {
    pub fn is_summary(&self) -> bool {
        self.agent == "compaction"
    }

    pub fn usage(&self) -> Usage {
        let Tokens { input, output, reasoning, cache } = self.tokens;
        Usage {
            input: (input + cache.read + cache.write) as u64,
            output: (output + reasoning) as u64,
            cost_usd: (self.cost > 0.0).then_some(self.cost),
            model: self.model.clone(),
        }
    }
}

impl Failure {
    pub fn of(cause: String) -> Self {
        Self { name: cause, ..Self::default() }
    }

    pub fn outcome(&self) -> Outcome {
        if self.name == "MessageAbortedError" {
            return Outcome::Interrupted;
        }
        let FailureData { message, status_code, is_retryable, response_headers } = &self.data;
        let named = response_headers.get("retry-after").and_then(|seconds| seconds.parse::<u32>().ok());
        let will_pass = *is_retryable || matches!(status_code, Some(429 | 500..));
        // A stack trace may follow the first line.
        let cause = message.as_deref().and_then(|message| message.lines().next()).unwrap_or(&self.name);
        Outcome::Failed {
            error: status_code.map_or_else(|| cause.to_owned(), |status| format!("{cause} (HTTP {status})")),
            retry_after_s: will_pass.then(|| named.map_or(DEFAULT_RETRY_AFTER_S, f64::from)),
        }
    }
}

impl Part {
    pub fn is_finished(&self) -> bool {
        matches!(self.state.status.as_str(), "completed" | "error")
    }

    /// The session of the subagent that this call started, and whether it works in the background.
    pub fn subagent(&self) -> Option<(&str, bool)> {
        let session = self.state.metadata["sessionId"].as_str().filter(|_| self.tool == "task")?;
        Some((session, self.state.metadata["background"] == true))
    }

    /// A failing command is `completed` too: only its exit code tells.
    pub fn into_call(self) -> Option<ToolCall> {
        let ToolState { input, output, error, metadata, .. } = self.state;
        (!PROSE_TOOLS.contains(&self.tool.as_str())).then(|| ToolCall {
            call: self.id,
            tool: self.tool,
            input,
            output: if error.is_empty() { output } else { format!("The call failed: {error}") },
            exit_code: metadata["exit"].as_i64(),
            changes_files: None,
        })
    }
}

impl Ask {
    pub fn describe(&self) -> String {
        match self.questions.first() {
            Some(first) => first.question.clone(),
            None => format!("{}: {}", self.permission, self.patterns.join(", ")),
        }
    }
}
