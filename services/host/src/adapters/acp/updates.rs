//! Translates an ACP agent's updates and answers.

use std::collections::HashMap;

use agent_client_protocol as acp;
use agent_client_protocol::v1::schema::{
    ContentBlock, Cost, PromptResponse, SessionUpdate, StopReason, ToolCall as Call, ToolCallContent, ToolCallId,
    ToolCallStatus, ToolCallUpdate, ToolKind,
};
use goalpost_schemas::{TOOL_NAMES, ToolCall, Usage};
use serde_json::Value;

use crate::mcp::SERVER_NAME;
use crate::{Outcome, Signal};

/// Per turn. Calls past it are still reported, from their last update alone.
const MAX_OPEN_CALLS: usize = 1000;
const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// The protocol has no exit code. Agents put it in their raw output, under one of these.
const EXIT_CODES: &[&str] = &["/metadata/exit", "/exit_code", "/exitCode"];

#[derive(Default)]
pub struct Updates {
    /// The cost that the agent reports then includes what an earlier process already counted.
    pub is_resumed: bool,
    /// What the agent has said since its last call.
    pub last_message: String,
    turn: String,
    open: HashMap<ToolCallId, OpenCall>,
    cost_so_far: Option<f64>,
}

struct OpenCall {
    /// Later titles describe the input, so the first stands for the tool.
    first_title: String,
    call: Call,
}

impl OpenCall {
    /// Thoughts, subagents' summaries and calls of goalpost's own tools are prose. Each agent titles the last in its own way.
    fn is_evidence(&self) -> bool {
        let words = || self.first_title.split(|c: char| !c.is_alphanumeric() && c != '_');
        let is_own = words().any(|word| word == SERVER_NAME) && words().any(|word| TOOL_NAMES.contains(&word));
        self.call.kind != ToolKind::Think && !(is_own && self.call.kind == ToolKind::Other)
    }
}

impl Updates {
    pub fn begin_turn(&mut self, id: &str) {
        id.clone_into(&mut self.turn);
        self.open.clear();
        self.last_message.clear();
    }

    pub fn read(&mut self, update: SessionUpdate) -> Option<Signal> {
        let open = match update {
            SessionUpdate::ToolCall(call) => OpenCall { first_title: call.title.clone(), call },
            SessionUpdate::ToolCallUpdate(update) => self.merge(update),
            SessionUpdate::UsageUpdate(usage) => return self.spend(&usage.cost?),
            SessionUpdate::AgentMessageChunk(chunk) if self.last_message.len() < MAX_MESSAGE_BYTES => {
                if let ContentBlock::Text(block) = chunk.content {
                    self.last_message += &block.text;
                }
                return None;
            }
            _ => return None,
        };
        self.last_message.clear();
        if matches!(open.call.status, ToolCallStatus::Completed | ToolCallStatus::Failed) {
            return open.is_evidence().then(|| Signal::ToolFinished(self.finish(open)));
        }
        self.keep(open);
        None
    }

    /// What a request for permission is about.
    pub fn action(&mut self, update: ToolCallUpdate) -> String {
        let open = self.merge(update);
        let action = match &open.call.raw_input {
            Some(input) => format!("{} {input}", open.first_title),
            None => open.call.title.clone(),
        };
        self.keep(open);
        action
    }

    /// An update holds only what changed.
    fn merge(&mut self, update: ToolCallUpdate) -> OpenCall {
        let mut open = self.open.remove(&update.tool_call_id).unwrap_or_else(|| {
            let title = update.fields.title.clone().unwrap_or_else(|| "tool".to_owned());
            OpenCall { call: Call::new(update.tool_call_id, &title), first_title: title }
        });
        open.call.update(update.fields);
        open
    }

    fn keep(&mut self, open: OpenCall) {
        if self.open.len() < MAX_OPEN_CALLS {
            self.open.insert(open.call.tool_call_id.clone(), open);
        }
    }

    fn finish(&self, OpenCall { first_title, call }: OpenCall) -> ToolCall {
        let raw = call.raw_output.unwrap_or_default();
        let mut output = call.content.iter().filter_map(text).collect::<Vec<_>>().join("\n");
        if output.is_empty() && !raw.is_null() {
            output = raw.as_str().map_or_else(|| raw.to_string(), str::to_owned);
        }
        if call.status == ToolCallStatus::Failed {
            output.insert_str(0, "[the call failed]\n");
        }
        ToolCall {
            // Some agents count their calls from 1 in every process.
            call: goalpost_schemas::Hash::of([&*self.turn, &*call.tool_call_id.0]).to_string(),
            tool: call.name.unwrap_or(first_title),
            input: call.raw_input.unwrap_or(Value::String(call.title)),
            output,
            exit_code: EXIT_CODES.iter().find_map(|pointer| raw.pointer(pointer)?.as_i64()),
            changes_files: None,
        }
    }

