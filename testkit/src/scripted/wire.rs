//! Reads and answers requests in either API.

use axum::Json;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

const INPUT_TOKENS: u64 = 100;
const OUTPUT_TOKENS: u64 = 10;

pub enum Reply {
    Text(String),
    Call { name: String, input: Value },
    Error(u16),
}

pub struct Request {
    /// The same for every request of one turn.
    pub turn: String,
    /// The last user message.
    pub prompt: String,
    /// What tools have answered since.
    pub results: Vec<String>,
    pub tools: Vec<String>,
    /// All instructions and messages.
    pub text: String,
    responses_api: bool,
    stream: bool,
}

impl Request {
    pub fn read(headers: &HeaderMap, body: &Value) -> Self {
        let messages: Vec<_> = list(&body["messages"]).chain(list(&body["input"])).collect();
        let prompts: Vec<_> = messages.iter().enumerate().filter(|(_, message)| message["role"] == "user").collect();
        let (at, prompt) = prompts.last().map(|(at, message)| (*at, text_of(message))).unwrap_or_default();
        let is_result = |message: &&&Value| message["role"] == "tool" || message["type"] == "function_call_output";
        let tool_name = |tool: &Value| Some(tool.get("function").unwrap_or(tool)["name"].as_str()?.to_owned());
        let texts = messages.iter().map(|message| text_of(message));
        let conversation = (headers.get("x-opencode-session-id"), &body["prompt_cache_key"]);
        Self {
            turn: format!("{conversation:?} {} {prompt}", prompts.len()),
            prompt,
            results: messages[at..].iter().filter(is_result).map(|message| text_of(message)).collect(),
            tools: list(&body["tools"]).filter_map(tool_name).collect(),
            text: body["instructions"]
                .as_str()
                .map(str::to_owned)
                .into_iter()
                .chain(texts)
                .collect::<Vec<_>>()
                .join("\n"),
            responses_api: body.get("input").is_some(),
            stream: body["stream"] == true,
        }
    }

    pub fn shell(&self, command: &str) -> Reply {
        if self.responses_api {
            self.call("exec_command", json!({"cmd": command, "login": false, "yield_time_ms": 30_000}))
        } else {
            self.call("bash", json!({"command": command, "description": "A scripted step"}))
        }
    }

    pub fn call(&self, ending: &str, input: Value) -> Reply {
        match self.tools.iter().find(|name| name.ends_with(ending)) {
            Some(name) => Reply::Call { name: name.clone(), input },
            None => Reply::Text(format!("The script calls {ending}, but the tools are: {}", self.tools.join(", "))),
        }
    }

    pub fn respond(&self, reply: Reply) -> Response {
        let id = uuid::Uuid::new_v4().simple().to_string();
        match (reply, self.responses_api) {
            (Reply::Error(status), _) => {
                let error = json!({"error": {"message": "scripted failure", "type": "scripted"}});
                (StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST), Json(error)).into_response()
            }
            (Reply::Text(text), false) => self.completion(&id, json!({"role": "assistant", "content": text}), "stop"),
            (Reply::Call { name, input }, false) => {
                let function = json!({"name": name, "arguments": input.to_string()});
                let call = json!({"index": 0, "id": format!("call_{id}"), "type": "function", "function": function});
                self.completion(&id, json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
            }
            (Reply::Text(text), true) => {
                let content = json!([{"type": "output_text", "text": text}]);
                response(
                    &id,
                    json!({"type": "message", "id": format!("msg_{id}"), "role": "assistant", "content": content}),
                )
            }
            (Reply::Call { name, input }, true) => {
                let (call, arguments) = (format!("call_{id}"), input.to_string());
                response(&id, json!({"type": "function_call", "call_id": call, "name": name, "arguments": arguments}))
            }
        }
    }

    fn completion(&self, id: &str, message: Value, finish: &str) -> Response {
        let (object, field) =
            if self.stream { ("chat.completion.chunk", "delta") } else { ("chat.completion", "message") };
        let completion = json!({
            "id": id, "object": object, "created": 0, "model": "scripted",
            "choices": [{"index": 0, field: message, "finish_reason": finish}],
            "usage": {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS},
        });
        if self.stream {
            events([completion.to_string(), "[DONE]".to_owned()])
        } else {
            Json(completion).into_response()
        }
    }
}

fn response(id: &str, item: Value) -> Response {
    let total = INPUT_TOKENS + OUTPUT_TOKENS;
    let usage = json!({"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": total});
    let all = [
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ];
    events(all.map(|event| event.to_string()))
}

fn events(data: impl IntoIterator<Item = String>) -> Response {
    let body: String = data.into_iter().flat_map(|data| ["data: ".to_owned(), data, "\n\n".to_owned()]).collect();
    ([(header::CONTENT_TYPE, "text/event-stream")], body).into_response()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text_of(message: &Value) -> String {
    let content = message.get("content").unwrap_or(&message["output"]);
    content.as_str().into_iter().chain(list(content).filter_map(|part| part["text"].as_str())).collect()
}
