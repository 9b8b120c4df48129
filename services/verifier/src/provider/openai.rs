//! OpenAI's Chat Completions, and the servers that imitate it.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::protocol::{Completion, Protocol, Stop, Variant};

pub(super) struct OpenAi;

#[derive(Deserialize)]
struct Response {
    choices: Vec<Choice>,
    usage: Option<Usage>,
}

#[derive(Deserialize)]
struct Choice {
    finish_reason: Option<String>,
    #[serde(default)]
    message: Message,
}

#[derive(Default, Deserialize)]
struct Message {
    /// Text, null, or on some servers a list of parts.
    #[serde(default)]
    content: Value,
    refusal: Option<String>,
}

#[derive(Default, Deserialize)]
struct Usage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    prompt_tokens_details: Option<Details>,
}

#[derive(Deserialize)]
struct Details {
    cached_tokens: Option<u64>,
}

impl Protocol for OpenAi {
    fn path(&self) -> &'static str {
        "/chat/completions"
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        key.map(|key| ("authorization", format!("Bearer {key}"))).into_iter().collect()
    }

    fn schema_member(&self, schema: &RawValue) -> String {
        let format = format!(r#"{{"name":"verdict","strict":true,"schema":{schema}}}"#);
        format!(r#""response_format":{{"type":"json_schema","json_schema":{format}}}"#)
    }

    fn open_messages(&self, instructions: &Value) -> String {
        format!(r#""messages":[{{"role":"system","content":{instructions}}},"#)
    }

    fn amend(&self, variant: Variant, complaint: &str) -> Variant {
        if complaint.contains("max_completion_tokens") && complaint.contains("support") {
            return Variant { cap_field: "max_completion_tokens", ..variant };
        }
        let about_schema = complaint.contains("response_format") || complaint.contains("json_schema");
        Variant { schema: variant.schema && !about_schema, ..variant }
    }

    fn read(&self, body: &[u8]) -> Option<Completion> {
        let Response { choices, usage } = goalpost_schemas::json::parse(body).ok()?;
        let Choice { finish_reason, message } = choices.into_iter().next()?;
        let stop = match finish_reason.as_deref() {
            _ if message.refusal.is_some_and(|refusal| !refusal.is_empty()) => Stop::Refused,
            Some("stop" | "eos") => Stop::Finished,
            Some("length") => Stop::CutOff,
            Some("content_filter") => Stop::Refused,
            // Routers report a failure upstream this way. It is no answer.
            Some("error") => return None,
            other => Stop::Other(other.unwrap_or("none").to_owned()),
        };
        let text = match message.content {
            Value::String(text) => text,
            Value::Array(parts) => {
                parts.iter().filter(|part| part["type"] == "text").filter_map(|part| part["text"].as_str()).collect()
            }
            _ => String::new(),
        };
        let usage = usage.unwrap_or_default();
        Some(Completion {
            text,
            stop,
            input_tokens: usage.prompt_tokens.unwrap_or(0),
            cached_tokens: usage.prompt_tokens_details.and_then(|details| details.cached_tokens).unwrap_or(0),
            output_tokens: usage.completion_tokens.unwrap_or(0),
        })
    }
}