    fn spend(&mut self, total: &Cost) -> Option<Signal> {
        let total = (total.currency == "USD").then_some(total.amount)?;
        let before = self.cost_so_far.replace(total).unwrap_or(if self.is_resumed { total } else { 0.0 });
        (total > before).then(|| Signal::Spent(Usage { cost_usd: Some(total - before), ..Usage::default() }))
    }
}

fn text(content: &ToolCallContent) -> Option<String> {
    match content {
        ToolCallContent::Content(content) => match &content.content {
            ContentBlock::Text(block) => Some(block.text.clone()),
            _ => None,
        },
        ToolCallContent::Diff(diff) => Some(format!("edited {}", diff.path.display())),
        _ => None,
    }
}

/// What a turn spent, and how it ended. Work that a limit of the agent's cut short is judged like any other.
pub fn ending(answer: acp::Result<PromptResponse>) -> (Usage, Outcome) {
    let failed = |error: String| Outcome::Failed { error, retry_after_s: None };
    let answer = match answer {
        Ok(answer) => answer,
        Err(error) => return (Usage::default(), failed(describe(error).to_string())),
    };
    let usage = answer.usage.map(|spent| {
        let cached = [spent.cached_read_tokens, spent.cached_write_tokens].into_iter().flatten();
        let input = cached.fold(spent.input_tokens, u64::saturating_add);
        Usage {
            input,
            output: spent.output_tokens.saturating_add(spent.thought_tokens.unwrap_or(0)),
            ..Usage::default()
        }
    });
    let outcome = match answer.stop_reason {
        StopReason::Cancelled => Outcome::Interrupted,
        StopReason::Refusal => failed("the model refused the prompt".to_owned()),
        _ => Outcome::Succeeded,
    };
    (usage.unwrap_or_default(), outcome)
}

pub fn describe(error: acp::Error) -> anyhow::Error {
    let hint = if error.code == acp::ErrorCode::AUTH_REQUIRED { "; sign in with the agent itself first" } else { "" };
    let data = error.data.map(|data| format!(" {data}")).unwrap_or_default();
    anyhow::anyhow!("{}{data}{hint}", error.message)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(updates: &mut Updates, update: Value) -> Option<Signal> {
        updates.read(serde_json::from_value(update).unwrap())
    }

    #[test]
    fn a_call_is_put_together_from_its_updates_and_named_anew_in_each_turn() {
        let mut updates = Updates::default();
        let calls = ["first", "second"].map(|turn| {
            updates.begin_turn(turn);
            let start = json!({"sessionUpdate": "tool_call", "toolCallId": "1", "title": "bash"});
            let input =
                json!({"sessionUpdate": "tool_call_update", "toolCallId": "1", "title": "ls", "rawInput": "ls"});
            let end = json!({
                "sessionUpdate": "tool_call_update", "toolCallId": "1", "status": "completed",
                "content": [{"type": "content", "content": {"type": "text", "text": "a.py"}}],
                "rawOutput": {"metadata": {"exit": 2}},
            });
            assert_eq!([read(&mut updates, start), read(&mut updates, input)], [None, None]);
            let Some(Signal::ToolFinished(call)) = read(&mut updates, end) else { panic!("the call did not finish") };
            assert_eq!(
                (&*call.tool, &call.input, &*call.output, call.exit_code),
                ("bash", &json!("ls"), "a.py", Some(2))
            );
            call.call
        });
        assert_ne!(calls[0], calls[1]);
    }

    #[test]
    fn prose_and_claims_are_no_evidence_under_any_title() {
        for (title, kind, is_evidence) in [
            ("goal_complete (goalpost MCP Server)", "other", false),
            ("Tool: goalpost/goal_progress", "other", false),
            ("Review the change", "think", false),
            ("grep goal_complete goalpost/", "execute", true),
            ("Read goalpost/goal.rs", "read", true),
        ] {
            let call = json!({"sessionUpdate": "tool_call", "toolCallId": "1", "title": title, "kind": kind, "status": "completed"});
            assert_eq!(read(&mut Updates::default(), call).is_some(), is_evidence, "{title}");
        }
    }

    #[test]
    fn a_running_total_of_cost_is_counted_once() {
        for (is_resumed, expected) in [(false, [Some(2.0), Some(1.0)]), (true, [None, Some(1.0)])] {
            let mut updates = Updates { is_resumed, ..Updates::default() };
            let spent = [2.0, 3.0].map(|amount| {
                let cost = json!({"amount": amount, "currency": "USD"});
                match read(&mut updates, json!({"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": cost})) {
                    Some(Signal::Spent(usage)) => usage.cost_usd,
                    _ => None,
                }
            });
            assert_eq!(spent, expected);
        }
    }
}
