//! Follows a thread's turns through Codex's notifications.

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::items::{self, list, text};
use crate::Signal;

/// The latest turn of one thread.
#[derive(Default)]
pub struct Turn {
    thread: String,
    model: String,
    pub id: String,
    /// Cancelled when the turn ends, which withdraws its open questions.
    pub over: CancellationToken,
    /// The files of the latest patch. A request to approve it does not name them.
    pub pending_change: String,
    pub last_message: String,
}

impl Turn {
    pub fn new(thread: &str, model: &str) -> Self {
        Self { thread: thread.to_owned(), model: model.to_owned(), ..Self::default() }
    }

    /// A subagent has a thread of its own. Its calls and tokens count, but its turns and its words do not.
    pub fn read(&mut self, method: &str, params: &Value) -> Option<Signal> {
        let (item, is_own) = (&params["item"], params["threadId"] == self.thread);
        match method {
            "item/started" if item["type"] == "fileChange" => {
                let paths: Vec<_> = list(&item["changes"]).map(|change| text(&change["path"])).collect();
                self.pending_change = paths.join(", ");
                None
            }
            "item/completed" if item["type"] == "agentMessage" && is_own => {
                self.last_message = text(&item["text"]);
                None
            }
            "item/completed" => items::tool_call(item).map(Signal::ToolFinished),
            // On resuming, Codex repeats the last figures of an old turn.
            "thread/tokenUsage/updated" if !self.id.is_empty() => {
                Some(Signal::Spent(items::usage(&params["tokenUsage"]["last"], &self.model)))
            }
            "turn/started" if is_own => {
                self.id = text(&params["turn"]["id"]);
                self.last_message.clear();
                None
            }
            "turn/completed" if is_own => {
                self.over.cancel();
                Some(Signal::TurnEnded(items::outcome(&params["turn"])))
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_closing_words_are_neither_a_subagents_nor_an_earlier_turns() {
        let mut turn = Turn::new("own", "model");
        let mut after = |method, thread, words| {
            let item = json!({"type": "agentMessage", "text": words});
            turn.read(method, &json!({"threadId": thread, "turn": {"id": "2"}, "item": item}));
            turn.last_message.clone()
        };
        let seen = [
            after("item/completed", "own", "DONE"),
            after("item/completed", "subagent", "my part is done"),
            after("turn/started", "own", ""),
        ];
        assert_eq!(seen, ["DONE", "DONE", ""]);
    }
}
