//! Reads the verifier's answer.

use std::sync::LazyLock;

use goalpost_schemas::internal::{Citation, ItemAnswer, Outcome};
use goalpost_schemas::json;
use goalpost_schemas::text::one_line;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Request;
use super::calls::shown_id;

/// More than any goal has. A longer answer is refused rather than cut, since its end might contradict its start.
const MAX_ITEMS: usize = 400;
const MAX_ID_BYTES: usize = 40;
const MAX_REASON_BYTES: usize = 1000;
const MAX_CITATIONS: usize = 16;

/// Kept as text for its order: a model fills in the fields in turn, and so reasons before it decides.
const SCHEMA: &str = concat!(
    r#"{"type":"object","properties":{"items":{"type":"array","items":{"type":"object","properties":{"#,
    r#""id":{"type":"string"},"reason":{"type":"string"},"#,
    r#""evidence":{"type":"array","items":{"type":"string"}},"met":{"type":"boolean"}},"#,
    r#""required":["id","reason","evidence","met"],"additionalProperties":false}},"#,
    r#""blocked":{"anyOf":[{"type":"string"},{"type":"null"}]}},"#,
    r#""required":["items","blocked"],"additionalProperties":false}"#,
);

/// The JSON Schema of an answer, within what OpenAI's strict mode and Anthropic both accept.
pub fn answer_schema() -> &'static RawValue {
    static CHECKED: LazyLock<&RawValue> = LazyLock::new(|| serde_json::from_str(SCHEMA).expect("the schema is JSON"));
    &CHECKED
}

#[derive(Deserialize)]
struct Answer {
    items: Vec<Item>,
    #[serde(default)]
    blocked: Value,
}

/// A field of the wrong type costs only its own item.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    id: Value,
    reason: Value,
    evidence: Value,
    met: Value,
}

impl Request {
    /// Reads an answer to this request. Citations of anything that the request did not hold are dropped.
    pub fn decode(&self, answer: &str) -> Outcome {
        let why = match json::parse::<Answer>(unfenced(answer).as_bytes()) {
            Ok(Answer { items, blocked }) if items.len() <= MAX_ITEMS => {
                let items = items.iter().map(|item| self.item(item)).collect();
                return Outcome::Decoded { items, blocked: Some(words(&blocked)).filter(|why| is_a_reason(why)) };
            }
            Ok(_) => format!("the answer has more than {MAX_ITEMS} items"),
            Err(_) if answer.trim().is_empty() => "the answer is empty".to_owned(),
            Err(_) => "the answer is not the JSON object that was asked for".to_owned(),
        };
        Outcome::Undecoded { why }
    }

    fn item(&self, item: &Item) -> ItemAnswer {
        let cited = item.evidence.as_array().into_iter().flatten().filter_map(Value::as_str);
        ItemAnswer {
            id: one_line(item.id.as_str().unwrap_or_default(), MAX_ID_BYTES),
            met: item.met == Value::Bool(true),
            reason: words(&item.reason),
            evidence: cited.filter_map(|name| self.citation(name.trim())).take(MAX_CITATIONS).collect(),
        }
    }

    fn citation(&self, name: &str) -> Option<Citation> {
        match name.split_once(':') {
            None if name == "diff" && self.has_diff => Some(Citation::Diff),
            Some(("check", n)) => n.parse().ok().filter(|n| (1..=self.checks).contains(n)).map(Citation::Check),
            Some(("call", cited)) => {
                let exact = self.calls.iter().rfind(|(id, _)| id == cited);
                let (id, seq) = exact.or_else(|| self.calls.iter().find(|(id, _)| shown_id(id) == cited))?;
                Some(Citation::Call { id: id.clone(), seq: *seq })
            }
            _ => None,
        }
    }
}

fn unfenced(answer: &str) -> &str {
    let answer = answer.trim();
    let inside = answer.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    inside.map_or(answer, |inside| inside.trim_start_matches(|c: char| c.is_ascii_alphanumeric()))
}

fn words(value: &Value) -> String {
    one_line(value.as_str().unwrap_or_default(), MAX_REASON_BYTES)
}

/// Models that must fill in every field write such words for "not blocked".
fn is_a_reason(blocked: &str) -> bool {
    let word = blocked.trim_end_matches('.');
    !["", "null", "none", "no", "false", "n/a", "not blocked"].iter().any(|empty| word.eq_ignore_ascii_case(empty))
}
