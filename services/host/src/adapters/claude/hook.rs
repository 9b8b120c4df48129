//! What Claude Code gives a hook, and what a hook answers.

use goalpost_schemas::ToolCall;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Claude Code has a `/goal` of its own.
pub const COMMAND: &str = "goalpost";
/// What these return is the agent's own prose, which is never evidence.
const PROSE_TOOLS: &[&str] = &["Agent", "Task", "TodoWrite", "TaskCreate", "TaskUpdate", "ExitPlanMode"];
/// These end by themselves and then wake Claude. A shell or a monitor may well run for ever.
const AWAITED_TASKS: &[&str] = &["subagent", "workflow"];

#[derive(Debug, Serialize, Deserialize)]
pub struct Hook {
    pub session_id: String,
    pub cwd: std::path::PathBuf,
    #[serde(flatten)]
    pub event: HookEvent,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "hook_event_name")]
pub enum HookEvent {
    UserPromptSubmit {
        prompt: String,
    },
    #[serde(alias = "PostToolUseFailure")]
    PostToolUse(ToolUse),
    Stop {
        #[serde(default)]
        background_tasks: Vec<BackgroundTask>,
    },
    StopFailure {
        #[serde(default)]
        error: String,
        error_details: Option<String>,
        last_assistant_message: Option<String>,
    },
    SessionEnd,
    #[serde(other)]
    Other,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ToolUse {
    tool_use_id: String,
    tool_name: String,
    #[serde(default)]
    tool_input: Value,
    #[serde(default)]
    tool_response: Value,
    /// Only when it failed.
    error: Option<String>,
    #[serde(default)]
    pub is_interrupt: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BackgroundTask {
    #[serde(default, rename = "type")]
    kind: String,
}

impl BackgroundTask {
    pub(super) fn wakes_claude(&self) -> bool {
        AWAITED_TASKS.contains(&&*self.kind)
    }
}

impl Hook {
    /// The words after `/goalpost`, if the person typed that.
    pub fn command(&self) -> Option<&str> {
        let HookEvent::UserPromptSubmit { prompt } = &self.event else { return None };
        let words = prompt.trim().strip_prefix('/')?.strip_prefix(COMMAND)?;
        words.chars().next().is_none_or(char::is_whitespace).then(|| words.trim_start())
    }

    pub fn ends_session(&self) -> bool {
        matches!(self.event, HookEvent::SessionEnd)
    }

    /// Whether the answer may take as long as a baseline, or checks and a verdict.
    pub fn is_slow(&self) -> bool {
        self.command().is_some() || matches!(self.event, HookEvent::Stop { .. })
    }
}

impl ToolUse {
    pub(super) fn into_call(self) -> Option<ToolCall> {
        let (is_shell, response) = (self.tool_name == "Bash", &self.tool_response);
        let (output, exit_code) = match self.error {
            Some(error) => {
                let code = error.strip_prefix("Exit code ").and_then(|rest| rest.lines().next()?.trim().parse().ok());
                (format!("[the call failed]\n{error}"), code.filter(|_| is_shell))
            }
            None if is_shell => {
                // A shell also "succeeds" when it went to the background, or with a code that Claude Code excuses.
                let unknown =
                    ["backgroundTaskId", "returnCodeInterpretation"].iter().any(|field| response.get(field).is_some());
                let streams = ["stdout", "stderr"].map(|stream| response[stream].as_str().unwrap_or_default());
                (streams.join("\n").trim_end().to_owned(), (!unknown && response["interrupted"] != true).then_some(0))
            }
            None => (response.as_str().map_or_else(|| response.to_string(), str::to_owned), None),
        };
        let call = ToolCall {
            call: self.tool_use_id,
            tool: self.tool_name,
            input: self.tool_input,
            output,
            exit_code,
            changes_files: None,
        };
        (!PROSE_TOOLS.contains(&&*call.tool)).then_some(call)
    }
}

#[derive(Debug, PartialEq)]
pub enum Answer {
    /// Claude Code goes on as it would have.
    Nothing,
    /// The same, with a line for the person.
    Remark(String),
    /// Keeps a prompt from the model and shows this instead, or keeps Claude from stopping and tells it this.
    Block(String),
    /// Lets a prompt through, with a round's prompt for the model and a line for the person.
    Begin { prompt: String, remark: String },
    /// Ends the turn.
    Halt(String),
}

impl Answer {
    pub fn into_json(self) -> Value {
        use serde_json::json;
        match self {
            Self::Nothing => json!({}),
            Self::Remark(line) => json!({"systemMessage": line}),
            Self::Block(reason) => json!({"decision": "block", "reason": reason}),
            Self::Begin { prompt, remark } => json!({
                "systemMessage": remark,
                "hookSpecificOutput": {"hookEventName": "UserPromptSubmit", "additionalContext": prompt},
            }),
            Self::Halt(reason) => json!({"continue": false, "stopReason": reason}),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn hook(mut fields: Value) -> Hook {
        fields["session_id"] = "s".into();
        fields["cwd"] = "/".into();
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn only_the_whole_word_is_the_command() {
        for (prompt, words) in [
            ("/goalpost", Some("")),
            (" /goalpost\nfix it ", Some("fix it")),
            ("/goalposts x", None),
            ("/goal x", None),
            ("what does /goalpost do?", None),
        ] {
            assert_eq!(hook(json!({"hook_event_name": "UserPromptSubmit", "prompt": prompt})).command(), words);
        }
    }

    #[test]
    fn an_exit_code_is_given_only_when_it_is_known() {
        for (event, field, value, expected) in [
            ("PostToolUse", "tool_response", json!({"stdout": "ok", "stderr": "", "interrupted": false}), Some(0)),
            ("PostToolUse", "tool_response", json!({"stdout": "", "backgroundTaskId": "b1"}), None),
            ("PostToolUse", "tool_response", json!({"stdout": "", "returnCodeInterpretation": "No matches"}), None),
            ("PostToolUseFailure", "error", json!("Exit code 2\nno such file"), Some(2)),
            ("PostToolUseFailure", "error", json!("Command timed out"), None),
        ] {
            let hook = hook(json!({"hook_event_name": event, "tool_name": "Bash", "tool_use_id": "t", field: value}));
            let HookEvent::PostToolUse(used) = hook.event else { panic!("{event} was not read") };
            assert_eq!(used.into_call().unwrap().exit_code, expected, "{value}");
        }
    }
}
