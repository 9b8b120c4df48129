//! Anthropic's Messages API.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::protocol::{Completion, Protocol, Stop, Variant};

const API_VERSION: &str = "2023-06-01";

pub(super) struct Anthropic;

#[derive(Deserialize)]
struct Response {
    content: Vec<Block>,
    stop_reason: Option<String>,
    usage: Option<Usage>,
}

#[derive(Deserialize)]
struct Block {
    #[serde(rename = "type")]
    kind: String,
    text: Option<String>,
}

#[derive(Default, Deserialize)]
struct Usage {
    input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

impl Protocol for Anthropic {
    fn path(&self) -> &'static str {
        "/v1/messages"
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        let key = key.map(|key| ("x-api-key", key.to_owned()));
        key.into_iter().chain([("anthropic-version", API_VERSION.to_owned())]).collect()
    }

    fn schema_member(&self, schema: &RawValue) -> String {
        format!(r#""output_config":{{"format":{{"type":"json_schema","schema":{schema}}}}}"#)
    }

    fn open_messages(&self, instructions: &Value) -> String {
        format!(r#""system":{instructions},"messages":["#)
    }

    fn amend(&self, variant: Variant, complaint: &str) -> Variant {
        let about_schema = complaint.contains("output_config") || complaint.contains("output format");
        Variant { schema: variant.schema && !about_schema, ..variant }
    }

    fn read(&self, body: &[u8]) -> Option<Completion> {
        let Response { content, stop_reason, usage } = goalpost_schemas::json::parse(body).ok()?;
        let stop = match stop_reason.as_deref() {
            Some("end_turn") => Stop::Finished,
            Some("max_tokens") => Stop::CutOff,
            Some("model_context_window_exceeded") => Stop::WindowFull,
            Some("refusal") => Stop::Refused,
            other => Stop::Other(other.unwrap_or("none").to_owned()),
        };
        let usage = usage.unwrap_or_default();
        let inputs = [usage.input_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens];
        Some(Completion {
            // Thinking blocks may come first.
            text: content.into_iter().filter(|block| block.kind == "text").filter_map(|block| block.text).collect(),
            stop,
            input_tokens: inputs.into_iter().flatten().fold(0, u64::saturating_add),
            cached_tokens: usage.cache_read_input_tokens.unwrap_or(0),
            output_tokens: usage.output_tokens.unwrap_or(0),
        })
    }
}
