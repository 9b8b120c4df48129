//! Answers what Codex asks: calls of goalpost's tools, approvals and questions.

use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::Thread;
use super::items::{list, text};

impl Thread {
    /// `None` for a request that goalpost does not know.
    pub(super) async fn serve(&self, method: &str, params: &Value) -> Option<Value> {
        let turn = self.turn.lock().over.clone();
        let reason = params["reason"].as_str().map(|reason| format!(" ({reason})")).unwrap_or_default();
        let permits = async |action: String| self.outlet.permits(&(action + &reason), &turn).await == Some(true);
        let decision = |permitted| json!({"decision": if permitted { "accept" } else { "decline" }});
        Some(match method {
            "item/tool/call" => {
                let answer = self.tools.call(&text(&params["tool"]), &params["arguments"]).await;
                let (success, Ok(text) | Err(text)) = (answer.is_ok(), answer);
                json!({"success": success, "contentItems": [{"type": "inputText", "text": text}]})
            }
            "item/commandExecution/requestApproval" => {
                decision(permits(format!("run {}", text(&params["command"]))).await)
            }
            "item/fileChange/requestApproval" => {
                let paths = self.turn.lock().pending_change.clone();
                decision(permits(format!("change {paths}")).await)
            }
            "item/permissions/requestApproval" => {
                let asked = &params["permissions"];
                let granted = if permits(format!("use {asked}")).await { asked } else { &json!({}) };
                json!({"permissions": granted, "scope": "turn"})
            }
            "item/tool/requestUserInput" => json!({"answers": self.ask_person(&params["questions"], &turn).await}),
            // A form to fill in has no place in a terminal that shows rounds. A plain yes or no does.
            "mcpServer/elicitation/request" => {
                let is_plain = params["requestedSchema"]["properties"].as_object().is_some_and(Map::is_empty);
                let accepted = is_plain && permits(text(&params["message"])).await;
                json!({"action": if accepted { "accept" } else { "decline" }, "content": accepted.then(Map::new)})
            }
            _ => return None,
        })
    }

    /// A secret is never asked for: it would be echoed, and the question goes unanswered instead.
    async fn ask_person(&self, questions: &Value, turn: &CancellationToken) -> Map<String, Value> {
        let mut answers = Map::new();
        for question in list(questions).filter(|question| question["isSecret"] != true) {
            let words = text(&question["question"]);
            let choices: Vec<_> = list(&question["options"]).map(|option| text(&option["label"])).collect();
            let asking = self.outlet.person.answers(&words, &choices);
            if let Some(answer) = self.outlet.hold(&format!("question: {words}"), turn, asking).await.flatten() {
                answers.insert(text(&question["id"]), json!({"answers": [answer]}));
            }
        }
        answers
    }
}
